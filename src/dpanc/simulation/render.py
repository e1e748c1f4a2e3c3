"""From waveforms to microphone signals. All but `responses` and `passband` run on NumPy arrays and torch tensors.

Leading axes are a batch. Channels are the K references, then the error microphone.
"""

import math

import numpy as np
from array_api_compat import array_namespace, is_numpy_array
from numpy.typing import ArrayLike
from scipy import fft

from dpanc.device import Device, FreeField
from dpanc.dsp.arrays import Array, Tensor
from dpanc.simulation.sound import gate

SKIRT_HERTZ = 20.0
SKIRT_SECONDS = 0.08  # by then the ringing of such a skirt is 60 dB down


def passband(frequencies: Array, band: tuple[float, float]) -> Array:
    """(F,) gains: 0 outside the band, and 1 from 20 Hz inside its edges."""
    return gate(frequencies, *band, SKIRT_HERTZ)


def plane_waves(leads: Tensor, frequencies: Tensor) -> Tensor:
    """exp(j 2π f τ), (..., F) complex64, for (...) seconds τ by which a channel leads, and (F,) hertz."""
    xp = array_namespace(leads, frequencies)
    phases = xp.astype(2 * math.pi * leads, xp.float32)[..., None] * xp.astype(frequencies, xp.float32)
    return xp.stack([xp.cos(phases), xp.sin(phases)], axis=-1).view(xp.complex64)[..., 0]


def responses(device: Device, azimuths: ArrayLike, frequencies: Array, *, distance: float | None = None) -> Array:
    """`device.responses` in single precision and for azimuths of any shape: (..., K + 1, F)."""
    angles = np.asarray(azimuths, dtype=float)
    if isinstance(device.field, FreeField) and distance is None:
        return np.asarray(plane_waves(device.field.leads(angles), frequencies))
    found = device.responses(angles.ravel() % 360, frequencies, distance=distance)
    return found.astype(np.complex64).reshape(*angles.shape, *found.shape[1:])


def spectrum(waveforms: Tensor, n_fft: int | None = None) -> Tensor:
    """The real FFT of (..., N)."""
    return _transforms(waveforms).rfft(waveforms, n=n_fft)


def waveform(spectra: Tensor, n_fft: int) -> Tensor:
    """The inverse of `spectrum`. Bins beyond those given are zero."""
    return _transforms(spectra).irfft(spectra, n=n_fft)


def propagate(spectra: Tensor, paths: Tensor) -> Tensor:
    """X_k = H_k S: a source's (..., F or more) bins through (..., K + 1, F) `paths` give (..., K + 1, F)."""
    return spectra[..., None, : paths.shape[-1]] * paths


def energy(signals: Tensor) -> Tensor:
    """Σ |x|² over the last axis, of samples or of bins."""
    xp = array_namespace(signals)
    return xp.real(xp.vecdot(signals, signals))


def balance(desired: Tensor, noise: Tensor, snr: Tensor) -> tuple[Tensor, Tensor]:
    """Gains for sounds of these energies that put them `snr` dB apart, and the louder one at unit energy."""
    ratio = 10 ** (snr / 10)
    louder = (1 + ratio + abs(1 - ratio)) / 2
    return (ratio / louder / desired) ** 0.5, (1 / louder / noise) ** 0.5


def sensor_gains(mixture: Tensor, hiss: Tensor, sensor_snr: Tensor) -> Tensor:
    """Gains for sensor noise of energy `hiss` that put it `sensor_snr` dB below the energy of its channel's mixture."""
    return (mixture / hiss) ** 0.5 * 10 ** (-sensor_snr / 20)


def mix(
    desired: Tensor, noise: Tensor, hiss: Tensor, *, snr: Tensor, sensor_snr: float = 30.0
) -> tuple[Tensor, Tensor]:
    """Set the levels in a batch of scenes. Each part is (..., K + 1, N), as samples or as bins, and `snr` is (...) dB.

    Returns the desired sound, and the noise with each channel's `hiss` added. At the error microphone the two are
    `snr` dB apart before that, and the louder has unit energy.
    """
    desired_energy, noise_energy = energy(desired) + 1e-20, energy(noise) + 1e-20
    to_desired, to_noise = (gain[..., None] for gain in balance(desired_energy[..., -1], noise_energy[..., -1], snr))
    to_hiss = sensor_gains(to_desired**2 * desired_energy + to_noise**2 * noise_energy, energy(hiss), sensor_snr)
    return desired * to_desired[..., None], noise * to_noise[..., None] + hiss * to_hiss[..., None]


def _transforms(array: Tensor) -> Tensor:
    return fft if is_numpy_array(array) else array_namespace(array).fft  # SciPy's is the quicker on batches
