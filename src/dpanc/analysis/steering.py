"""A device's responses, tabulated once for the direction search."""

from functools import cached_property, lru_cache

import numpy as np

from dpanc.analysis.covariance import bin_frequencies, frame_length
from dpanc.device import Device
from dpanc.directions import separation
from dpanc.dsp.arrays import Array

_MOST_BINS = 96  # Hann frames make neighbouring bins alike, so the search loses little by skipping some
_FINE_STEP = 1.0
_SCAN_EVERY = 3


class SteeringTable:
    """Responses of the `channels` in use at the `bins` (a slice of the band's) that the search looks at.

    Attributes:
        azimuths: (A,) degrees that the device can serve, about 1° apart.
        vectors: (A, K, F) responses.
        scan_azimuths: (B,) the coarser directions of a scan.
        scan_vectors: (F, 2, K, B) their real and imaginary parts in single precision.
    """

    def __init__(self, device: Device, channels: tuple[int, ...]) -> None:
        frequencies = bin_frequencies(device, frame_length(device))
        stride = -(-len(frequencies) // _MOST_BINS)
        self.bins = slice(stride // 2, None, stride)
        self.azimuths = np.sort(device.field.directions(_FINE_STEP) % 360)
        responses = device.responses(self.azimuths, frequencies[self.bins])[:, channels]
        self.vectors = responses / np.sqrt(np.mean(np.abs(responses) ** 2, axis=(0, 1)) + 1e-300)
        every = _SCAN_EVERY if len(self.azimuths) >= 180 else 1
        self.scan_azimuths, coarse = self.azimuths[::every], self.vectors[::every].transpose(2, 1, 0)
        self.scan_vectors = np.ascontiguousarray(np.stack([coarse.real, coarse.imag], axis=1), dtype=np.float32)
        self._steps = np.diff(self.azimuths, append=self.azimuths[0] + 360)
        self._steps[self._steps > 2 * _FINE_STEP] = np.inf  # nothing is known across a gap

    def at(self, azimuths: Array) -> tuple[Array, Array]:
        """Responses and their slopes per degree, each (S, K, F), between the table's directions."""
        below, offset = self._place(azimuths)
        first = self.vectors[below]
        slope = (self.vectors[(below + 1) % len(self.azimuths)] - first) * (1 / self._steps[below, None, None])
        return first + offset[:, None, None] * slope, slope

    def served(self, azimuths: Array) -> Array:
        """The azimuths, with any that lie in a gap of the measurements moved to its nearer edge."""
        if np.isfinite(self._steps).all():
            return azimuths % 360
        nearest = self.azimuths[separation(azimuths[:, None], self.azimuths).argmin(axis=1)]
        return np.where(np.isfinite(self._steps[self._place(azimuths)[0]]), azimuths % 360, nearest)

    def lookalikes(self, azimuth: float) -> Array:
        """Distant directions that the references cannot tell from this one, such as a line array's mirror image."""
        return np.asarray(self.azimuths[self._alike[self._place(np.array([azimuth]))[0][0]]])

    def _place(self, azimuths: Array) -> tuple[Array, Array]:
        below = np.searchsorted(self.azimuths, azimuths % 360, side="right") - 1
        return below, (azimuths - self.azimuths[below]) % 360

    @cached_property
    def _alike(self) -> Array:
        sample = self.vectors[:, :, :: max(self.vectors.shape[2] // 8, 1)].transpose(2, 0, 1).astype(np.complex64)
        sample /= np.linalg.norm(sample, axis=2, keepdims=True) + 1e-30
        likeness = np.mean(np.abs(sample @ sample.conj().transpose(0, 2, 1)) ** 2, axis=0)
        return np.asarray((likeness > 0.99) & (separation(self.azimuths[:, None], self.azimuths) > 10))


steering_table = lru_cache(maxsize=4)(SteeringTable)
