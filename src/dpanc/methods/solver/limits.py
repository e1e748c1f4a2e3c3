"""The safety limits, for sound from all round: no rise outside the band, and a bounded drive."""

from functools import lru_cache

import numpy as np
from scipy import fft

from dpanc.analysis.diffuse import all_round
from dpanc.device import Device
from dpanc.dsp.arrays import Array
from dpanc.dsp.spectra import frequency_response, in_band
from dpanc.dsp.stacks import diagonal, product, row_products

# The promise is 3 dB in a third-octave. The margin covers other ways of cutting bands and sampling directions.
RISE_IN_THIRD_OCTAVE_DB = 2.5
RISE_ABOVE_BAND_DB = 1.25
DRIVE_MARGIN_DB = 0.3
_THIRD = 2 ** (1 / 3)
_WINDOWS_PER_OCTAVE = 12
_OVERSAMPLING = 2


class Limits:
    """Checks taps on a grid twice as fine as the design's `n_fft`, in sliding third-octave windows."""

    def __init__(self, device: Device, n_fft: int) -> None:
        self._n_fft = _OVERSAMPLING * n_fft
        frequencies = np.fft.rfftfreq(self._n_fft, 1 / device.sample_rate)
        field = all_round(device, self._n_fft)
        self.field = np.ascontiguousarray(field[..., ::_OVERSAMPLING])
        self._between, self._to_ear = np.ascontiguousarray(field[:-1, :-1]), np.ascontiguousarray(field[:-1, -1:])
        self._speakers = frequency_response(device.secondary_paths, frequencies, device.sample_rate)
        ear, heard = field[-1, -1].real, diagonal(self._between).real.mean(axis=0)
        self._ear = ear + 1e-6 * ear[in_band(frequencies, device.band)].mean()  # an ear that hears nothing at 0 Hz

        below, above = frequencies < device.band[0], frequencies > device.band[1]
        thirds = np.vstack([_windows(frequencies, below), _windows(frequencies, above)])
        self._rise_windows = np.vstack([thirds, above]) if above.any() else thirds
        allowed = np.full(len(self._rise_windows), RISE_IN_THIRD_OCTAVE_DB)
        allowed[len(thirds) :] = RISE_ABOVE_BAND_DB
        self._rise_allowed = (10 ** (allowed / 10) - 1) * (self._rise_windows @ self._ear)
        self._drive_windows = _windows(frequencies, np.ones(len(frequencies), dtype=bool))
        drive_ratio = 10 ** ((device.gain_limit - DRIVE_MARGIN_DB) / 10)
        self._drive_allowed = drive_ratio * (self._drive_windows @ heard) + 1e-300

    def excess(self, taps: Array) -> tuple[Array, Array]:
        """For each window, the rise at the ear and the drive's power over what is allowed: above 1 is too much."""
        filters = fft.rfft(taps.astype(float), self._n_fft)[None]
        drive = row_products(product(filters, self._between), filters)[0]
        with_ear = product(filters, self._to_ear)[0, 0]
        rise = np.abs(self._speakers) ** 2 * drive + 2 * (self._speakers * with_ear).real
        return (rise @ self._rise_windows.T).max(axis=0) / self._rise_allowed, self._drive_windows @ drive / self._drive_allowed

    def by_bin(self, rise: Array, drive: Array) -> tuple[Array, Array]:
        """For each bin of the design's grid, the worst `excess` among the windows that hold it or its neighbours."""
        spread = []
        for excess, windows in ((rise, self._rise_windows), (drive, self._drive_windows)):
            fine = np.pad((windows[excess > 0.9] * excess[excess > 0.9, None]).max(axis=0, initial=0), 1)
            spread.append(np.maximum(np.maximum(fine[:-2], fine[2:]), fine[1:-1])[::_OVERSAMPLING])
        return spread[0], spread[1]


limits_of = lru_cache(maxsize=4)(Limits)


def _windows(frequencies: Array, region: Array) -> Array:
    """Memberships (W, F) of third-octaves that slide through a contiguous region. 0 Hz is a window of its own."""
    inside = frequencies[region]
    if not len(inside):
        return np.zeros((0, len(frequencies)))
    lowest = max(inside[0], frequencies[1])
    highest = max(inside[-1] / _THIRD, lowest)
    starts = np.geomspace(lowest, highest, int(np.log2(highest / lowest) * _WINDOWS_PER_OCTAVE) + 2)[:, None]
    starts = np.vstack([starts, [[0]]])
    windows = np.unique((frequencies >= starts * (1 - 1e-9)) & (frequencies <= starts * (_THIRD + 1e-9)) & region, axis=0)
    return np.asarray(windows[windows.any(axis=1)], dtype=float)
