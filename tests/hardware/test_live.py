import fcntl
import gc
import itertools
import json
import mmap
import os
import pty
import sys
import time
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest

import dpanc
from dpanc.cli.live_view import panel
from dpanc.dsp.resample import resample
from dpanc.hardware.frames import decode_frames
from dpanc.hardware.live import ESTIMATION_SHARE, Live
from dpanc.hardware.publish import Publisher, publishing
from dpanc.streaming.tracker import Tracker

from ..audio_files import read_audio

LIVE = ("live", "--device", "ring6", "--keep", 0)


@pytest.fixture(scope="module")
def heard(street):
    return street.render(2)


@pytest.fixture(autouse=True)
def interpreter_as_it_was():
    interval = sys.getswitchinterval()
    yield
    sys.setswitchinterval(interval)
    gc.unfreeze()


@pytest.mark.parametrize("rate", [8000, 48_000])
def test_it_publishes_good_banks_and_saves_what_it_heard(cli, plug_in, heard, ring, tmp_path, rate):
    wired = resample(heard.mixture, 8000, rate)[::-1]
    plug_in(wired, rate=rate, troubled=[3, 5])
    frames, saved = tmp_path / "banks.bin", tmp_path / "saved.wav"
    frames.write_bytes(200_000 * b"o")
    options = ("--channels", "6-1", "--error-channel", 0, "--duration", 1.5, "--save", saved, "-o", frames, "--json")
    done = cli(*LIVE, *options, "--interval", 0.064)
    tally, banks = json.loads(done.out), list(decode_frames(frames.read_bytes()))
    assert (done.code, tally["seconds"], tally["dropouts"], tally["sample_rate"]) == (0, 1.5, 2, rate)
    assert [bank.sequence for bank in banks] == list(range(tally["sent"])) and tally["banks"] == tally["sent"]
    assert frames.stat().st_size == 6176 * len(banks)
    assert banks[-1].sample_rate == 8000 and 10_000 < banks[-1].clock <= 12_000
    assert dpanc.score(banks[-1].taps.astype(float), ring, heard.noise, heard.desired).nr > 20
    np.testing.assert_array_equal(read_audio(saved)[0], wired[::-1, : round(1.5 * rate)])


def test_resampling_does_not_hold_banks_back(plug_in, heard, ring):
    plug_in(wired := resample(heard.references, 8000, 48_000), rate=48_000)
    live = Live(Tracker(ring, 0), duration=2, paced=False)
    live.capture.running = lambda: nullcontext(iter(np.split(wired, 200, axis=1)))  # on time, however busy the machine
    live.run()
    assert live.tally.banks >= 2 / 0.064 - 3


def test_a_card_that_vanishes_leaves_the_recording_whole(cli, plug_in, heard, tmp_path):
    sound = heard.references[:, :5000].copy()
    sound[1, 99] = np.nan
    plug_in(sound)
    done = cli(*LIVE, "--save", tmp_path / "saved.wav", "--json")
    assert done.code == 1 and done.err.endswith("error: audio device 'Studio 8' stopped: connect it again\n")
    np.testing.assert_array_equal(read_audio(tmp_path / "saved.wav")[0], np.nan_to_num(sound))


def test_a_card_that_never_starts_spares_an_older_recording(cli, plug_in, tmp_path):
    plug_in(np.zeros((6, 0)))
    (older := tmp_path / "saved.wav").write_text("precious")
    assert cli(*LIVE, "--save", older, "--json").code == 1 and older.read_text() == "precious"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--channels", "0-4"), "must name the 6 references"),
        (("--channels", "0-5", "--error-channel", 5), "not the error microphone"),
        (("--duration", "nan"), "duration"),
        (("--interval", 0), "interval"),
        (("--method", "wiener"), "cannot follow a stream"),
        (("--method", "fxlms"), "needs the error microphone"),
        (("--rate", 11_025), "choose from 8000, 96000 Hz"),
        (("--save", "banks.bin"), "would overwrite"),
        (("--save", "saved.mp4"), "end the name with"),
    ],
)
def test_bad_options_lose_nothing(cli, plug_in, heard, tmp_path, monkeypatch, options, message):
    plug_in(heard.mixture)
    monkeypatch.chdir(tmp_path)
    (older := tmp_path / "banks.bin").write_text("precious")
    done = cli(*LIVE, "-o", older, *options)
    assert done.code == 1 and message in done.err and older.read_text() == "precious"


