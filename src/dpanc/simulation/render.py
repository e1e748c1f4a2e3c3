"""From waveforms to microphone signals. What takes a `Tensor` serves training's torch tensors too.

Leading axes are a batch. Channels are the K references, then the error microphone.
"""

import numpy as np
from numpy.typing import ArrayLike

from dpanc.device import Device, FreeField
from dpanc.dsp.arrays import Array, Tensor
from dpanc.simulation.sound import gate

SKIRT_HERTZ = 20.0
SKIRT_SECONDS = 0.08  # by then the ringing of such a skirt is 60 dB down


def passband(frequencies: Array, band: tuple[float, float]) -> Array:
    """(F,) gains: 0 outside the band, and 1 from 20 Hz inside its edges."""
    return gate(frequencies, *band, SKIRT_HERTZ)


def plane_waves(leads: Array, frequencies: Array) -> Array:
    """exp(j 2π f τ), (..., F) complex64, for (...) seconds τ by which a channel leads, and (F,) hertz."""
    phases = np.asarray(2 * np.pi * leads, np.float32)[..., None] * frequencies.astype(np.float32)
    return np.stack([np.cos(phases), np.sin(phases)], axis=-1).view(np.complex64)[..., 0]


def responses(device: Device, azimuths: ArrayLike, frequencies: Array, *, distance: float | None = None) -> Array:
    """`device.responses` in single precision and for azimuths of any shape: (..., K + 1, F)."""
    angles = np.asarray(azimuths, dtype=float)
    if isinstance(device.field, FreeField) and distance is None:
        return plane_waves(device.field.leads(angles), frequencies)
    found = device.responses(angles.ravel() % 360, frequencies, distance=distance)
    return found.astype(np.complex64).reshape(*angles.shape, *found.shape[1:])


def propagate(spectra: Tensor, paths: Tensor) -> Tensor:
    """X_k = H_k S: a source's (..., F or more) bins through (..., K + 1, F) `paths` give (..., K + 1, F)."""
    return spectra[..., None, : paths.shape[-1]] * paths


def energy(signals: Array) -> Array:
    """Σ |x|² over the last axis, of samples or of bins."""
    return np.asarray(np.vecdot(signals, signals).real)


def balance(desired: float, noise: float, snr: float) -> tuple[float, float]:
    """Gains for sounds of these energies that put them `snr` dB apart, and the louder one at unit energy."""
    ratio = 10 ** (snr / 10)
    louder = (1 + ratio + abs(1 - ratio)) / 2
    return (ratio / louder / desired) ** 0.5, (1 / louder / noise) ** 0.5


def sensor_gains(mixture: Tensor, hiss: Tensor, sensor_snr: Tensor) -> Tensor:
    """Gains for sensor noise of energy `hiss` that put it `sensor_snr` dB below the energy of its channel's mixture."""
    return (mixture / hiss) ** 0.5 * 10 ** (-sensor_snr / 20)
