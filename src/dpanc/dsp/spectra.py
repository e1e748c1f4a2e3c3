"""Frequency responses, frequency bands and decibels."""

import numpy as np
from numpy.typing import ArrayLike

from dpanc.dsp.arrays import Array

_TINY = 1e-30


def decibels(power: ArrayLike, reference: ArrayLike = 1.0) -> Array:
    """10 log10(power / reference). It stays finite, and silence against silence is 0 dB."""
    return np.asarray(10 * np.log10((np.maximum(power, 0) + _TINY) / (np.asarray(reference) + _TINY)))


def frequency_response(taps: Array, frequencies: Array, sample_rate: float) -> Array:
    """H(f) = Σ_n h[n] exp(−j 2π f n / rate): (..., N) taps and (F,) hertz give (..., F)."""
    length = taps.shape[-1]
    if len(frequencies) > 1 and frequencies[1] > frequencies[0]:
        n_fft = round(sample_rate / (frequencies[1] - frequencies[0]))
        bins = frequencies * n_fft / sample_rate
        whole = np.rint(bins).astype(int)
        on_grid = np.abs(bins - whole).max() < 1e-6 and whole.min() >= 0 and whole.max() <= n_fft // 2
        if on_grid and 0 < n_fft <= 64 * len(frequencies):
            repeats = -(-length // n_fft)
            return np.fft.rfft(taps, n_fft * repeats)[..., whole * repeats]
    return np.asarray(taps @ np.exp(-2j * np.pi / sample_rate * np.outer(np.arange(length), frequencies)))


def phasors(seconds: Array, frequencies: Array) -> Array:
    """exp(j 2π f t): (...) seconds and (F,) hertz give (..., F)."""
    turns, steps = 2j * np.pi * seconds[..., None], np.diff(frequencies)
    if len(steps) < 16 or np.ptp(steps) > 1e-12 * abs(steps[0]):
        return np.asarray(np.exp(turns * frequencies))
    # On an even grid, products of a coarse and a fine table take far fewer exponentials.
    stride = int(len(frequencies) ** 0.5)
    coarse, fine = np.exp(turns * frequencies[::stride]), np.exp(turns * (frequencies[:stride] - frequencies[0]))
    table = (coarse[..., None] * fine[..., None, :]).reshape(*seconds.shape, coarse.shape[-1] * stride)
    return np.ascontiguousarray(table[..., : len(frequencies)])


def hann(length: int) -> Array:
    """The periodic Hann window."""
    return np.hanning(length + 1)[:-1]


def tapered_ends(length: int, edge: float) -> Array:
    """(length,) gains that rise as sin² over the first `edge` samples, and fall over the last."""
    from_end = np.minimum(np.arange(length), np.arange(length)[::-1]) + 0.5
    return np.asarray(np.sin(np.pi / 2 * np.minimum(from_end / edge, 1)) ** 2)


def in_band(frequencies: Array, band: tuple[float, float]) -> Array:
    """Which of (F,) hertz lie in the band, edges included."""
    return (frequencies >= band[0]) & (frequencies <= band[1])


def fractional_octaves(frequencies: Array, *, per_octave: int = 1) -> tuple[Array, Array]:
    """Group (F,) hertz into base-two bands around 1 kHz.

    Returns the centres (B,) of the bands that hold any, and their membership (B, F). 0 Hz joins the lowest band.
    """
    lowest = frequencies[frequencies > 0].min(initial=np.inf)
    index = np.rint(per_octave * np.log2(np.maximum(frequencies, lowest) / 1000))
    bands = np.unique(index)
    return 1000 * 2 ** (bands / per_octave), index == bands[:, None]
