"""How sound from a direction reaches the microphones. The error microphone is always the last channel."""

from dataclasses import dataclass

import numpy as np

from dpanc.directions import separation
from dpanc.dsp.arrays import Array
from dpanc.dsp.spectra import frequency_response
from dpanc.errors import DeviceError


@dataclass(frozen=True, eq=False)
class FreeField:
    """Omnidirectional microphones in free air. `positions` is (K, 3), metres from the error microphone."""

    positions: Array
    speed_of_sound: float

    @property
    def channels(self) -> int:
        return len(self.positions)

    def directions(self, step: float) -> Array:
        """Azimuths all round, `step` degrees apart."""
        return np.arange(0, 360, step, dtype=float)

    def leads(self, azimuths: Array) -> Array:
        """Seconds by which each channel hears a plane wave before the error microphone: (A,) gives (A, K + 1)."""
        return np.asarray(_towards(azimuths) @ self._microphones().T / self.speed_of_sound)

    def responses(self, azimuths: Array, frequencies: Array, distance: float | None = None) -> Array:
        """(A, K + 1, F) for plane waves, or for point sources `distance` metres away. The ear's response is 1."""
        if distance is None:
            return np.asarray(np.exp(2j * np.pi * self.leads(azimuths)[..., None] * frequencies))
        travelled = np.linalg.norm(distance * _towards(azimuths)[:, None] - self._microphones(), axis=-1)[..., None]
        leads = (distance - travelled) / self.speed_of_sound
        return np.asarray(distance / travelled * np.exp(2j * np.pi * leads * frequencies))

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

    def directions(self, step: float) -> Array:
        """Azimuths that have responses, as near to `step` degrees apart as the measurements allow."""
        return self.azimuths

    def responses(self, azimuths: Array, frequencies: Array, distance: float | None = None) -> Array:
        """(A, K + 1, F), at the distance of the measurement."""
        apart = separation(azimuths[:, None], self.azimuths)
        if (apart.min(axis=1) > 1e-3).any():
            raise DeviceError(f"{azimuths[apart.min(axis=1).argmax()]:g}° was not measured: use a measured azimuth")
        return frequency_response(self.impulse_responses[apart.argmin(axis=1)], frequencies, self.sample_rate)


def _towards(azimuths: Array) -> Array:
    angles = np.deg2rad(azimuths)
    return np.stack([np.cos(angles), np.sin(angles), np.zeros_like(angles)], axis=-1)
