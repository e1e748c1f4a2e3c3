import numpy as np
import pytest
from scipy import linalg, signal

from dpanc.dsp.gram import Gram, correlate


def tapped(signals, taps):
    return np.hstack([linalg.toeplitz(row[taps - 1 :], row[taps - 1 :: -1]) for row in signals])


def nearly_coherent(channels, length, seed=0):
    """One low-pass source at every microphone: as ill-conditioned as real scenes."""
    rng = np.random.default_rng(seed)
    source = signal.lfilter(*signal.butter(8, 0.3), rng.standard_normal(length + channels))
    return np.stack([source[k : k + length] for k in range(channels)]) + 1e-5 * rng.standard_normal((channels, length))


@pytest.mark.parametrize("length", [20, 300])
def test_correlations_are_the_dense_product(length):
    signals = nearly_coherent(3, length)
    expected = signals[:2, 19:] @ tapped(signals, 20)
    np.testing.assert_allclose(correlate(signals[:2], signals, 20).reshape(2, -1), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("channels", "taps", "length", "ratio", "tolerance"),
    [(1, 1, 5, 1e4, 1e-9), (3, 8, 60, 1e4, 1e-9), (5, 40, 90, 1e4, 1e-9), (2, 64, 700, 1e9, 1e-3)],
)
def test_inverse_is_the_dense_one(channels, taps, length, ratio, tolerance):
    signals = nearly_coherent(channels, length)
    dense, gram = tapped(signals, taps).T @ tapped(signals, taps), Gram.of(signals, taps)
    largest = linalg.eigvalsh(dense)[-1]
    assert gram.largest_eigenvalue == pytest.approx(largest, rel=1e-4)
    identity = np.eye(channels * taps)
    expected = linalg.inv(dense + largest / ratio * identity)
    found = gram.inverse(largest / ratio).times(identity.reshape(-1, channels, taps)).reshape(identity.shape)
    assert linalg.norm(found - expected) < tolerance * linalg.norm(expected)


def test_sum_of_grams_between_filters():
    first, second = nearly_coherent(3, 200), nearly_coherent(3, 150, seed=1)
    second[1] = first[1] = 0
    filters = np.random.default_rng(2).standard_normal((3, 7))
    rows = np.vstack([tapped(first, 16), tapped(second, 16)])
    convolution = np.hstack([linalg.convolution_matrix(row, 16) for row in filters])
    expected = convolution @ linalg.solve(rows.T @ rows + 0.1 * np.eye(48), convolution.T)
    found = (Gram.of(first, 16) + Gram.of(second, 16)).inverse(0.1).between_filters(filters)
    np.testing.assert_allclose(found, expected, atol=1e-8)


def test_silence_has_no_eigenvalue():
    assert Gram.of(np.zeros((2, 50)), 8).largest_eigenvalue == 0