@pytest.mark.parametrize(
    ("line", "kept"),
    [
        ("30\n", "30"),
        (" Keep −30° \r\n", "330"),
        ("350 .. 10, 90; 180\n", "350..10 90 180"),
        *((refused, "0") for refused in ("\n", "7,5", "nan", "left", "keep", "1..2..3")),
    ],
)
def test_typed_lines(plug_in, heard, ring, line, kept):
    plug_in(heard.references)
    live = Live(Tracker(ring, 0), duration=0.01)
    live.requests.put(line)
    live.run()
    assert " ".join(map(str, live.tracker.keep)) == kept


def test_fuzzed_lines_never_end_the_session(plug_in, heard, ring):
    plug_in(heard.references)
    live, rng = Live(Tracker(ring, 0), duration=0.5), np.random.default_rng(0)
    pieces = [*"0123456789.,;- °e\0\t\ufffd", "..", "keep", "inf", "1e308"]
    for _ in range(500):
        live.requests.put("".join(rng.choice(pieces, rng.integers(9))))
    live.run()
    assert live.requests.empty() and live.tally.seconds == 0.5 and np.isfinite(live.bank.taps).all()


def test_estimates_are_skipped_when_they_take_too_much_of_a_core(plug_in, heard, ring, monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr(time, "thread_time", lambda: next(ticks) * ESTIMATION_SHARE * 0.6)  # 0.6 s between banks
    plug_in(heard.references)
    live = Live(Tracker(ring, 0), duration=1.2)
    live.run()
    assert 1 <= live.tally.banks <= 2 and live.tally.seconds == 1.2


def test_the_panel_shows_levels_directions_and_nr(plug_in, heard, ring):
    sound = heard.references.copy()
    sound[4] = 0
    plug_in(sound)
    live = Live(Tracker(replace(ring, channel_names=tuple("abcdef")), 0), duration=1.5, paced=False)
    live.run()
    lines = panel(live, 3)
    assert lines[1].startswith("a ") and f"{20 * np.log10(np.abs(sound[3, :12_000]).max()):.0f}" == lines[1][-3:]
    assert lines[2].endswith("e            ..................  -99")
    assert "noise from 90°" in lines[5] and f"expected NR {live.bank.expected.nr:.1f} dB" in lines[5]
    assert lines[6].startswith("e is dead")


def test_a_slow_link_gets_the_newest_frame_and_never_blocks_the_sender():
    reading, writing = os.pipe()
    publisher, size = Publisher(writing, "the pipe"), 1 << 20
    for index in range(20):
        publisher.publish(bytes([index]) * size)
    with os.fdopen(reading, "rb") as link:
        arrived = [set(link.read(size))]
        while arrived[-1] != {19}:
            arrived.append(set(link.read(size)))
    publisher.finish()
    os.close(writing)
    assert len(arrived) <= 2 and len(arrived[0]) == 1


def test_stale_frames_do_not_pile_up_in_a_pipe(tmp_path):
    os.mkfifo(path := tmp_path / "link")
    reading = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    with publishing(path):
        assert fcntl.fcntl(reading, fcntl.F_GETPIPE_SZ) == mmap.PAGESIZE
    os.close(reading)


def test_a_serial_port_gets_the_bytes_unchanged():
    far, near = pty.openpty()
    with publishing(os.ttyname(near)) as publisher:
        publisher.publish(b"\n\r\t\xff")
    assert os.read(far, 99) == b"\n\r\t\xff"
    os.close(far), os.close(near)


def test_a_link_that_fails_is_reported(tmp_path):
    (tmp_path / "banks.bin").touch()
    with (tmp_path / "banks.bin").open("rb") as file, pytest.raises(dpanc.DpancError, match="cannot write to banks"):
        Publisher(file.fileno(), "banks").publish(b"frame")
