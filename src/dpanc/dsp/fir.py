"""A bank of FIR filters run block by block: y = Σ_k w_k * x_k, from rest and with no added delay."""

import math
from collections.abc import Iterable, Iterator
from typing import cast

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from scipy import fft

from dpanc.dsp.arrays import Array, frozen_array, real_array, require_channels
from dpanc.errors import InputError

_LONG_BLOCK = 1024  # from here on the FFT beats the direct sum,
_SHORT_FILTER = 96  # unless the filter is as short as this
_SAMPLES_IN_CACHE = 1 << 16


class FirRuntime:
    """Runs (K, L) `taps` in float64 over blocks of any size, and keeps its state between them.

    A short block is summed directly by a compiled loop, and a long one by FFT. Of a long filter only the head is
    summed directly: its tail meets only samples that are already past, so the FFT works that part out ahead of time.
    """

    def __init__(self, taps: ArrayLike) -> None:
        from dpanc.dsp.fir_kernels import add_fir_block  # Numba is slow to import, and `filter_blocks` needs none

        bank = frozen_array(taps, "taps", dimensions=(2,))
        if not bank.size:
            raise InputError(f"taps has shape {bank.shape}: give at least one tap for each channel")
        self._channels, self._length = bank.shape
        head = 1 << round(math.log2(8 * math.sqrt(self._length)))  # balances the direct sum against the FFT
        head = head if self._length > 3 * head else self._length
        self._add_head, self._reversed_head = add_fir_block, bank[:, head - 1 :: -1].copy()
        self._whole = _OverlapSave(bank)
        self._tail = _OverlapSave(bank[:, head:]) if head < self._length else None
        self._stride = head if self._tail else 4 * _LONG_BLOCK
        # L − 1 past samples, then room for one stride, of which `_filled` have come.
        self._history = np.zeros((self._channels, self._length - 1 + self._stride))
        self._output = np.zeros(self._stride)
        self._filled = 0

    def process(self, block: ArrayLike) -> Array:
        """The next (K, n) samples give the next (n,) of the output. A block that is refused changes nothing."""
        if type(block) is np.ndarray and block.ndim == 2 and block.dtype.kind == "f":
            channels, count = block.shape
            usual = channels == self._channels and count < _LONG_BLOCK and count <= self._stride - self._filled
            # The loop looks for NaN itself: NumPy's check would take as long as the filtering.
            if usual and (output := self._within_stride(block)) is not None:
                return output
        samples = real_array(block, "the block", dimensions=(2,))
        require_channels(samples, self._channels, "the block")
        if samples.shape[1] >= _LONG_BLOCK and self._length > _SHORT_FILTER:
            sound = np.concatenate([self._past(), samples], axis=1)
            self._begin_stride(sound[:, samples.shape[1] :])
            return self._whole.valid(sound)
        pieces = np.split(samples, range(self._stride - self._filled, samples.shape[1], self._stride), axis=1)
        return np.concatenate([cast(Array, self._within_stride(piece)) for piece in pieces])

    def _within_stride(self, samples: Array) -> Array | None:
        """The output, or None if a sample is not finite."""
        begin, end = self._filled, self._filled + samples.shape[1]
        self._history[:, self._length - 1 + begin : self._length - 1 + end] = samples
        output = self._output[begin:end].copy()
        if not self._add_head(self._reversed_head, self._history, self._length - 1 + begin, output):
            return None
        self._filled = end
        if end == self._stride:
            self._begin_stride(self._past())
        return output

    def _past(self) -> Array:
        return self._history[:, self._filled : self._filled + self._length - 1]

    def _begin_stride(self, past: Array) -> None:
        self._history[:, : self._length - 1] = past
        self._filled = 0
        if self._tail:
            self._output = self._tail.valid(self._past())


def filter_blocks(taps: Array, blocks: Iterable[Array]) -> Iterator[Array]:
    """The (n,) outputs for a stream of long, finite (K, n) blocks, in their own precision. It compiles nothing."""
    convolution, past = _OverlapSave(taps), np.zeros((len(taps), taps.shape[1] - 1), np.float32)
    for block in blocks:
        if block.shape[1]:
            sound = np.concatenate([past, block], axis=1)
            past = sound[:, block.shape[1] :]
            yield convolution.valid(sound)


class _OverlapSave:
    """Convolution by FFT. The channels are summed as spectra, so that one inverse transform serves them all."""

    def __init__(self, taps: Array) -> None:
        self._taps = taps
        self._spectra: dict[tuple[int, np.dtype], Array] = {}

    def valid(self, sound: Array) -> Array:
        """(K, L − 1 + n) samples give the last n outputs."""
        channels, overlap = len(self._taps), self._taps.shape[1] - 1
        count = sound.shape[1] - overlap
        n_fft = 1 << (min(sound.shape[1], max(4 * overlap, 1024)) - 1).bit_length()
        if (key := (n_fft, sound.dtype)) not in self._spectra:
            self._spectra[key] = fft.rfft(self._taps.astype(sound.dtype), n_fft)[:, None]
        hop = n_fft - overlap
        step = hop * max(_SAMPLES_IN_CACHE // (channels * n_fft), 1)
        output = np.empty(count + hop, sound.dtype)
        for start in range(0, count, step):
            length = min(step, -(-(count - start) // hop) * hop)
            part = sound[:, start : start + length + overlap]
            if missing := length + overlap - part.shape[1]:
                part = np.concatenate([part, np.zeros((channels, missing), sound.dtype)], axis=1)
            spectra = fft.rfft(sliding_window_view(part, n_fft, axis=1)[:, ::hop])
            spectra *= self._spectra[key]
            output[start : start + length] = fft.irfft(spectra.sum(axis=0), n_fft)[:, overlap:].ravel()
        return output[:count]
