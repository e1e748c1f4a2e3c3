"""The promises of the solver, checked here with plane waves and third-octaves that owe nothing to its own."""

import numpy as np
import pytest

import dpanc
from dpanc.device.presets import ring as ring_of

FREQUENCIES = np.fft.rfftfreq(1 << 13, 1 / 8000)[1:]
THIRDS = np.rint(3 * np.log2(FREQUENCIES / 1000))


def worst_thirds(bank):
    """For white sound from all round, in dB: the largest rise outside the band, and the largest drive."""
    device, angles = bank.device, np.deg2rad(np.arange(1, 360, 8))
    leads = np.column_stack([np.cos(angles), np.sin(angles)]) @ device.field.positions[:, :2].T / 343
    drive = (np.exp(2j * np.pi * leads[..., None] * FREQUENCIES) * np.fft.rfft(bank.taps, 1 << 13)[:, 1:]).sum(axis=1)
    ear = 1 + drive * np.fft.rfft(device.secondary_path, 1 << 13)[1:]
    thirds = [third == THIRDS for third in np.unique(THIRDS)]
    low, high = device.band
    outside = [bins for bins in thirds if FREQUENCIES[bins].max() < low or FREQUENCIES[bins].min() > high]
    return tuple(
        10 * np.log10(max(np.mean(np.abs(part[:, bins]) ** 2) for bins in groups))
        for part, groups in ((ear, outside), (drive, thirds))
    )


@pytest.mark.parametrize("seed", range(16))
def test_limits_hold_on_random_devices_and_scenes(ring, seed):
    rng = np.random.default_rng(seed)
    device = dpanc.Device.from_geometry(
        rng.uniform(-0.2, 0.2, (rng.integers(1, 9), 2)),
        secondary_path=ring.secondary_path * rng.uniform(0.3, 2),
        sample_rate=8000,
        band=(rng.choice([20, 100, 300]), rng.choice([800, 2500, 3200])),
        filter_length=rng.choice([8, 64, 256]),
        gain_limit=rng.choice([0, 10, 20]),
    )
    noises = [f"{rng.choice(['pink', 'engine', 'fan'])}@{rng.uniform(10, 350)}" for _ in range(rng.integers(1, 4))]
    seen, later = dpanc.Scene(device, "speech@0", noises, snr=rng.uniform(-20, 5), duration=0.5).realizations(seed)
    bank = dpanc.design(seen.references, 8000, device, keep=0, weight=rng.choice([0, 0.1, 1]))
    rise, drive = worst_thirds(bank)
    assert rise < 3
    assert drive < device.gain_limit
    assert dpanc.score(bank.taps, device, later.noise, later.desired).nr > -0.5


def test_a_rise_at_the_lower_edge_is_designed_away_and_not_scaled_away():
    device = ring_of(32)
    seen, later = dpanc.Scene(device, "speech@0", ["pink@30", "engine@290"], duration=0.5).realizations(0)
    bank = dpanc.design(seen.references, 8000, device, keep=0)
    assert worst_thirds(bank)[0] < 3
    assert dpanc.score(bank.taps, device, later.noise, later.desired).nr > 20


@pytest.mark.parametrize("noise_from", [None, "20..40"])
def test_limits_hold_for_a_fixed_bank(ring, noise_from):
    rise, drive = worst_thirds(dpanc.design_fixed(ring, keep=0, noise_from=noise_from))
    assert rise < 3
    assert drive < ring.gain_limit


@pytest.mark.parametrize("offset", [0, 0.25])
def test_silence_gives_a_zero_bank(ring, offset):
    assert not dpanc.design(np.full((6, 4000), offset), 8000, ring, keep=0).taps.any()


@pytest.mark.parametrize("talker", ["speech@0", "gaussian@3", "siren@0"])
def test_with_no_noise_it_does_next_to_nothing(ring, talker):
    seen, later = dpanc.Scene(ring, talker, duration=0.5).realizations(0)
    scores = dpanc.score(dpanc.design(seen.references, 8000, ring, keep=0).taps, ring, later.noise, later.desired)
    assert scores.distortion < -30
    assert abs(scores.nr) < 0.5


def test_a_line_array_does_not_boost_a_noise_that_it_cannot_tell_from_its_mirror_image(ring):
    positions = [[x, 0.15] for x in (-0.15, -0.05, 0.05, 0.15)]
    line = dpanc.Device.from_geometry(positions, secondary_path=ring.secondary_path, sample_rate=8000)
    for azimuth in (90, 240, 270, 330):
        seen, later = dpanc.Scene(line, "speech@30", f"pink@{azimuth}", duration=0.5).realizations(0)
        bank = dpanc.design(seen.references, 8000, line, keep=30)
        assert dpanc.score(bank.taps, line, later.noise, later.desired).nr > -0.5
