"""A bank of FIR filters run block by block."""

import numpy as np
from numpy.typing import ArrayLike

from dpanc.dsp.arrays import Array, frozen_array, real_array, require_channels


class FirRuntime:
    """y = Σ_k w_k * x_k for (K, L) `taps`, from rest, in blocks of any size and with no added delay."""

    def __init__(self, taps: ArrayLike) -> None:
        self._taps = frozen_array(taps, "taps", dimensions=(2,))
        self._past = np.zeros((len(self._taps), self._taps.shape[1] - 1))

    def process(self, block: ArrayLike) -> Array:
        """The next (K, n) samples give the next (n,) of the output."""
        samples = real_array(block, "the block", dimensions=(2,))
        require_channels(samples, len(self._taps), "the block")
        sound = np.concatenate([self._past, samples], axis=1)
        self._past = sound[:, samples.shape[1] :]
        n_fft = 1 << sound.shape[1].bit_length()
        spectrum = (np.fft.rfft(sound, n_fft) * np.fft.rfft(self._taps, n_fft)).sum(axis=0)
        return np.fft.irfft(spectrum, n_fft)[self._past.shape[1] : sound.shape[1]]
