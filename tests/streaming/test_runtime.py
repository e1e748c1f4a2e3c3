from dataclasses import replace

import numpy as np
import pytest

import dpanc
from dpanc.streaming.feedback import loop_gain, without_howl
from dpanc.streaming.runtime import Protection, Runtime


def convolved(taps, sound):
    return sum(np.convolve(row, channel)[: sound.shape[1]] for row, channel in zip(taps, sound, strict=True))


@pytest.fixture
def sound():
    return 0.05 * np.random.default_rng(0).standard_normal((6, 2000))


@pytest.fixture
def banks():
    return 0.01 * np.random.default_rng(1).standard_normal((3, 6, 200))


def test_banks_are_convolved_and_cross_faded_linearly(ring, sound, banks):
    runtime = Runtime(ring)
    runtime.load(banks[0])
    before = runtime.process(sound[:, :1000])
    runtime.load(banks[1])
    drive = np.append(before, runtime.process(sound[:, 1000:]))
    first, second = (np.clip((np.arange(2000) + 1 - start) / 64, 0, 1) for start in (0, 1000))
    expected = first * (1 - second) * convolved(banks[0], sound) + second * convolved(banks[1], sound)
    np.testing.assert_allclose(drive, expected, atol=1e-7)


def test_a_bank_in_mid_fade_starts_from_the_blend(ring, sound, banks):
    runtime = Runtime(ring)
    for bank, part in zip(banks, np.split(sound, [500, 516], axis=1), strict=True):
        runtime.load(bank)
        drive = runtime.process(part)
    share = np.clip(np.arange(1, 1485) / 64, 0, 1)
    blend, last = (convolved(taps, sound)[516:] for taps in (0.75 * banks[0] + 0.25 * banks[1], banks[2]))
    np.testing.assert_allclose(drive, (1 - share) * blend + share * last, atol=1e-7)


def test_the_limiter_turns_a_tone_down_without_clipping_it(ring):
    tone = np.sin(2 * np.pi * 210 / 8000 * np.arange(16000) + np.arange(6)[:, None] / 50)
    tone[:, 8000:] *= 0.1
    runtime = Runtime(ring, limit=0.25)
    runtime.load(np.eye(6, 1))
    drive = runtime.process(tone)
    assert np.abs(drive).max() == pytest.approx(0.25)
    assert np.corrcoef(drive[1000:8000], tone[0, 1000:8000])[0, 1] > 0.9995
    np.testing.assert_allclose(drive[9000:], tone[0, 9000:], atol=1e-7)
    assert runtime.limited_samples > 0


def test_the_drive_stays_near_the_level_of_the_references_even_when_one_spikes(ring, sound):
    runtime = Runtime(ring)
    runtime.load(np.full((6, 10), 3.0))
    spiked = sound.copy()
    spiked[2, 700] = 1e5
    assert np.abs(runtime.process(spiked)).max() <= runtime.protection.headroom * np.abs(sound).max()
    assert 1.5 < runtime.protection.headroom < 2.1


def test_a_fault_mutes_until_it_has_left_the_history(ring, sound, banks):
    clean = convolved(banks[0], sound)
    sound[3, 500] = np.nan
    runtime = Runtime(ring)
    runtime.load(banks[0])
    drive = runtime.process(sound)
    assert not drive[507:756].any()
    np.testing.assert_allclose(drive[820:], clean[820:], atol=1e-7)


def test_a_dead_channel_with_no_taps_mutes_nothing(ring, sound, banks):
    sound[3], banks[0, 3] = 0, 0
    runtime = Runtime(ring)
    runtime.load(banks[0])
    np.testing.assert_allclose(runtime.process(sound)[64:], convolved(banks[0], sound)[64:], atol=1e-7)


def test_known_feedback_is_taken_out_of_the_references(leaky_ring, sound, banks):
    alone, neutralising = Runtime(replace(leaky_ring, feedback_paths=None)), Runtime(leaky_ring)
    alone.load(banks[0]), neutralising.load(banks[0])
    drive = alone.process(sound)
    heard = sound + [np.convolve(path, drive)[:2000] for path in leaky_ring.feedback_paths]
    np.testing.assert_allclose(neutralising.process(heard), drive, atol=1e-7)


def test_a_dead_microphone_is_found_in_spite_of_neutralisation(leaky_ring, sound, banks):
    sound[4, 500:] = 0
    runtime = Runtime(leaky_ring)
    runtime.load(banks[0])
    assert not runtime.process(sound)[515:].any()


def test_a_bank_that_could_howl_is_turned_down(ring):
    device = replace(ring, feedback_paths=0.5 * np.eye(6, 8, 2))
    taps = np.array([[4.0], [-6], [0], [0], [0], [10]])
    assert (loop_gain(taps, ring), loop_gain(taps, device)) == (0, pytest.approx(10))
    safe = without_howl(dpanc.FilterBank(taps, device))
    assert 0.9 < loop_gain(safe.taps, device) * (10 ** (1 / 20) - 1) < 1
    assert "howl" in safe.notes[0]


@pytest.mark.parametrize("limit", [0, -1, np.nan, np.inf, 1e-60, 1e60])
def test_a_senseless_limit_is_refused(ring, limit):
    with pytest.raises(dpanc.DpancError, match="limit"):
        Protection.for_device(ring, limit=limit)


def test_a_bank_that_does_not_fit_is_refused(ring):
    for taps in (np.ones((6, 257)), np.ones((5, 10)), np.full((6, 4), np.nan), np.full((6, 4), 1e40)):
        with pytest.raises(dpanc.DpancError):
            Runtime(ring).load(taps)
