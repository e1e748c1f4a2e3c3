import numpy as np
import pytest
from scipy import signal

from dpanc.dsp.spectra import decibels, fractional_octaves, frequency_response, phasors


@pytest.mark.parametrize("length", [1, 7, 300])
@pytest.mark.parametrize(
    "frequencies", [np.arange(2, 30) * 125.0, np.linspace(20, 2500, 17), np.array([440.0]), np.array([0, 100, 300.0])]
)
def test_frequency_response_equals_freqz(length, frequencies):
    taps = np.random.default_rng(length).standard_normal(length)
    assert np.allclose(frequency_response(taps, frequencies, 8000), signal.freqz(taps, worN=frequencies, fs=8000)[1])


@pytest.mark.parametrize("frequencies", [np.arange(3, 644) * 3.90625, np.geomspace(20, 2500, 50), np.array([440.0])])
@pytest.mark.parametrize("shape", [(0, 3), (2, 3)])
def test_phasors_equal_the_exponential(frequencies, shape):
    seconds = np.random.default_rng(0).uniform(-0.01, 0.01, shape)
    exact = np.exp(2j * np.pi * seconds[..., None] * frequencies)
    np.testing.assert_allclose(phasors(seconds, frequencies), exact, atol=1e-12, strict=True)


def test_octaves_meet_at_the_geometric_mean():
    centres, members = fractional_octaves(np.array([700.0, 715, 1410, 1420]))
    assert centres.tolist() == [500, 1000, 2000]
    assert members.astype(int).tolist() == [[1, 0, 0, 0], [0, 1, 1, 0], [0, 0, 0, 1]]


def test_decibels_stay_finite():
    assert decibels(100, 1) == pytest.approx(20)
    assert decibels(0, 0) == 0
    assert np.isfinite(decibels([0, 1, -1e-20], [1, 0, 1])).all()
