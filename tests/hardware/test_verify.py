import json
from dataclasses import replace

import numpy as np
import pytest

from dpanc import DpancError, FilterBank, design
from dpanc.dsp.resample import resample
from dpanc.formats.audio import write_audio
from dpanc.hardware.verify import verify
from dpanc.metrics import at_ear
from dpanc.simulation import Scene


@pytest.fixture(scope="module")
def takes(street):
    """The noise alone, twice, as (K + 1, N) with control off."""
    return [take.noise.astype(float) for take in replace(street, duration=6).realizations(5)]


def controlled(bank, sound, *, factor=1.0, delay=0.0):
    """What a prototype would record, if its drive were scaled and late."""
    added = np.fft.rfft(at_ear(bank.taps, bank.device, sound) - sound[-1])
    added *= factor * np.exp(-2j * np.pi * delay * np.fft.rfftfreq(sound.shape[1], 1 / 8000))
    return np.vstack([sound[:-1], sound[-1] + np.fft.irfft(added)])[:, 300:]


def test_a_case_worked_by_hand(ring):
    # One tap of −½ through a plain wire, on a reference that equals the ear: 6.02 dB in every band.
    bank = FilterBank(-0.5 * np.eye(6, 1), replace(ring, secondary_paths=np.ones((1, 1))))
    off = np.tile(np.random.default_rng(0).normal(size=16_000), (7, 1))
    found = verify(bank, off, off[-1] / 4, 8000)
    assert [band.centre for band in found.bands] == [1000 * 2.0**octave for octave in range(-6, 2)]
    assert [(band.measured, band.predicted) for band in found.bands] == [pytest.approx((12.04, 6.02), abs=0.01)] * 8
    assert not found.agrees and found.fault.level == pytest.approx(0.5)


def test_a_faithful_prototype_agrees_though_the_source_got_louder(solved, takes):
    found = verify(solved, takes[0], 2 * controlled(solved, takes[1]), 8000)
    assert found.agrees and found.fault is None and found.measured > 20
    assert found.measured == pytest.approx(found.predicted, abs=0.3)


def test_deep_cancellation_of_a_steep_spectrum_is_predicted(ring):
    scene = Scene(ring, desired="gaussian@0", noise="pink@200", snr=-10, duration=3)
    off = scene.render(0).noise.astype(float)
    bank = design(scene.render(1).references, 8000, ring, keep=0)
    blocks = iter(np.split(off, [0, 100, 101, 9000], axis=1))
    found = verify(bank, blocks, at_ear(bank.taps, ring, off)[256 + 15 :], 8000, tolerance=0.05)
    assert found.agrees and found.bands[1].agrees and found.measured > 20


def test_with_the_ear_alone_the_banks_scene_predicts(solved, takes):
    found = verify(solved, takes[0][-1], controlled(solved, takes[1])[-1], 8000)
    assert found.agrees and found.measured == pytest.approx(found.predicted, abs=4)
    assert not verify(solved, takes[0][-1], controlled(solved, takes[1], factor=0.8)[-1], 8000).agrees


def test_feedback_in_the_references_is_not_taken_for_a_change_of_level(solved, echoing_ring, takes):
    on = controlled(solved, takes[0])
    drive = sum(map(np.convolve, takes[0][:-1], solved.taps))
    on[:-1] += [np.convolve(drive, path)[300 : 300 + on.shape[1]] for path in echoing_ring.feedback_paths]
    found = verify(replace(solved, device=echoing_ring), takes[0], on, 8000, tolerance=0.7)
    assert found.agrees


@pytest.mark.parametrize(
    ("factor", "delay", "words"),
    [(-1, 0, "inverted"), (0, 0, "not playing"), (0.7, 0, "30% too quiet"), (1, 60e-6, "60 µs late")],
)
def test_a_fault_is_named(solved, takes, factor, delay, words):
    found = verify(solved, takes[0], controlled(solved, takes[1], factor=factor, delay=delay), 8000)
    assert not found.agrees and str(found.fault).startswith(words)


def test_swapped_channels_are_not_blamed_on_level_or_timing(solved, takes):
    found = verify(solved, takes[0], controlled(replace(solved, taps=solved.taps[::-1]), takes[1]), 8000)
    assert not found.agrees and found.fault is None


def test_takes_or_channels_that_are_mixed_up_are_not_blamed_on_the_loudspeaker(solved, takes):
    off, on = takes[0], controlled(solved, takes[1], factor=0.7)
    for pair in ((on, off), (np.roll(off, -1, axis=0), np.roll(on, -1, axis=0))):
        found = verify(solved, *pair, 8000)
        assert not found.agrees and found.fault is None


def test_the_command_at_another_rate(cli, solved, takes, tmp_path):
    solved.save(tmp_path / "bank.npz")
    recordings = {"off": takes[0], "on": controlled(solved, takes[1]), "late": controlled(solved, takes[1], delay=1e-4)}
    for name, sound in recordings.items():
        write_audio(tmp_path / f"{name}.wav", resample(np.roll(sound, 1, axis=0), 8000, 16_000), 16_000)
    common = ("verify", tmp_path / "bank.npz", "--off", tmp_path / "off.wav")
    good = cli(*common, "--on", tmp_path / "on.wav", "--error-channel", 0, "--json")
    assert good.code == 0 and json.loads(good.out)["predicted_from"] == "the recorded references"
    late = cli(*common, "--on", tmp_path / "late.wav", "--error-channel", 0)
    assert late.code == 3 and "DIFFERS" in late.out and "100 µs late or early" in late.out
    assert "name the ear's with --error-channel" in cli(*common, "--on", tmp_path / "on.wav").err


def test_bad_recordings(solved, takes):
    ear = takes[0][-1]
    for bank, on, rate, message in [
        (solved, ear[:4000], 8000, "control on is too short"),
        (solved, ear[:0], 8000, "control on is too short"),
        (solved, 0 * ear, 8000, "silent"),
        (solved, takes[0].T, 8000, r"as \(channel, time\)"),
        (solved, iter([ear, takes[0]]), 8000, "give the ear alone"),
        (solved, ear * np.nan, 8000, "NaN"),
        (solved, ear, 4000, "too low"),
        (replace(solved, scene=None), ear, 8000, "record the references"),
    ]:
        with pytest.raises(DpancError, match=message):
            verify(bank, ear, on, rate)
