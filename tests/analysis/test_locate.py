import tracemalloc

import numpy as np
import pytest
from scipy.signal import stft

import dpanc
from dpanc.directions import separation
from dpanc.simulation import Scene

from ..audio_files import read_audio

SQUARE = 0.02285 * np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]])


def plane_waves(device, azimuths, seconds=1.0, snr=25, seed=0):
    """White sources, rendered here so that the simulator's conventions are not taken on trust."""
    random, length = np.random.default_rng(seed), round(seconds * device.sample_rate)
    angles = np.deg2rad(azimuths)
    leads = np.stack([np.cos(angles), np.sin(angles)], axis=1) @ device.field.positions[:, :2].T / 343
    turns = np.exp(2j * np.pi * leads[..., None] * np.fft.rfftfreq(length, 1 / device.sample_rate))
    sound = np.fft.irfft((turns * np.fft.rfft(random.normal(size=(len(angles), 1, length)))).sum(axis=0), length)
    return 0.01 * (sound + random.normal(size=sound.shape) * 10 ** (-snr / 20))


def assert_found(found, azimuths, within):
    assert len(found) == len(azimuths), found
    assert separation(np.array(found)[:, None], azimuths).min(axis=0).max() <= within, found


@pytest.mark.parametrize("azimuths", [[359.6], [40, 65], [10, 130.5, 282]])
def test_sources_are_counted_and_placed(ring, azimuths):
    assert_found(dpanc.locate(plane_waves(ring, azimuths), 8000, ring).azimuths, azimuths, 0.6)


@pytest.mark.parametrize(
    ("name", "azimuths"), [("one_talker_180deg.wav", [180]), ("two_talkers_180deg_225deg.wav", [180, 225])]
)
@pytest.mark.parametrize("rate", [16000, 48000])
def test_recorded_talkers(data, name, azimuths, rate):
    device = dpanc.Device.from_geometry(SQUARE, sample_rate=rate)
    assert_found(dpanc.locate(*read_audio(data / "arrays" / "respeaker4" / name), device).azimuths, azimuths, 2)


def test_a_weak_tone_is_found_and_leakage_above_the_band_is_no_source(ring):
    sound = Scene(ring, "tone:700@229", "pink@340", snr=-10, duration=4).render(0).references
    assert_found(dpanc.locate(sound, 8000, ring).azimuths, [229, 340], 2)


@pytest.mark.parametrize("positions", [SQUARE, SQUARE * 6])
def test_silence_hiss_and_diffuse_sound_have_no_source(positions):
    device = dpanc.Device.from_geometry(positions, sample_rate=16000)
    diffuse = plane_waves(device, np.arange(0, 360, 6), seconds=2)
    for sound in (np.zeros((4, 8000)), np.random.default_rng(0).normal(size=(4, 32000)), diffuse):
        assert dpanc.locate(sound, 16000, device).azimuths == ()
    assert len(dpanc.locate(diffuse, 16000, device, sources=2).azimuths) == 2


def test_blocks_and_level_change_nothing(ring):
    sound = plane_waves(ring, [77, 200])
    whole = dpanc.locate(sound, 8000, ring)
    assert dpanc.locate(np.array_split(1e-4 * sound, 37, axis=1), 8000, ring).azimuths == pytest.approx(whole.azimuths)


def test_the_timeline_shows_when_each_source_is_heard(ring):
    found = dpanc.locate(np.hstack([plane_waves(ring, [30]), plane_waves(ring, [250])]), 8000, ring)
    assert found.timeline[[0, -1]].argmax(axis=1).tolist() == [30, 250]
    assert found.seconds == 2


def test_a_dead_microphone_is_left_out_and_named(ring):
    sound = plane_waves(ring, [123])
    sound[2] = 0
    found = dpanc.locate(sound, 8000, ring)
    assert_found(found.azimuths, [123], 0.6)
    assert "channel 2 is dead" in found.notes[0]


def test_microphones_that_fail_for_a_while_cast_no_false_votes(ring):
    sound = plane_waves(ring, [123], seconds=2)
    sound[2, 3328:6656], sound[1:, 9984:13312] = 0, 0
    found = dpanc.locate(sound, 8000, ring)
    assert_found(found.azimuths, [123], 0.6)
    assert found.timeline.argmax(axis=1).tolist() == [123] * 6 + [0] * 2 + [123] * 2


def test_a_line_array_owns_up_to_its_mirror_image():
    line = dpanc.Device.from_geometry([[x, 0] for x in (-0.06, -0.02, 0.02, 0.06)], sample_rate=16000)
    found = dpanc.locate(plane_waves(line, [60]), 16000, line)
    assert len(found.azimuths) == 1
    assert "60°" in found.notes[0] and "300°" in found.notes[0]


def test_measured_responses_that_cover_half_the_circle(ring):
    azimuths = np.arange(-90, 91, 5.0)
    frequencies = np.fft.rfftfreq(64, 1 / 8000)
    taps = np.fft.irfft(ring.responses(azimuths, frequencies) * np.exp(-2j * np.pi * frequencies * 0.004))
    device = dpanc.Device.from_responses(azimuths, references=taps[:, :-1], error=taps[:, -1], sample_rate=8000)
    assert_found(dpanc.locate(plane_waves(ring, [42, 300]), 8000, device).azimuths, [42, 300], 1)


def test_unusable_requests_are_refused(ring):
    sound = plane_waves(ring, [0])
    for arguments, options, message in [
        ((sound[:, :500], 8000, ring), {}, "too short"),
        ((sound.T, 8000, ring), {}, "transposed"),
        ((sound, 8000, ring), {"sources": 0}, "number of sources"),
        ((sound, 8000, "ring6"), {}, "not a Device"),
        ((sound[:1], 8000, dpanc.Device.from_geometry([[0.1, 0]], sample_rate=8000)), {}, "two or more"),
    ]:
        with pytest.raises(dpanc.DpancError, match=message):
            dpanc.locate(*arguments, **options)


def test_memory_does_not_grow_with_the_duration(ring):
    block = plane_waves(ring, [100], seconds=4).astype(np.float32)
    dpanc.locate(block, 8000, ring)
    tracemalloc.start()
    found = dpanc.locate((block for _ in range(150)), 8000, ring)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8e6 < 150 * block.nbytes / 10
    assert_found(found.azimuths, [100], 0.6)


def test_it_is_as_accurate_as_normmusic(ring):
    doa = pytest.importorskip("pyroomacoustics").doa
    random, ours, theirs = np.random.default_rng(5), [], []
    for seed in range(18):
        count = 1 + seed % 3
        azimuths = random.uniform(0, 360) + 100 * np.arange(count) + random.uniform(-30, 30, count)
        sound = plane_waves(ring, azimuths, snr=(0, 10, 30)[seed // 6], seed=seed)
        music = doa.NormMUSIC(ring.field.positions.T[:2], 8000, 256, num_src=count)
        music.locate_sources(stft(sound, nperseg=256)[2], freq_range=[100, 3600])
        found = dpanc.locate(sound, 8000, ring, sources=count).azimuths
        ours += list(separation(azimuths[:, None], found).min(axis=1))
        theirs += list(separation(azimuths[:, None], np.rad2deg(music.azimuth_recon)).min(axis=1))
    assert np.mean(ours) <= np.mean(theirs) < 1
