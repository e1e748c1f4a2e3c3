"""Real audio I/O: PortAudio on a JACK server. Periods are long, and nothing asserted depends on the clock."""

import json
import signal

import numpy as np
import pytest

from dpanc import FilterBank, score
from dpanc.dsp.spectra import frequency_response
from dpanc.hardware.frames import decode_frames, frame_size
from dpanc.simulation import Scene

from ..audio_files import read_audio
from .c_rig import Firmware
from .jack_rig import PATIENCE, find_start, jack_server

pytestmark = pytest.mark.slow
FRAME, PERIOD = frame_size(6, 256), 1024
LIVE = ("live", "--device", "ring6", "--keep", 0, "--audio-device", "microphones")


@pytest.fixture(scope="module")
def scene(ring):
    return Scene(ring, desired="gaussian@0", noise="pink@100", snr=-10, duration=20).render(1)


@pytest.fixture
def server(tmp_path, scene):
    with jack_server(8000, PERIOD, tmp_path) as running:
        running.add_microphones(scene.mixture)
        yield running


def finished(process):
    out, err = process.communicate(timeout=PATIENCE)
    assert b"Traceback" not in err, err.decode()
    return process.returncode, out, err.decode()


def assert_unbroken(path, scene):
    """The file holds a stretch of the scene, sample for sample. Returns which samples."""
    captured, rate = read_audio(path)
    first, start = find_start(captured, scene.mixture)
    samples = (start + np.arange(captured.shape[1])) % scene.mixture.shape[1]
    assert rate == 8000 and first <= PERIOD
    np.testing.assert_array_equal(captured[:, first:], scene.mixture[: len(captured), samples[first:]])
    return samples


def test_live_banks_in_the_c_runtime_match_dpanc_run(server, scene, ring, cli, tmp_path):
    saved, link = tmp_path / "captured.wav", tmp_path / "banks.bin"
    code, _, err = finished(server.dpanc(*LIVE, "--duration", 6, "--error-channel", 6, "--save", saved, "-o", link))
    assert code == 0, err
    samples, out = assert_unbroken(saved, scene), link.read_bytes()
    frames = list(decode_frames(out))
    assert len(samples) == 48_000 and len(out) == FRAME * len(frames)

    # Each frame reaches the DSP 50 ms after the last sample that it was made from.
    arrivals = [frame.clock + 400 for frame in frames if frame.clock + 400 < len(samples)]
    first, *stretches = np.split(scene.references[:, samples], arrivals, axis=1)
    events = [event for index, part in enumerate(stretches) for event in (out[FRAME * index :][:FRAME], part)]
    played = Firmware(FilterBank(np.zeros((6, 256)), ring), tmp_path / "firmware").play(first, *events)
    assert (played.accepted, played.rejected) == (len(arrivals), 0)

    ran = cli("run", saved, "--device", "ring6", "--keep", 0, "--error-channel", 6, "-o", tmp_path / "run")
    assert ran.code == 0, ran.err

    def gain(drive):
        """The fall in all that is not the desired sound, over the second half."""
        unwanted = scene.noise[-1, samples] + np.convolve(drive, ring.secondary_path)[: len(samples)]
        return 10 * np.log10(np.var(scene.noise[-1, samples][24_000:]) / np.var(unwanted[24_000:]))

    on_dsp, in_python = gain(played.drive), gain(read_audio(tmp_path / "run" / "drive.wav")[0][0])
    print(f"C runtime {on_dsp:.2f} dB, dpanc run {in_python:.2f} dB")
    assert in_python > 18 and abs(on_dsp - in_python) < 2


def test_a_typed_line_changes_the_kept_direction_and_ctrl_c_ends_cleanly(server, scene, ring, tmp_path):
    live = server.dpanc(*LIVE, "--save", tmp_path / "captured.wav", stdin=-1)

    def noise_reduction():
        (frame,) = decode_frames(live.stdout.read(FRAME))
        return score(frame.taps.astype(float), ring, scene.noise[:, :8000], scene.desired[:, :8000]).nr

    assert any(noise_reduction() > 15 for _ in range(50))
    live.stdin.write(b"sideways\n100\n")
    live.stdin.flush()
    assert any(noise_reduction() < 3 for _ in range(500))
    live.send_signal(signal.SIGINT)
    code, _, err = finished(live)
    assert code == 0 and "'sideways' is not a direction" in err and "keeping 100" in err and "Ended after" in err
    assert_unbroken(tmp_path / "captured.wav", scene)


@pytest.mark.parametrize("gone", ["reader", "server"])
def test_it_ends_with_its_recording_whole(server, scene, tmp_path, gone):
    live = server.dpanc(*LIVE, "--save", tmp_path / "captured.wav")
    assert len(live.stdout.read(2 * FRAME)) == 2 * FRAME
    if gone == "reader":
        live.stdout.close()
    else:
        server.process.terminate()
    live.wait(PATIENCE)
    last_line = live.stderr.read().decode().splitlines()[-1]
    if gone == "reader":
        assert live.returncode == 0 and last_line.startswith("The reader of the frames has gone")
    else:
        assert live.returncode == 1 and last_line == "error: audio device 'microphones' stopped: connect it again"
    assert len(assert_unbroken(tmp_path / "captured.wav", scene)) >= PERIOD


def test_wrong_requests_list_the_choices(server):
    code, out, _ = finished(server.dpanc("live", "--list", "--json"))
    cards = {
        card["name"]: (card["inputs"], card["outputs"], card["sample_rate"]) for card in json.loads(out)["devices"]
    }
    assert code == 0 and cards["system"] == (7, 1, 8000) and cards["microphones"] == (7, 0, 8000)
    for options, message in [
        (("--audio-device", "nonesuch"), "'microphones' (JACK Audio Connection Kit, 7 in, 0 out, 8000 Hz)"),
        (("--channels", "3-8"), "too few channels: 9 in"),
        (("--rate", 44100), "cannot run at 44100 Hz: choose from 8000 Hz"),
    ]:
        code, _, err = finished(server.dpanc(*LIVE, *options))
        assert code == 1 and message in err


def test_measure_recovers_a_rooms_paths_through_the_sound_card(tmp_path):
    paths = np.zeros((3, 2, 40))
    paths[0, 0, 5:9] = [0.1, 0.5, -0.2, 0.1]
    paths[1, 0, 30] = 20.0  # so hot that the level must stop short of −20 dBFS
    paths[2, 1, 0] = 1.0  # the loop-back wire
    output = tmp_path / "responses.wav"
    with jack_server(8000, 2048, tmp_path) as server:
        server.add_room(paths)
        wiring = ("--audio-device", "room", "--inputs", "0,1", "--outputs", "0,1", "--loopback", 2)
        sweep = ("--rate", 8000, "--duration", 1, "--length", 0.3)
        code, _, err = finished(server.dpanc("measure", "record", *wiring, *sweep, "-o", output))
    assert code == 0, err
    frequencies = np.arange(100.0, 3000, 50)
    found, true = (frequency_response(taps, frequencies, 8000) for taps in (read_audio(output)[0], paths[:2, 0]))
    assert np.abs(found / true - 1).max() < 0.02
