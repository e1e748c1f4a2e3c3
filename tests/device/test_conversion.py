import numpy as np
import pytest
from scipy import signal

from dpanc.device.conversion import causal_responses, lead_needed, minimum_phase, resample_responses
from dpanc.dsp.spectra import decibels, frequency_response

HERTZ = np.linspace(20, 2500, 97)
RATES = [(44_100, 8000), (48_000, 8000), (48_828.125, 16_000), (8000, 48_000), (44_100, 48_000), (8000, 8000)]


def error(got, wanted):
    return decibels(np.sum(np.abs(got - wanted) ** 2), np.sum(np.abs(wanted) ** 2))


def later(taps, rate, seconds):
    return frequency_response(taps, HERTZ, rate) * np.exp(-2j * np.pi * seconds[:, None] * HERTZ)


@pytest.mark.parametrize(("from_rate", "to_rate"), RATES)
def test_resampling_keeps_each_gain_and_delay(from_rate, to_rate):
    taps, delays = np.random.default_rng(0).standard_normal((3, 100)), np.array([0, 31e-6, 1.01e-3])
    delays += lead_needed(from_rate, to_rate, delays) / to_rate
    got = frequency_response(resample_responses(taps, from_rate, to_rate, delays), HERTZ, to_rate)
    assert error(got, later(taps, from_rate, delays)) < -70


@pytest.mark.parametrize(("from_rate", "to_rate"), RATES)
def test_a_path_in_the_loop_gains_no_delay(from_rate, to_rate):
    taps, delays = np.array([[1, -0.5], [1, 0.3], [-1, 0.2]]), np.array([0, 62.5e-6, 180e-6])
    got = frequency_response(causal_responses(taps, from_rate, to_rate, delays, 2500), HERTZ, to_rate)
    assert all(error(*pair) < -35 for pair in zip(got, later(taps, from_rate, delays), strict=True))


def test_whole_samples_at_the_same_rate_are_moved_exactly():
    assert causal_responses(np.array([[1.0, 2]]), 8000, 8000, np.array([250e-6]), 2500).tolist() == [[0, 0, 1, 2]]


@pytest.mark.parametrize("sign", [1, -1])
def test_minimum_phase_reflects_the_outer_zeros_and_keeps_the_polarity(sign):
    got = minimum_phase(sign * np.convolve([0, 0, 0.5, 1], [1, -0.25]), 8000, 8000, 2500)
    assert np.allclose(got, sign * np.pad(np.convolve([1, 0.5], [1, -0.25]), (0, 2)), atol=1e-6)


def test_minimum_phase_at_a_lower_rate_keeps_the_magnitude():
    taps = signal.lfilter(*signal.butter(2, 900, fs=48_000), signal.unit_impulse(1200, 100))
    got = minimum_phase(taps, 48_000, 8000, 2500)
    assert error(abs(frequency_response(got, HERTZ, 8000)), abs(frequency_response(taps, HERTZ, 48_000))) < -50
    assert got.argmax() <= 2
