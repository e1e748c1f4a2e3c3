import numpy as np
import pytest

import dpanc
from dpanc.analysis.health import ChannelHealth
from dpanc.simulation import Scene

NAMES = tuple("abcdef")


@pytest.fixture
def sound():
    return 0.05 * np.random.default_rng(0).normal(size=(6, 16_000))


def watched(sound, channels=6, pieces=1):
    health = ChannelHealth(channels)
    for block in np.array_split(sound, pieces, axis=1):
        health.feed(block)
    return health


@pytest.mark.parametrize("pieces", [1, 7, 250])
def test_a_click_and_a_late_death_hide_no_dead_microphone(sound, pieces):
    sound[1] *= 1e-4
    sound[1, 700] = 0.5
    sound[4, 12_000:] = 0.2
    health = watched(sound, pieces=pieces)
    assert health.working.tolist() == [True, False, True, True, False, True]
    assert [note.split(" and ")[0] for note in health.notes(NAMES)] == ["b is dead", "e is dead for 23% of the time"]


def test_pauses_and_a_knock_on_one_microphone_are_no_fault(sound):
    sound[:, 2000:9000] = 0
    sound[3, 3000:6000] = 0.3 * np.sin(np.arange(3000))
    assert watched(sound).notes(NAMES) == ()


def test_some_channel_is_left_when_all_drop_out_in_turn(sound):
    for channel in range(6):
        sound[channel, 2048 * channel :][:2048] = 0
    assert watched(sound).working.all()


def test_copied_channels_are_named_and_silent_ones_are_no_copies(sound):
    sound[5] = sound[2]
    assert watched(sound, pieces=3).notes(NAMES)[0].startswith("c, f hold copies")
    sound[5, -1] = 0
    assert watched(sound, pieces=3).notes(NAMES) == ()
    sound[:2] = 0
    assert all("is dead" in note for note in watched(sound).notes(NAMES))
    assert [note.split(":")[0] for note in watched(0 * sound).notes(NAMES)] == ["the recording is silent"]


def test_the_error_microphone_is_watched_too(sound):
    assert not watched(sound).error_is_dead and not watched(0 * sound, 5).error_is_dead
    assert [watched(sound * np.c_[[1, 1, 1, 1, 1, gain]], 5).error_is_dead for gain in (0.01, 1e-4)] == [False, True]
    sound[5] = np.clip(10 * sound[5], -1, 1)
    (note,) = watched(sound, 5).notes(NAMES[:5])
    assert note.startswith(f"the error microphone clips in {np.sum(abs(sound[5]) == 1)} samples")


def test_a_microphone_that_dies_part_way_costs_little(ring):
    heard = Scene(ring, "gaussian@0", "pink@100", duration=1).render(0)
    references = heard.references.copy()
    references[2, 5000:] = 0
    bank = dpanc.design(references, 8000, ring, keep=0)
    assert not bank.taps[2].any() and dpanc.score(bank.taps, ring, heard.noise, heard.desired).nr > 20
