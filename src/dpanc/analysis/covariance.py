"""The spatial covariance of a stream, in each frequency bin of a band."""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy import fft

from dpanc.device import Device
from dpanc.dsp.arrays import Array
from dpanc.dsp.spectra import hann
from dpanc.dsp.stacks import outer_sum

# Long enough that sound crosses a 0.4 m array in a negligible part of a frame (an error of −32 dB).
FRAME_SECONDS = 0.064


def frame_length(device: Device) -> int:
    """Samples in a frame: even, and quick to transform."""
    return 2 * int(fft.next_fast_len(round(FRAME_SECONDS * device.sample_rate / 2), real=True))


def band_bins(device: Device, n_fft: int) -> slice:
    """The bins of an `n_fft`-point transform that hold any of the device's band, 0 Hz left out."""
    low, high = (round(edge * n_fft / device.sample_rate) for edge in device.band)
    return slice(max(low, 1), max(high, 1) + 1)


def bin_frequencies(device: Device, n_fft: int) -> Array:
    """(F,) hertz of `band_bins`."""
    bins = band_bins(device, n_fft)
    return np.arange(bins.start, bins.stop) * (device.sample_rate / n_fft)


class Covariance:
    """R(f) = Σ_t x(f, t) x(f, t)ᴴ over half-overlapping Hann frames, in constant memory.

    `memory` is the time constant in samples with which old frames fade; None keeps them all.
    """

    def __init__(self, device: Device, frame: int, *, memory: float | None = None) -> None:
        self.frame, self.frequencies = frame, bin_frequencies(device, frame)
        self.frames = 0.0
        self._bins = band_bins(device, frame)
        self._fading = 1.0 if memory is None else float(np.exp(-frame / 2 / memory))
        self._total: Array | None = None
        self._waiting: list[Array] = []
        self._waiting_samples = 0

    def feed(self, block: Array) -> None:
        """Take (channels, n) samples."""
        self._waiting_samples += block.shape[1]
        if self._waiting_samples < self.frame:
            self._waiting.append(block.copy())
            return
        sound = np.concatenate([*self._waiting, block], axis=1) if self._waiting else block
        hop = self.frame // 2
        count = sound.shape[1] // hop - 1
        across, along = sound.strides
        frames = as_strided(sound, (count, len(sound), self.frame), (hop * along, across, along))
        ages, kept = self._fading ** np.arange(count - 1, -1, -1), self._fading**count
        added = self._outer_products(frames, ages)
        self._total = added if self._total is None else kept * self._total + added
        self.frames = kept * self.frames + float(ages.sum())
        self._waiting = [sound[:, count * hop :].copy()]
        self._waiting_samples = self._waiting[0].shape[1]

    def matrices(self) -> Array:
        """(channels, channels, F). Until one frame is full, what there is counts as a shorter frame."""
        if self._total is None:
            return self._outer_products(np.concatenate(self._waiting, axis=1)[None], np.ones(1))
        return self._total

    def _outer_products(self, frames: Array, weights: Array) -> Array:
        length = frames.shape[-1]
        centred = frames - frames.sum(axis=-1, keepdims=True, dtype=np.float64) / length  # an offset would leak upward
        centred *= _hann(length)
        spectra = np.ascontiguousarray(fft.rfft(centred, self.frame, overwrite_x=True)[..., self._bins])
        return outer_sum(spectra, np.repeat(weights[:, None], spectra.shape[-1], axis=1))


_hann = lru_cache(maxsize=8)(hann)
