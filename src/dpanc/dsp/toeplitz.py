"""Symmetric block-Toeplitz systems, solved by preconditioned conjugate gradients in O(K² L + K L log L) a step."""

import numpy as np

from dpanc.dsp import negacyclic
from dpanc.dsp.arrays import Array
from dpanc.dsp.compiled import compiled
from dpanc.dsp.stacks import diagonal, inverse

_PATIENCE = 3  # steps over which progress is judged
_MOST_STEPS = 400
_REMEMBERED = 48  # directions to which each new one is made conjugate: the first ones, and the last


def solve(lags: Array, target: Array, *, constant: float, tolerance: float, start: Array | None = None) -> Array:
    """Minimise J(w) = constant − 2 wᵀb + wᵀT w over (K, L) taps, in single precision.

    T[(k, i), (l, j)] = lags[k, l, i − j], with `lags` (K, K, at least L) and lags[k, l, −τ] = lags[l, k, τ] implied.
    `target` is b, (K, L). The search ends when a few steps lower J by less than `tolerance` times what is left of it.
    """
    size, length = target.shape
    period = max(1 << (length - 1).bit_length(), 4)
    lags = np.ascontiguousarray(lags[..., :length], dtype=np.float32)
    roots, short_roots = negacyclic.twiddles(2 * period, size), negacyclic.twiddles(period, size)
    matrix = _spectra(lags, np.full(length, 1 / period, np.float32), roots)

    # T. Chan's preconditioner: the nearest skew-circulant matrix is the lags under a triangular window.
    smooth = _spectra(lags, 1 - np.arange(length, dtype=np.float32) / length, short_roots).reshape(size, 2, size, -1)
    rows = np.arange(size)
    columns = (rows + rows[:, None]) % size
    nearest = np.empty((size, size, period // 2), complex)
    nearest.real[rows, columns], nearest.imag[rows, columns] = smooth[:, 0], smooth[:, 1]
    diagonal(nearest)[:] += 1e-6 * diagonal(nearest).real.max(axis=1, keepdims=True) + 1e-30
    inverted = inverse(nearest)[rows, columns]
    smooth[:, 0], smooth[:, 1] = inverted.real, inverted.imag

    taps = np.zeros(target.size, np.float32) if start is None else start.T.astype(np.float32, order="C").ravel()
    right = target.T.astype(np.float32, order="C").ravel()
    _conjugate_gradients(matrix, roots, smooth.reshape(size, -1), short_roots, right, taps, constant, tolerance)
    return taps.reshape(length, size).T


@compiled
def _spectra(lags: Array, window: Array, roots: Array) -> Array:
    """The windowed lags of both signs as matrices for `convolve`. Modulo zⁿ + 1, z^−τ is −z^(n − τ)."""
    size, _, length = lags.shape
    total = 4 * roots.shape[2]
    result = np.empty((size, total), np.float32)
    for offset in range(size):
        folded = np.zeros(total, np.float32)
        for k in range(size):
            other = (k + offset) % size
            folded[k] = lags[k, other, 0] * window[0]
            for lag in range(1, length):
                folded[np.uint64(lag * size + k)] += lags[k, other, lag] * window[lag]
                folded[np.uint64(total - lag * size + k)] -= lags[other, k, lag] * window[lag]
        bins = negacyclic.forward(folded, roots)
        for i in range(total):
            result[offset, i] = bins[i]
    return result


@compiled
def _dot(left: Array, right: Array) -> np.float32:
    total = np.float32(0)
    for i in range(len(left)):
        total += left[i] * right[i]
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
    residual, costs = np.empty(len(taps), np.float32), np.empty(_MOST_STEPS + 1)
    directions = np.empty((_REMEMBERED, len(taps)), np.float32)
    images = np.empty_like(directions)
    moved = negacyclic.convolve(matrix, roots, taps)
    change = _dot(taps, moved) - 2 * _dot(taps, target)
    useful = np.float32(change < 0)  # a start that is worse than zero taps is dropped
    costs[0] = constant + useful * change
    for i in range(len(taps)):
        taps[i] *= useful
        residual[i] = target[i] - useful * moved[i]
    for step in range(_MOST_STEPS):
        direction = negacyclic.convolve(preconditioner, short_roots, residual)
        # Rounding brings the first directions back, which would slow the search and make its end erratic.
        for earlier in range(min(step, _REMEMBERED) - 1, -1, -1):
            overlap = _dot(direction, images[earlier])
            for i in range(len(taps)):
                direction[i] -= overlap * directions[earlier, i]
        moved = negacyclic.convolve(matrix, roots, direction)
        alignment, curvature = _dot(direction, residual), _dot(direction, moved)
        if not (alignment > 0 and curvature > 0):
            return
        stride, slot = alignment / curvature, min(step, _REMEMBERED - 1)
        for i in range(len(taps)):
            taps[i] += stride * direction[i]
            residual[i] -= stride * moved[i]
        for i in range(len(taps)):
            directions[slot, i], images[slot, i] = direction[i], moved[i] / curvature
        costs[step + 1] = costs[step] - alignment * stride
        if step >= _PATIENCE and costs[step + 1 - _PATIENCE] - costs[step + 1] < tolerance * abs(costs[step + 1]):
            return
