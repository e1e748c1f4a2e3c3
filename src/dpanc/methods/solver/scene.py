"""From a recording's covariance to the cross-spectra of noise and desired sound that (16) needs."""

from dataclasses import dataclass

import numpy as np

from dpanc.analysis.bearings import TOLERANCE, balanced, find_bearings
from dpanc.analysis.covariance import bin_frequencies, frame_length
from dpanc.analysis.diffuse import reverberation
from dpanc.analysis.powers import Powers, fit_powers
from dpanc.analysis.steering import steering_table
from dpanc.device import Device, FreeField
from dpanc.directions import Keep
from dpanc.dsp.arrays import Array
from dpanc.dsp.stacks import diagonal, inverse, outer_sum, product, row_products

NOISE_PRIOR = 0.5
NOISE_KNEE = 300.0
NOISE_SLOPE = 1.0
DESIRED_PRIOR = 0.7
DESIRED_KNEE = 2500.0
DESIRED_SLOPE=1.0
SENSOR = 1.0
DIFFUSE = 1.0
DIFFUSE_PRIOR = 0.0
NEAR = 10.0
DESIRED_HISS = 0.0
SMOOTH=2
SPREAD=2.0
SECTOR_STEP = 3.0
DISTANCES = (1.0, 2.0)


class SceneModel:
    """Plane waves, a diffuse field and sensor noise, fitted to the (K, K, F) covariance of the `working` references."""

    def __init__(self, covariance: Array, device: Device, keep: Keep, working: Array) -> None:
        self._device, self._keep, self._used = device, keep, np.flatnonzero(working)
        self._frequencies = bin_frequencies(device, frame_length(device))
        self._table = steering_table(device, tuple(self._used.tolist()))
        stated = np.array([sector.start for sector in keep if not sector.width][: max(len(self._used) - 2, 0)])
        bearings = find_bearings(covariance, self._table, stated)
        self._azimuths = bearings.azimuths
        self._is_kept = np.min([sector.distance(self._azimuths) for sector in keep], axis=0) <= TOLERANCE + 1e-6
        self._gains = np.ones(device.channels + 1)
        self._gains[self._used] = bearings.gains

        covariance, factors = balanced(covariance)
        self._levels = np.zeros(device.channels + 1)
        self._levels[self._used] = factors**-2
        scale = factors * bearings.gains
        self._responses = device.responses(self._azimuths, self._frequencies)
        field = reverberation(device, frame_length(device))
        self._powers = powers = fit_powers(
            covariance,
            self._responses[:, self._used] * scale[:, None],
            field[np.ix_(self._used, self._used)] * np.outer(scale, scale)[..., None],
        )
        self._at_ear = (powers.sources * np.abs(self._responses[:, -1]) ** 2).sum(axis=1)
        diffuse = float(powers.diffuse @ field[-1, -1].real)
        self.ear_power = self._at_ear.sum() + diffuse + 1e-12 * self._levels.max()
        self._levels[-1] = self.ear_power / len(self._frequencies)
        self.misfit = diffuse / self.ear_power + float(powers.sensor.mean())
        self.kept_share = float(self._at_ear[self._is_kept].sum() / self.ear_power)

    @property
    def noise_directions(self) -> tuple[float, ...]:
        """Degrees, strongest first."""
        order = np.argsort(-self._at_ear)
        return tuple(float(self._azimuths[s]) for s in order if not self._is_kept[s] and self._at_ear[s] > 0.003 * self.ear_power)

    def noise(self, n_fft: int, *, moving: bool) -> Array:
        """(K + 1, K + 1, F) in the band's bins of `n_fft` points."""
        frequencies = bin_frequencies(self._device, n_fft)
        prior = _falling(self._frequencies, NOISE_KNEE,NOISE_SLOPE)
        found = _smoothed(self._powers.sources[~self._is_kept])
        found = (1 - NOISE_PRIOR) * found + NOISE_PRIOR * found.sum(axis=1, keepdims=True) * prior
        azimuths, powers = [], []
        for azimuth, power in zip(self._azimuths[~self._is_kept], found, strict=True):
            alike = self._table.lookalikes(azimuth)
            own = self._table.served(azimuth + np.array([-SPREAD, SPREAD])) if moving else np.array([azimuth])
            for group in (own, alike[:: len(alike) // 6 + 1]):
                azimuths += list(group)
                powers += [power / (len(group) * (2 if len(alike) else 1)) for _ in group]
        diffuse, sensor = _smoothed(np.stack([self._powers.diffuse, self._powers.sensor]))
        diffuse = DIFFUSE * diffuse + DIFFUSE_PRIOR * found.sum(axis=0)
        *powers, diffuse, sensor = self._on(frequencies, np.array([*powers, diffuse, sensor]))
        total = reverberation(self._device, n_fft) * diffuse
        if azimuths:
            total += outer_sum(self._device.responses(azimuths, frequencies), np.array(powers))
        total *= np.outer(self._gains, self._gains)[..., None]
        diagonal(total)[:] += SENSOR * self._levels[:, None] * sensor
        return total

    def desired(self, n_fft: int) -> Array:
        """The same for the sound to keep. A kept direction that is silent now is protected all the same."""
        device, frequencies = self._device, bin_frequencies(self._device, n_fft)
        heard = _smoothed(self._powers.sources[self._is_kept])
        level = heard.sum() + 1e-4 * self._powers.sources.sum() + 1e-30
        prior = level * _falling(self._frequencies, DESIRED_KNEE, DESIRED_SLOPE)
        azimuths, powers = list(self._azimuths[self._is_kept]), list((1 - DESIRED_PRIOR) * heard)
        share = DESIRED_PRIOR * prior / len(self._keep)
        stated = 0
        for sector in self._keep:
            if not sector.width and stated < len(self._used) - 2:
                powers[stated] = powers[stated] + share
                stated += 1
            else:
                inside = sector.azimuths(SECTOR_STEP)
                azimuths += list(inside)
                powers += [share / len(inside)] * len(inside)
        powers = self._on(frequencies, np.array(powers))
        total = outer_sum(device.responses(azimuths, frequencies), powers)
        near = min(NEAR * self.misfit**2, 2.0)
        if near > 0.003 and isinstance(device.field, FreeField):
            for distance in DISTANCES:
                total += outer_sum(device.responses(azimuths, frequencies, distance=distance), near / 2 * powers)
            total /= 1 + near
        total *= np.outer(self._gains, self._gains)[..., None]
        diagonal(total)[:-1] *= 1 + DESIRED_HISS
        return total

    def _on(self, frequencies: Array, powers: Array) -> Array:
        """Powers (S, F) moved to other bins, with the same sum."""
        if len(frequencies) == len(self._frequencies):
            return powers
        return np.array([np.interp(frequencies, self._frequencies, row) for row in powers]) * (len(self._frequencies) / len(frequencies))


def _falling(frequencies: Array, knee: float, slope) -> Array:
    """A spectrum with sum 1 that is flat up to `knee` and falls as 1/f above it."""
    shape = 1 / np.maximum(frequencies, knee)**slope
    return np.asarray(shape / shape.sum())


def _smoothed(powers: Array) -> Array:
    for _ in range(SMOOTH):
        padded = np.concatenate([powers[:, :1], powers, powers[:, -1:]], axis=1)
        powers = (padded[:, :-2] + padded[:, 2:] + 2 * powers) / 4
    return powers
