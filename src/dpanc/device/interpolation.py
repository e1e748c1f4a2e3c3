"""Responses between measured directions.

Averaging two responses that arrive at different times makes a comb filter. So each channel's delay from one azimuth to
the next is taken out first, and the delays and the aligned responses are interpolated apart:

    H(θ, f) = exp(−j 2π f Σ_i w_i τ_i) Σ_i w_i H_i(f) exp(j 2π f τ_i)

The w_i are those of a cubic Hermite spline through the four nearest azimuths.
"""

import numpy as np

from dpanc.dsp.arrays import Array

_ALIGNMENT_HERTZ = 4000.0  # above this the pinna's notches move with the angle, and would pull the delay with them
_OVERSAMPLING = 16
_STEEPEST = 3.0  # a neighbour this many times nearer or farther than the gap says little about the slope in it


def delay_steps(impulse_responses: Array, sample_rate: float) -> Array:
    """Seconds by which each of (A, C, N) responses arrives later at the next azimuth, round the circle: (A, C)."""
    n_fft = 1 << (2 * impulse_responses.shape[-1] + 15).bit_length()
    bins = int(n_fft * min(0.4, _ALIGNMENT_HERTZ / sample_rate)) + 2
    taper = np.cos(np.linspace(0, np.pi / 2, bins))
    steps = np.empty(impulse_responses.shape[:2])
    for channel in range(impulse_responses.shape[1]):
        spectra = np.fft.rfft(impulse_responses[:, channel], n_fft)[:, :bins]
        cross = np.roll(spectra, -1, axis=0) * spectra.conj()
        # Half whitening keeps an ear canal's resonance from making the peak slip by one of its periods.
        steps[:, channel] = peak_delay(taper * cross / np.sqrt(np.abs(cross) + 1e-300), sample_rate / n_fft)
    return steps


def peak_delay(cross_spectra: Array, spacing: float, *, either_sign: bool = False) -> Array:
    """(B,) seconds at which the correlations of (B, F) spectra peak. Their bins are `spacing` hertz apart, from 0.

    With `either_sign`, all of them together may be inverted.
    """
    lags = 1 << (_OVERSAMPLING * cross_spectra.shape[1] // 2).bit_length()
    correlation = np.fft.irfft(cross_spectra, lags)
    if either_sign and correlation.max(axis=1).sum() < -correlation.min(axis=1).sum():
        correlation = -correlation
    peak = correlation.argmax(axis=1)
    before, top, after = (correlation[np.arange(len(peak)), (peak + shift) % lags] for shift in (-1, 0, 1))
    vertex = peak + (after - before) / (2 * (2 * top - before - after) + 1e-300)
    return np.asarray(((vertex + lags / 2) % lags - lags / 2) / lags / spacing)


def spline_weights(position: Array, gaps: Array, widest: float) -> Array:
    """Weights (B, 4) of the four nearest azimuths, at `position` (B,), 0 to 1, between the middle two.

    `gaps` (B, 3) are the degrees between those azimuths. No slope is taken across a gap over `widest`.
    """
    t, middle = position[:, None], gaps[:, 1:2]
    outer = gaps[:, ::2]
    usable = (outer <= widest) & (outer * _STEEPEST >= middle) & (outer <= middle * _STEEPEST)
    # The slope at each end is that of the parabola through three azimuths: a blend of the two chords.
    share = usable * middle / (middle + outer)
    basis = np.hstack([t * (1 - t) ** 2, t * t * (t - 1)])
    outer_chords = basis * share * middle / outer
    middle_chord = t * t * (3 - 2 * t) + (basis * (1 - share)).sum(axis=1, keepdims=True)
    first, last = outer_chords[:, :1], outer_chords[:, 1:]
    return np.hstack([-first, 1 + first - middle_chord, middle_chord - last, last])


def interpolate(spectra: Array, steps: Array, weights: Array, frequencies: Array) -> Array:
    """(B, C, F) from four neighbours' `spectra` (4, C, F), the delay `steps` (3, C) between them, and (B, 4) w_i."""
    delays = np.cumsum(np.vstack([np.zeros_like(steps[0]), steps]), axis=0) - steps[0]
    aligned = spectra * _phasors(delays, frequencies)
    blended = (weights @ aligned.reshape(4, -1).view(float)).view(complex).reshape(len(weights), *spectra.shape[1:])
    return np.asarray(blended * _phasors(-weights @ delays, frequencies))


def _phasors(seconds: Array, frequencies: Array) -> Array:
    """exp(j 2π f t). Single precision is good to −110 dB over the few turns involved, and is ten times faster."""
    angles = (2 * np.pi * seconds[..., None] * frequencies).astype(np.float32)
    phasors = np.empty(angles.shape, complex)
    phasors.real, phasors.imag = np.cos(angles), np.sin(angles)
    return phasors
