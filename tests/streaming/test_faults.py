from functools import cache

import numpy as np
import pytest

import dpanc
from dpanc.simulation import Scene
from dpanc.streaming.loop import ClosedLoop
from dpanc.streaming.tracker import Tracker

HISS = 3e-5 * np.random.default_rng(0).standard_normal(11900)
FAULTS = {
    "one NaN": (np.s_[2, 8100], np.nan),
    "a block of NaN": (np.s_[:6, 8100:8164], np.nan),
    "infinity": (np.s_[4, 8100:8110], np.inf),
    "beyond single precision": (np.s_[4, 8100], 1e300),
    "a spike": (np.s_[1, 8100], 1e4),
    "a dropout": (np.s_[:6, 8100:8900], 0),
    "a short dropout": (np.s_[:6, 8100:8105], 0),
    "dies to zeros": (np.s_[2, 8100:], 0),
    "dies to hiss": (np.s_[1, 8100:], HISS),
    "dies to an offset with hiss": (np.s_[2, 8100:], 0.05 + HISS),
    "dies to its own noise, 30 dB down": (np.s_[5, 8100:], 30 * HISS),
    "sticks at full scale": (np.s_[2, 8100:], 1),
}


@pytest.fixture(scope="module")
def sound(ring):
    return Scene(ring, "speech@0", "pink@100", duration=2.5).render()


def run(ring, mixture, sound, method):
    controller = dpanc.Controller(ring, 0, method)
    played = ClosedLoop(controller).run(mixture)
    residual = np.std((played.ear - sound.desired[-1])[14400:]) / np.std(sound.noise[-1, 14400:])
    return controller, played, -20 * np.log10(residual)


@pytest.fixture(scope="module")
def clean(ring, sound):
    return cache(lambda method: run(ring, sound.mixture, sound, method))


@pytest.mark.parametrize("method", ["solver", "network"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_makes_no_burst_and_poisons_nothing(ring, sound, clean, fault, method):
    (where, value), (_, usual, usual_gain) = FAULTS[fault], clean(method)
    mixture = sound.mixture.astype(float)
    mixture[where] = value
    controller, played, gain = run(ring, mixture, sound, method)
    assert np.abs(played.drive).max() < 1.5 * np.abs(usual.drive).max()
    on, off = (np.convolve(ear**2, np.ones(256), "valid") for ear in (played.ear, sound.error))
    assert (on / off).max() < 2
    if fault.startswith(("dies", "sticks")):
        assert not controller.taps[where[0]].any()
        assert f"channel {where[0]} is dead" in controller.notes[0]
        assert gain > (usual_gain - 3 if method == "solver" else -0.5)
    else:
        assert not controller.notes
        assert gain > usual_gain - 0.5


def test_a_garbled_block_on_every_channel_is_soon_forgotten(ring, sound, clean):
    mixture = sound.mixture.copy()
    mixture[:6, 10000:10064] = 1e6 * np.random.default_rng(0).standard_normal((6, 64))
    _, played, gain = run(ring, mixture, sound, "solver")
    assert np.abs(played.drive).max() <= 1
    assert gain > clean("solver")[2] - 1


def test_a_microphone_that_roars_is_left_out(ring, sound, clean):
    mixture = sound.mixture.copy()
    mixture[4, 8100:] += 2e4 * HISS
    controller, _, gain = run(ring, mixture, sound, "solver")
    assert not controller.taps[4].any() and "channel 4" in controller.notes[0]
    assert gain > clean("solver")[2] - 3


def test_a_microphone_that_is_described_as_faint_is_not_taken_for_dead():
    references = np.zeros((4, 3, 8))
    references[:, :, 2] = 1, 1, 0.03
    device = dpanc.Device.from_responses(
        [0, 90, 180, 270], references=references, error=np.eye(8)[[5] * 4], secondary_path=[1], sample_rate=8000
    )
    tracker = Tracker(device, 0)
    tracker.feed(np.outer([1, 1, 0.03], HISS))
    assert tracker.working.all() and not tracker.faults


def test_a_microphone_that_comes_back_is_used_again(ring, sound, clean):
    mixture = sound.mixture.copy()
    mixture[3, :6000] = 0
    controller, _, gain = run(ring, mixture, sound, "solver")
    assert controller.taps[3].any() and not controller.notes
    assert gain > clean("solver")[2] - 0.5


@pytest.mark.parametrize("value", [0, 0.5, np.nan])
def test_no_sound_gives_no_drive(ring, value):
    controller = dpanc.Controller(ring, 0)
    assert not controller.process(np.full((6, 4000), value)).any()
    assert controller.bank is None


@pytest.mark.parametrize("seed", range(6))
def test_any_stream_gives_a_bounded_drive(ring, sound, seed):
    rng = np.random.default_rng(seed)
    controller = dpanc.Controller(ring, 0)
    for block in np.split(sound.mixture.astype(float), np.sort(rng.integers(0, 20000, 25)), axis=1):
        block *= rng.choice([1, 1, 1, 1e-30, 1e-9, 1e6, 1e13])
        block[rng.random(7) < 0.1] = rng.choice([0, 1, np.nan, -np.inf, 1e200])
        assert np.all(np.abs(controller.process(block[:6])) <= 1)
        if rng.random() < 0.8:
            controller.observe(block[6])


def test_the_tracker_alone_takes_any_blocks_and_solves_when_asked(ring, sound):
    tracker = Tracker(ring, 0)
    assert tracker.estimate() is None
    references = sound.references[:, :6000].copy()
    references[:, 2000:2010] = np.nan
    for block in np.split(references, [1, 1, 700, 4000], axis=1):
        tracker.feed(block)
    assert tracker.estimate().scene.noise_directions[0] == pytest.approx(100, abs=1)
    assert tracker.estimate() is None and tracker.faults == 1
    tracker.keep = 200
    assert tracker.estimate().keep == (dpanc.Sector(200),)
