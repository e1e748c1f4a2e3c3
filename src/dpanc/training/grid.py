"""The frequencies at which filters are scored."""

import math
from dataclasses import dataclass

import numpy as np

from dpanc.device import Device
from dpanc.dsp.arrays import Array

_COARSEST_HERTZ = 16


@dataclass(frozen=True)
class Grid:
    """The bins of an `n_fft`-point DFT. `band` picks those nearest to some frequency of the processing band."""

    n_fft: int
    spacing: float
    band: slice

    @classmethod
    def of(cls, device: Device, n_fft: int | None = None) -> "Grid":
        """By default a multiple of the filter length, and at least twice it, which is the span of |W|²."""
        length = device.filter_length
        n_fft = n_fft or length * max(2, math.ceil(device.sample_rate / _COARSEST_HERTZ / length))
        spacing = device.sample_rate / n_fft
        low, high = (min(round(edge / spacing), n_fft // 2) for edge in device.band)
        return cls(n_fft, spacing, slice(low, high + 1))

    @property
    def frequencies(self) -> Array:
        """Hertz of every bin."""
        return np.arange(self.n_fft // 2 + 1) * self.spacing

    def pooling(self, frequencies: Array) -> Array:
        """For each of (N,) hertz, the nearest bin of the band, counted from the band's first."""
        nearest = np.clip(np.rint(frequencies / self.spacing), self.band.start, self.band.stop - 1)
        return np.asarray(nearest.astype(int) - self.band.start)
