"""Symmetric block-Toeplitz systems, solved by preconditioned conjugate gradients in O(K² L + K L log L) a step."""

import numpy as np

from dpanc.dsp import negacyclic
from dpanc.dsp.arrays import Array
from dpanc.dsp.compiled import compiled
from dpanc.dsp.stacks import diagonal, inverse

_PATIENCE = 6  # steps over which progress is judged
_MOST_STEPS = 400


def solve(lags: Array, target: Array, *, constant: float, tolerance: float, start: Array | None = None) -> Array:
    """Minimise J(w) = constant − 2 wᵀb + wᵀT w over (K, L) taps, in single precision.

    T[(k, i), (l, j)] = lags[k, l, i − j], with `lags` (K, K, at least L) and lags[k, l, −τ] = lags[l, k, τ] implied.
    `target` is b, (K, L). The search ends when a few steps lower J by less than `tolerance` times what is left of it.
    """
    length = target.shape[1]
    period = max(1 << (length - 1).bit_length(), 4)
    lags = lags[..., :length].astype(np.float32)
    # T. Chan's preconditioner: the nearest skew-circulant matrix is the lags under a triangular window.
    smooth = _spectra(lags * (1 - np.arange(length, dtype=np.float32) / length), period)
    smooth = smooth[..., : period // 2] + 1j * smooth[..., period // 2 :].astype(float)
    diagonal(smooth)[:] += 1e-6 * diagonal(smooth).real.max(axis=1, keepdims=True) + 1e-30
    inverted = inverse(smooth)
    taps = np.zeros(target.shape, np.float32) if start is None else start.astype(np.float32)
    _conjugate_gradients(
        _spectra(lags / period, 2 * period),
        negacyclic.twiddles(2 * period),
        np.concatenate([inverted.real, inverted.imag], axis=-1, dtype=np.float32),
        negacyclic.twiddles(period),
        np.ascontiguousarray(target, dtype=np.float32),
        taps,
        constant,
        tolerance,
    )
    return taps


def _spectra(lags: Array, period: int) -> Array:
    """The transform (K, K, period) of the lags of both signs; modulo z^period + 1, z^−τ is −z^(period − τ)."""
    size, _, length = lags.shape
    folded = np.zeros((size, size, period), np.float32)
    folded[..., :length] = lags
    folded[..., period - length + 1 :] -= lags.transpose(1, 0, 2)[..., :0:-1]
    return negacyclic.forward(folded.reshape(-1, period), negacyclic.twiddles(period)).reshape(folded.shape)


@compiled
def _dot(left: Array, right: Array) -> float:
    total = 0.0
    for k in range(len(left)):
        for i in range(left.shape[1]):
            total += np.float64(left[k, i]) * right[k, i]
    return total


@compiled
def _conjugate_gradients(
    matrix: Array,
    roots: Array,
    preconditioner: Array,
    short_roots: Array,
    target: Array,
    taps: Array,
    constant: float,
    tolerance: float,
) -> None:
    size, length = taps.shape
    residual, direction = np.zeros((size, length), np.float32), np.zeros((size, length), np.float32)
    moved, smoothed = np.zeros((size, length), np.float32), np.zeros((size, length), np.float32)
    costs = np.empty(_MOST_STEPS + 1)
    negacyclic.convolve(matrix, roots, taps, moved)
    change = _dot(taps, moved) - 2 * _dot(taps, target)
    useful = np.float32(change < 0)  # a start that is worse than zero taps is dropped
    costs[0], previous = constant + useful * change, 1.0
    for k in range(size):
        for i in range(length):
            taps[k, i] *= useful
            residual[k, i] = target[k, i] - useful * moved[k, i]
    for step in range(_MOST_STEPS):
        negacyclic.convolve(preconditioner, short_roots, residual, smoothed)
        alignment = _dot(residual, smoothed)
        carried, previous = np.float32(alignment / previous), alignment
        for k in range(size):
            for i in range(length):
                direction[k, i] = smoothed[k, i] + carried * direction[k, i]
        negacyclic.convolve(matrix, roots, direction, moved)
        curvature = _dot(direction, moved)
        if not (alignment > 0 and curvature > 0):
            return
        stride = np.float32(alignment / curvature)
        for k in range(size):
            for i in range(length):
                taps[k, i] += stride * direction[k, i]
                residual[k, i] -= stride * moved[k, i]
        costs[step + 1] = costs[step] - alignment * stride
        if step >= _PATIENCE and costs[step + 1 - _PATIENCE] - costs[step + 1] < tolerance * abs(costs[step + 1]):
            return
