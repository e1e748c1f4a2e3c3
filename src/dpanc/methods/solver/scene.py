"""From the references' covariance to the cross-spectra of noise and desired sound that (16) needs."""

from collections.abc import Sequence

import numpy as np

from dpanc.analysis.bearings import TOLERANCE, Bearings, balanced, find_bearings
from dpanc.analysis.covariance import bin_frequencies, frame_length
from dpanc.analysis.diffuse import reverberation
from dpanc.analysis.powers import fit_powers, smoothed
from dpanc.analysis.steering import steering_table
from dpanc.device import Device, FreeField
from dpanc.directions import Keep, separation
from dpanc.dsp.arrays import Array
from dpanc.dsp.stacks import diagonal, outer_sum
from dpanc.objective import SceneEstimate

SECTOR_STEP = 3.0  # degrees between the directions that stand for a sector

# Sound changes after it was observed, so each spectrum is blended with a prior.
_NOISE_PRIOR = 0.25  # share of a spectrum that is flat up to the knee, and falls as 1/f above it
_NOISE_KNEE = 300.0
_DESIRED_PRIOR = 0.85  # share that is flat at the ear, so that a talker who pauses stays protected
_SHIELDING_POWER = 1.3  # above 1, that share leans to where an earpiece shields the ear and errors count most
_SPECTRUM_REACH = 3  # bins
_SPREAD = 2.0  # degrees that a tracked noise may have moved either way before the next bank
_REFIT_ERROR = 0.002  # a measured device never sits quite as it did when it was measured
_MOST_LOOKALIKES = 6
_NEAR_DISTANCES = (1.0, 2.0)  # metres
_NEAR_MISFIT = 0.1  # the misfit at which a near talker is protected as much as a far one
_AUDIBLE_SHARE = 0.005  # of the power at the ear
_ONE_SOURCE = 8.0  # degrees

Sources = Sequence[tuple[float, Array]]  # an azimuth, and a power (F,) for each bin of a frame


def scene_estimate(
    device: Device, n_fft: int, noise: Array, desired: Array, directions: tuple[float, ...] = ()
) -> SceneEstimate:
    """What a bank records of cross-spectra (K + 1, K + 1, F), less the edge bins that lie mostly outside the band."""
    frequencies = bin_frequencies(device, n_fft)
    low, high = device.band
    inside = (
        slice(int(frequencies[0] < low), -int(frequencies[-1] > high) or None) if len(frequencies) > 2 else np.s_[:]
    )
    noise, desired = (part[..., inside].transpose(2, 0, 1) for part in (noise, desired))
    return SceneEstimate(frequencies[inside], noise, desired, directions)


