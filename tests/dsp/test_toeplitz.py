import numpy as np
import pytest
from scipy import linalg

from dpanc.dsp import stacks, toeplitz


def random_system(rng, size, length):
    """Correlated, coloured signals give the lags; their dense matrix is built entry by entry."""
    n_fft = 4 * length + 8
    mixing = np.fft.rfft(rng.standard_normal((size, size + 1, 4)), n_fft)
    lags = np.fft.irfft(np.einsum("ksf,lsf->klf", mixing.conj(), mixing) + 0.05 * np.eye(size)[..., None])
    dense = lags[:, :, np.subtract.outer(np.arange(length), np.arange(length))].transpose(0, 2, 1, 3)
    return lags, dense.reshape(size * length, -1), rng.standard_normal((size, length))


@pytest.mark.parametrize(("size", "length"), [(1, 1), (1, 17), (2, 2), (3, 50), (6, 64), (5, 65), (16, 12)])
def test_fast_solve_equals_cholesky(size, length):
    lags, dense, target = random_system(np.random.default_rng([size, length]), size, length)
    exact = linalg.solve(dense, target.ravel(), assume_a="pos")
    taps = toeplitz.solve(lags, target, constant=2 * exact @ target.ravel(), tolerance=1e-12)
    assert np.linalg.norm(taps.ravel() - exact) < 1e-3 * np.linalg.norm(exact)


@pytest.mark.parametrize("scale", [0.9, -1e6])
def test_any_start_leads_to_the_same_taps(scale):
    lags, dense, target = random_system(np.random.default_rng(0), 3, 20)
    exact = np.linalg.solve(dense, target.ravel()).reshape(3, 20)
    taps = toeplitz.solve(lags, target, constant=2 * np.vdot(exact, target), tolerance=1e-12, start=scale * exact)
    assert np.linalg.norm(taps - exact) < 1e-3 * np.linalg.norm(exact)


def test_nothing_to_cancel_gives_zero_taps():
    lags, _, target = random_system(np.random.default_rng(0), 2, 8)
    assert not toeplitz.solve(lags, 0 * target, constant=1.0, tolerance=1e-3).any()


@pytest.mark.parametrize("seed", range(5))
def test_stacks_agree_with_numpy(seed):
    rng = np.random.default_rng(seed)
    rows, inner, bins = rng.integers(1, 9, 3)
    left, right = rng.standard_normal((2, rows, inner, bins, 2)).view(complex)[..., 0].copy()
    powers = rng.uniform(size=(rows, bins))
    assert np.allclose(stacks.product(left, stacks.adjoint(right)), np.einsum("ijf,mjf->imf", left, right.conj()))
    assert np.allclose(stacks.row_products(left, right), np.einsum("ijf,ijf->if", left, right.conj()).real)
    hermitian = stacks.outer_sum(left, powers)
    assert np.allclose(hermitian, np.einsum("sf,sif,sjf->ijf", powers, left, left.conj()))
    stacks.diagonal(hermitian)[:] += 0.1
    assert np.allclose(stacks.inverse(hermitian).transpose(2, 0, 1), np.linalg.inv(hermitian.transpose(2, 0, 1)))
