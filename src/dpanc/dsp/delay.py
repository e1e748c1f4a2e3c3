"""Fractional delays."""

import numpy as np

from dpanc.dsp.arrays import Array
from dpanc.errors import InputError


def lagrange_delay(samples: float, *, order: int = 3) -> Array:
    """A causal FIR that delays by `samples`, with unit gain at 0 Hz: h[n] = Π_{k≠n} (D − k) / (n − k)."""
    whole = max(int(np.floor(samples - (order - 1) / 2)), 0)
    nodes = np.arange(order + 1)
    taps = [np.prod((samples - whole - nodes[nodes != n]) / (n - nodes[nodes != n])) for n in nodes]
    return np.pad(taps, (whole, 0))


def delay_path(taps: Array, samples: float, *, highest: float) -> Array:
    """Causal (..., N + more) paths that are (..., N) `taps` delayed by `samples`, up to `highest` of the sample rate.

    The sinc of an ideal delay starts before the path does. What is cut off there is made up for by a least-squares
    fit of the first taps, which holds in the band and only loosely above it.
    """
    fitted = 48
    length = taps.shape[-1] + max(int(np.ceil(samples)), 0) + fitted
    n_fft = 4 * (length + int(abs(samples)))
    cycles = np.fft.rfftfreq(n_fft)
    wanted = np.fft.rfft(taps, n_fft) * np.exp(-2j * np.pi * cycles * samples)
    if samples != round(samples):  # a smooth fall to Nyquist shortens the sinc
        wanted *= np.sin(np.pi / 2 * np.clip((0.5 - cycles) / np.clip((0.5 - highest) / 1.5, 0.02, 0.125), 0, 1)) ** 2
    delayed = np.fft.irfft(wanted, n_fft)[..., :length]
    weights = np.where(cycles <= highest, 1.0, 6e-3)  # any less above the band, and the fit boosts there
    missing = (wanted - np.fft.rfft(delayed, n_fft)) * weights
    basis = np.exp(-2j * np.pi * np.outer(np.arange(fitted), cycles)) * weights
    delayed[..., :fitted] += (missing @ basis.conj().T).real @ np.linalg.inv((basis @ basis.conj().T).real)
    error = np.linalg.norm((wanted - np.fft.rfft(delayed, n_fft))[..., cycles <= highest])
    if samples < 0 and error > 0.03 * np.linalg.norm(wanted[..., cycles <= highest]):
        raise InputError(f"a path made {-samples:g} samples earlier would answer before its input: use a smaller shift")
    return delayed
