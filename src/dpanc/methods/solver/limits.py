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
RISE_ABOVE_BAND_DB = 1.2
_DRIVE_MARGIN_DB = 0.3
_THIRD = 2 ** (1 / 3)
_WINDOWS_PER_OCTAVE = 12
_NEAR_LIMIT = 0.9


class Limits:
    """Checks taps in sliding third-octave windows, on a grid twice as fine as the design's `n_fft`.

    Attributes:
        frequencies: hertz of that finer grid.
        speakers: (S, F) responses of the secondary paths there.
    """

    def __init__(self, device: Device, n_fft: int) -> None:
        self.frequencies = frequencies = np.fft.rfftfreq(2 * n_fft, 1 / device.sample_rate)
        field = all_round(device, 2 * n_fft)
        self._between, self._to_ear = field[:-1, :-1].astype(np.complex64), field[:-1, -1:].astype(np.complex64)
        self.speakers = frequency_response(device.secondary_paths, frequencies, device.sample_rate)
        ear, heard = field[-1, -1].real, diagonal(field)[:-1].real.mean(axis=0)
        ear = ear + 1e-6 * ear[in_band(frequencies, device.band)].sum() / len(ear)  # an ear may hear nothing at 0 Hz

        below, above = frequencies < device.band[0], frequencies > device.band[1]
        thirds = np.vstack([_windows(frequencies, below), _windows(frequencies, above)])
        self._rise_windows = np.vstack([thirds, above]) if above.any() else thirds
        allowed = np.full(len(self._rise_windows), RISE_IN_THIRD_OCTAVE_DB)
        allowed[len(thirds) :] = RISE_ABOVE_BAND_DB
        self._rise_allowed = (10 ** (allowed / 10) - 1) * (self._rise_windows @ ear)
        self._drive_windows = _windows(frequencies, np.ones(len(frequencies), dtype=bool))
        drive_ratio = 10 ** ((device.gain_limit - _DRIVE_MARGIN_DB) / 10)
        self._drive_allowed = drive_ratio * (self._drive_windows @ (heard + 1e-6 * heard.mean()))

    def filters(self, taps: Array) -> Array:
        """Responses (K, F) of (K, L) taps on the finer grid."""
        return np.asarray(fft.rfft(taps.astype(np.float32), 2 * (len(self.frequencies) - 1)))

    def excess(self, taps: Array, speakers: Array | None = None) -> tuple[Array, Array]:
        """For each window, the rise at the ear and the drive's power over what is allowed: above 1 is too much.

        `speakers` (S, F) replaces the device's secondary paths. The worst of them counts.
        """
        speakers = self.speakers if speakers is None else speakers
        filters = self.filters(taps)[None]
        drive = row_products(product(filters, self._between), filters)[0]
        rise = np.abs(speakers) ** 2 * drive + 2 * (speakers * product(filters, self._to_ear)[0]).real
        worst = (rise.astype(np.float32) @ self._rise_windows.T).max(axis=0)
        return worst / self._rise_allowed, self._drive_windows @ drive.astype(np.float32) / self._drive_allowed

    def by_bin(self, rise: Array, drive: Array) -> Array:
        """(2, F): for each bin of the finer grid, the worst `excess` of the windows that hold it, if near the limit."""
        pairs = ((rise, self._rise_windows), (drive, self._drive_windows))
        near = [(windows[excess > _NEAR_LIMIT], excess[excess > _NEAR_LIMIT, None]) for excess, windows in pairs]
        return np.array([(windows * excess).max(axis=0, initial=0) for windows, excess in near])


limits_of = lru_cache(maxsize=4)(Limits)


def _windows(frequencies: Array, region: Array) -> Array:
    """Memberships (W, F) of third-octaves that slide through a contiguous region. 0 Hz is a window of its own."""
    inside = frequencies[region]
    if not len(inside):
        return np.zeros((0, len(frequencies)), np.float32)
    lowest = max(inside[0], frequencies[1])
    highest = max(inside[-1] / _THIRD, lowest)
    starts = np.append(0, np.geomspace(lowest, highest, int(np.log2(highest / lowest) * _WINDOWS_PER_OCTAVE) + 2))
    bounds = np.column_stack([starts - 1e-6, starts * _THIRD + 1e-6])
    edges = np.unique(np.searchsorted(frequencies, bounds), axis=0)
    bins = np.arange(len(frequencies))
    windows = (bins >= edges[:, :1]) & (bins < edges[:, 1:]) & region
    return np.asarray(windows[windows.any(axis=1)], dtype=np.float32)
