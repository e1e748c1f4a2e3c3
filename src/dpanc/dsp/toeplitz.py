"""Symmetric block-Toeplitz systems, solved by preconditioned conjugate gradients in O(K² L + K L log L) a step."""

import numpy as np
from scipy import fft

from dpanc.dsp.arrays import Array
from dpanc.dsp.stacks import diagonal, inverse, product

_PATIENCE = 4  # steps over which progress is judged


def coarsened(symbol: Array, length: int, n_fft: int) -> Array:
    """The symbol (K, K, n_fft / 2 + 1) with the same lags below `length` as one given on a finer grid."""
    if symbol.shape[-1] == n_fft // 2 + 1:
        return symbol
    lags = fft.irfft(symbol)
    gap = np.zeros((*lags.shape[:2], n_fft - 2 * length + 1), lags.dtype)
    return np.asarray(fft.rfft(np.concatenate([lags[..., :length], gap, lags[..., lags.shape[-1] - length + 1 :]], -1)))


def solve(
    symbol: Array, target: Array, *, constant: float, tolerance: float, start: Array | None = None, steps: int = 300
) -> Array:
    """Minimise J(w) = constant − 2 wᵀb + wᵀT w over (K, L) taps, where T[(k, i), (l, j)] = irfft(symbol[k, l])[i − j].

    `symbol` is (K, K, n / 2 + 1) with n ≥ 2 L, and `target` is b, (K, L). The search ends when a few steps lower J by
    less than `tolerance` times what is left of it.
    """
    length, n_fft = target.shape[1], 2 * (symbol.shape[-1] - 1)
    symbol = symbol.astype(np.complex64)
    preconditioner = _circulant_inverse(symbol, length)

    def times(matrices: Array, taps: Array, size: int) -> Array:
        return np.asarray(fft.irfft(product(matrices, fft.rfft(taps, size)[:, None])[:, 0], size)[:, :length])

    taps, residual, history = np.zeros(target.shape, np.float32), target.astype(np.float32), [constant]
    if start is not None:
        moved = times(symbol, start.astype(np.float32), n_fft)
        if (cost := constant + float(np.vdot(start, moved - 2 * target))) < constant:
            taps, residual, history = start.astype(np.float32), residual - moved, [cost]
    direction, previous = np.zeros_like(taps), 1.0
    for _ in range(steps):
        smoothed = times(preconditioner, residual, length)
        alignment = float(np.vdot(residual, smoothed))
        direction = smoothed + alignment / previous * direction
        moved = times(symbol, direction, n_fft)
        curvature = float(np.vdot(direction, moved))
        if not (alignment > 0 and curvature > 0):
            break
        taps += alignment / curvature * direction
        residual -= alignment / curvature * moved
        previous = alignment
        history.append(history[-1] - alignment**2 / curvature)
        if len(history) > _PATIENCE and history[-1 - _PATIENCE] - history[-1] < tolerance * abs(history[-1]):
            break
    STEPS.append(len(history))
    return taps

STEPS=[]

def _circulant_inverse(symbol: Array, length: int) -> Array:
    """The inverse of T. Chan's nearest block circulant, which is the lags under a triangular window."""
    lags = fft.irfft(symbol)
    ramp = np.arange(length, dtype=np.float32) / length
    spectra = fft.rfft(lags[..., :length] * (1 - ramp) + lags[..., -length:] * ramp).astype(np.complex128)
    diagonal(spectra)[:] += 1e-6 * diagonal(spectra).real.max(axis=1, keepdims=True) + 1e-30
    return inverse(spectra).astype(np.complex64)
