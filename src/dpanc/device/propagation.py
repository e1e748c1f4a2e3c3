"""How sound from a direction reaches the microphones. The error microphone is always the last channel."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dpanc.device.interpolation import delay_steps, interpolate, spline_weights
from dpanc.directions import separation
from dpanc.dsp.arrays import Array
from dpanc.dsp.spectra import frequency_response, phasors
from dpanc.errors import DeviceError

WIDEST_GAP = 45.0  # degrees between measured azimuths that interpolation bridges
_BRIDGED = WIDEST_GAP + 0.5  # turntables are not exact
_SAME_AZIMUTH = 1e-4


@dataclass(frozen=True, eq=False)
class FreeField:
    """Omnidirectional microphones in free air. `positions` is (K, 3), metres from the error microphone."""

    positions: Array
    speed_of_sound: float

    @property
    def channels(self) -> int:
        return len(self.positions)

    def serves(self, azimuths: Array) -> Array:
        """Which of (A,) azimuths have responses: all of them."""
        return np.ones(len(azimuths), bool)

    def require_served(self, azimuths: Array) -> None:
        """Free air has no gap to refuse."""

    def directions(self, step: float) -> Array:
        """Azimuths all round, `step` degrees apart."""
        return np.arange(0, 360, step, dtype=float)

    def leads(self, azimuths: Array) -> Array:
        """Seconds by which each channel hears a plane wave before the error microphone: (A,) gives (A, K + 1)."""
        return np.asarray(_towards(azimuths) @ self._microphones().T / self.speed_of_sound)

    def responses(self, azimuths: Array, frequencies: Array, distance: float | None = None) -> Array:
        """(A, K + 1, F) for plane waves, or for point sources `distance` metres away. The ear's response is 1."""
        if distance is None:
            return phasors(self.leads(azimuths), frequencies)
        travelled = np.linalg.norm(distance * _towards(azimuths)[:, None] - self._microphones(), axis=-1)
        leads = (distance - travelled) / self.speed_of_sound
        return np.asarray((distance / travelled)[..., None] * phasors(leads, frequencies))

    def _microphones(self) -> Array:
        return np.vstack([self.positions, np.zeros(3)])


@dataclass(frozen=True, eq=False)
class MeasuredField:
    """Impulse responses (A, K + 1, N) at `sample_rate`, from `azimuths` (A,) that ascend within [0°, 360°)."""

    azimuths: Array
    impulse_responses: Array
    sample_rate: int

    @property
    def channels(self) -> int:
        return int(self.impulse_responses.shape[1]) - 1

    def serves(self, azimuths: Array) -> Array:
        """Which of (A,) azimuths were measured, or lie in a gap narrow enough to bridge."""
        before, position = self._place(azimuths)
        return np.asarray((position == 0) | (self.gaps[before] <= _BRIDGED))

    def directions(self, step: float) -> Array:
        """Ascending azimuths that have responses: those of a grid of `step` degrees, and measured ones it misses."""
        grid = np.arange(0, 360, step, dtype=float)
        served = self.serves(grid)
        missed = ~served[np.rint(self.azimuths / step).astype(int) % len(grid)]
        return np.union1d(grid[served], self.azimuths[missed])

    def responses(self, azimuths: Array, frequencies: Array, distance: float | None = None) -> Array:
        """(A, K + 1, F), at the distance of the measurement. They are exact at the measured azimuths."""
        self.require_served(azimuths)
        before, position = self._place(azimuths)
        measured = position == 0
        around = (before[:, None] + np.arange(-1, 3)) % len(self.azimuths)
        needed = np.union1d(before, around[~measured])
        spectra = frequency_response(self.impulse_responses[needed], frequencies, self.sample_rate)
        responses = np.empty((len(azimuths), *spectra.shape[1:]), complex)
        responses[measured] = spectra[np.searchsorted(needed, before[measured])]
        weights = spline_weights(position, self.gaps[around[:, :3]], _BRIDGED)
        for gap in np.unique(before[~measured]):
            inside = np.flatnonzero((before == gap) & ~measured)
            nearest = around[inside[0]]
            responses[inside] = interpolate(
                spectra[np.searchsorted(needed, nearest)], self._delay_steps[nearest[:3]], weights[inside], frequencies
            )
        return responses

    @cached_property
    def gaps(self) -> Array:
        """(A,) degrees from each measured azimuth to the next."""
        return np.diff(self.azimuths, append=self.azimuths[0] + 360)

    @cached_property
    def _delay_steps(self) -> Array:
        return delay_steps(self.impulse_responses, self.sample_rate)

    def _place(self, azimuths: Array) -> tuple[Array, Array]:
        """The measured azimuth at or before each one, and how far it lies into the gap that follows, 0 to 1."""
        before = (np.searchsorted(self.azimuths, (azimuths + _SAME_AZIMUTH) % 360, side="right") - 1) % len(self.gaps)
        past = (azimuths - self.azimuths[before]) % 360
        return before, np.where(separation(past, 0) <= 2 * _SAME_AZIMUTH, 0, past / self.gaps[before])

    def require_served(self, azimuths: Array) -> None:
        """Refuse an azimuth in a gap that is too wide to bridge, and name the gap."""
        if len(unserved := azimuths[~self.serves(azimuths)]):
            gap = self._place(unserved)[0][0]
            start, width = self.azimuths[gap], self.gaps[gap]
            raise DeviceError(
                f"{unserved[0]:g}° lies in the gap from {start:g}° to {(start + width) % 360:g}°, which is wider than "
                f"the {WIDEST_GAP:g}° that can be bridged: measure directions in it, or use another direction"
            )


def _towards(azimuths: Array) -> Array:
    angles = np.deg2rad(azimuths)
    return np.stack([np.cos(angles), np.sin(angles), np.zeros_like(angles)], axis=-1)