class SceneModel:
    """Plane waves, a diffuse field and sensor noise, fitted to the (K, K, F) covariance of the `working` references.

    The search for directions starts from the `last` model's, if there is one.

    Attributes:
        reverberant: whether a few plane waves failed to explain the covariance.
        misfit: the share of the power that they left.
        kept_share: the share of the power at the ear that comes from the kept directions.
    """

    def __init__(
        self, covariance: Array, device: Device, keep: Keep, working: Array, last: "SceneModel | None" = None
    ) -> None:
        self._device, self._keep, self._frame = device, keep, frame_length(device)
        self._frequencies, used = bin_frequencies(device, self._frame), np.flatnonzero(working)
        self._table = steering_table(device, tuple(used.tolist()))
        # The search starts from the stated angles, as far as that leaves it microphones to look with.
        self._stated = [sector for sector in keep if not sector.width][: max(len(used) - 2, len(used) > 1)]
        start = last._bearings if last is not None and last._table is self._table and last._keep == keep else None
        stated = np.array([sector.start for sector in self._stated])
        self._bearings: Bearings = find_bearings(covariance, self._table, stated, start)
        bearings = self._bearings
        self._azimuths, self.reverberant = bearings.azimuths, bearings.reverberant
        self._is_kept = np.array([self._kept(index) for index in range(len(self._azimuths))], dtype=bool)
        self._gains = np.ones((device.channels + 1, 1))
        self._gains[used, 0] = bearings.gains

        covariance, factors = balanced(covariance)
        scale = (factors * bearings.gains)[:, None]
        responses, field = device.responses(self._azimuths, self._frequencies), reverberation(device, self._frame)
        self._known = dict(zip(self._azimuths, responses, strict=True))
        heard_field = field[used[:, None], used] * (scale[:, None] * scale)
        heard = np.ascontiguousarray(responses[:, used] * scale)
        error = 0.0 if isinstance(device.field, FreeField) else _REFIT_ERROR
        self._powers = fit_powers(covariance, heard, heard_field, response_error=error)
        self._spectra = smoothed(self._powers.sources, _SPECTRUM_REACH)
        self._rest = smoothed(np.array([self._powers.diffuse, self._powers.sensor]), _SPECTRUM_REACH)

        self._ear = field[-1, -1].real + 0.02 * field[-1, -1].real.mean()
        self._at_ear = (self._powers.sources * np.abs(responses[:, -1]) ** 2).sum(axis=1)
        diffuse = float(self._powers.diffuse @ field[-1, -1].real)
        self._levels = np.zeros((device.channels + 1, 1))
        self._levels[used, 0] = factors**-2
        self._ear_power = float(self._at_ear.sum() + diffuse + 1e-12 * self._levels.max())
        self._levels[-1] = self._ear_power / len(self._frequencies)
        self.misfit = diffuse / self._ear_power + float(self._powers.sensor.mean())
        self.kept_share = float(self._at_ear[self._is_kept].sum() / self._ear_power)

    @property
    def noise_directions(self) -> tuple[float, ...]:
        """Degrees, strongest first."""
        audible = ~self._is_kept & (self._at_ear > _AUDIBLE_SHARE * self._ear_power)
        found: list[float] = []
        for index in np.argsort(-self._at_ear):
            # A source that moves is fitted as two side by side.
            if audible[index] and not (found and separation(self._azimuths[index], found).min() < _ONE_SOURCE):
                found.append(float(self._azimuths[index]))
        return tuple(found)

    def noise(self, n_fft: int, *, moving: bool) -> Array:
        """Cross-spectra (K + 1, K + 1, F) in the band's bins of `n_fft` points, sensor noise included."""
        prior = 1 / np.maximum(self._frequencies, _NOISE_KNEE)
        prior *= _NOISE_PRIOR / (prior @ self._ear)
        sources: list[tuple[float, Array]] = []
        for azimuth, found in zip(self._azimuths[~self._is_kept], self._spectra[~self._is_kept], strict=True):
            places = [self._table.served(azimuth + np.array([-_SPREAD, _SPREAD])) if moving else np.array([azimuth])]
            if len(alike := self._table.lookalikes(azimuth)):
                places.append(alike[:: len(alike) // _MOST_LOOKALIKES + 1])
            power = ((1 - _NOISE_PRIOR) * found + (found @ self._ear) * prior) / len(places)
            sources += [(place, power / len(group)) for group in places for place in group]
        diffuse = self._regridded(self._rest[:1], n_fft)
        total = reverberation(self._device, n_fft) * (self._gains[:, None] * self._gains * diffuse)
        if sources:
            total += self._cross_spectra(sources, n_fft)
        diagonal(total)[:] += self.sensor_noise(n_fft)
        return np.asarray(total)

    def sensor_noise(self, n_fft: int) -> Array:
        """(K + 1, F) power of each microphone's own noise."""
        return np.asarray(self._levels * self._regridded(self._rest[1:], n_fft))

    def desired(self, n_fft: int) -> Array:
        """The same for the sound to keep. A kept direction that is silent now is protected all the same."""
        heard = self._spectra[self._is_kept]
        level = float((heard.sum(axis=0) + 1e-4 * self._spectra.sum(axis=0)) @ self._ear) + 1e-6 * self._ear_power
        prior = self._ear**-_SHIELDING_POWER
        prior *= _DESIRED_PRIOR * level / len(self._keep) / (prior @ self._ear)
        powers = (1 - _DESIRED_PRIOR) * heard
        powers[: len(self._stated)] += prior
        sources = list(zip(self._azimuths[self._is_kept], powers, strict=True))
        for sector in self._keep:
            if sector not in self._stated:
                inside = sector.azimuths(SECTOR_STEP)
                sources += [(azimuth, prior / len(inside)) for azimuth in inside]
        total = self._cross_spectra(sources, n_fft)
        near = min((self.misfit / _NEAR_MISFIT) ** 2, 2.0)
        if near > 0.01 and isinstance(self._device.field, FreeField):
            for distance in _NEAR_DISTANCES:
                total += near / len(_NEAR_DISTANCES) * self._cross_spectra(sources, n_fft, distance)
            total /= 1 + near
        return total

    def _kept(self, index: int) -> bool:
        """Whether a source lies in a kept direction, or where the references cannot tell it from one."""
        if index < len(self._stated):
            return True
        azimuth = self._azimuths[index]
        alike = self._table.lookalikes(azimuth) if len(self._stated) < len(self._keep) else ()
        return any(sector.distance([azimuth, *alike]).min() <= TOLERANCE for sector in self._keep)

    def _cross_spectra(self, sources: Sources, n_fft: int, distance: float | None = None) -> Array:
        azimuths = [azimuth for azimuth, _ in sources]
        if n_fft == self._frame and distance is None and all(azimuth in self._known for azimuth in azimuths):
            responses = np.array([self._known[azimuth] for azimuth in azimuths])
        else:
            responses = self._device.responses(azimuths, bin_frequencies(self._device, n_fft), distance=distance)
        powers = self._regridded(np.array([power for _, power in sources]), n_fft)
        return outer_sum(np.ascontiguousarray(responses * self._gains), powers)

    def _regridded(self, powers: Array, n_fft: int) -> Array:
        if n_fft == self._frame:
            return powers
        frequencies = bin_frequencies(self._device, n_fft)
        return np.array([np.interp(frequencies, self._frequencies, row) for row in powers])
