"""Cross-spectra of sound that comes from everywhere, at all microphones. The error microphone is last."""

from functools import lru_cache

import numpy as np

from dpanc.analysis.covariance import band_bins, bin_frequencies
from dpanc.device import Device, FreeField
from dpanc.dsp.arrays import Array
from dpanc.dsp.stacks import outer_sum

_STEP = 5.0
_DIRECTIONS_AT_ONCE = 12


def from_directions(device: Device, azimuths: Array, frequencies: Array) -> Array:
    """Mean a aᴴ over `azimuths`, (K + 1, K + 1, F): independent white sound from each."""
    total = np.zeros((device.channels + 1, device.channels + 1, len(frequencies)), complex)
    for start in range(0, len(azimuths), _DIRECTIONS_AT_ONCE):
        responses = np.ascontiguousarray(device.responses(azimuths[start : start + _DIRECTIONS_AT_ONCE], frequencies))
        total += outer_sum(responses, np.full((len(responses), len(frequencies)), 1 / len(azimuths)))
    return total


@lru_cache(maxsize=4)
def all_round(device: Device, n_fft: int) -> Array:
    """White sound from every azimuth, in every bin from 0 Hz to half the rate."""
    return from_directions(device, device.field.directions(_STEP), np.fft.rfftfreq(n_fft, 1 / device.sample_rate))


@lru_cache(maxsize=4)
def reverberation(device: Device, n_fft: int) -> Array:
    """White sound from above and below too, where the device is known there, in the bins of the band."""
    if not isinstance(device.field, FreeField):
        return np.ascontiguousarray(all_round(device, n_fft)[..., band_bins(device, n_fft)])
    places = np.vstack([device.field.positions, np.zeros(3)])
    seconds_apart = np.linalg.norm(places[:, None] - places, axis=-1) / device.field.speed_of_sound
    return np.asarray(np.sinc(2 * seconds_apart[..., None] * bin_frequencies(device, n_fft)), dtype=complex)
