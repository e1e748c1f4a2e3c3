"""What the network sees. Training and inference share it, so it runs on torch tensors and on NumPy arrays."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from dpanc.device import Device
from dpanc.dsp.arrays import Array, Tensor
from dpanc.dsp.spectra import in_band

WINDOW = 256
HOP = 64
BINS = WINDOW // 2 + 1
OBSERVATION_SECONDS = 0.5

_PAPER_RATE = 8000
_RATE_PER_BAND_EDGE = _PAPER_RATE / 2500
_RAMP_SECONDS = 0.008
_HANN = np.hanning(WINDOW + 1)[:-1].astype(np.float32)


def analysis_rate(device: Device) -> int:
    """The STFT's rate in hertz. A fast device is decimated, so that its band fills the picture as ring6's does."""
    return min(device.sample_rate, max(_PAPER_RATE, math.ceil(_RATE_PER_BAND_EDGE * device.band[1])))


def band_spectrum(sound: Array, sample_rate: float, band: tuple[float, float]) -> Array:
    """The DFT of (..., N) `sound` up to the top of the band, zero below it, in single precision.

    The ends are ramped first: a cut through strong rumble would click across the band.
    """
    from scipy import fft

    ramp, inside = _ramp_and_band(sound.shape[-1], sample_rate, band)
    spectrum = fft.rfft(np.multiply(sound, ramp, dtype=np.float32))[..., : inside.stop]
    spectrum[..., : inside.start] = 0
    return np.asarray(spectrum)


@lru_cache(maxsize=8)
def _ramp_and_band(length: int, sample_rate: float, band: tuple[float, float]) -> tuple[Array, slice]:
    from_end = np.minimum(np.arange(length), np.arange(length)[::-1]) + 0.5
    ramp = np.sin(np.pi / 2 * np.minimum(from_end / (_RAMP_SECONDS * sample_rate), 1)) ** 2
    inside = np.flatnonzero(in_band(np.arange(length // 2 + 1) * sample_rate / length, band))
    return ramp.astype(np.float32), slice(inside[0], inside[-1] + 1) if len(inside) else slice(0, 1)


def spectrogram(spectrum: Tensor, length: int, *, xp: Any, fft: Any) -> Tensor:
    """The centred Hann STFT of a `band_spectrum` (..., K, bins), scaled to unit RMS: (..., K, T, 129) complex.

    `length` is the observation's samples at the analysis rate, and T = 1 + length // 64.
    `xp` is the array namespace, and `fft` its module of transforms.
    """
    sound = fft.irfft(spectrum, length)
    samples = xp.reshape(sound, (*sound.shape[:-2], 1, 1, 1, -1))
    gain = (xp.vecdot(samples, samples) / samples.shape[-1] + 1e-30) ** -0.5
    padded = xp.zeros((*sound.shape[:-1], length + WINDOW), dtype=sound.dtype, device=sound.device)
    padded[..., WINDOW // 2 : -WINDOW // 2] = sound
    return fft.rfft(_frames(padded) * (gain * xp.asarray(_HANN, device=sound.device)))


def _frames(sound: Tensor) -> Tensor:
    """A view (..., T, 256) of (..., N). The array standard has no such function."""
    if not isinstance(sound, np.ndarray):
        return sound.unfold(-1, WINDOW, HOP)
    shape = (*sound.shape[:-1], 1 + (sound.shape[-1] - WINDOW) // HOP, WINDOW)
    return np.ndarray(shape, sound.dtype, sound, strides=(*sound.strides[:-1], HOP * sound.itemsize, sound.itemsize))


def direction_code(azimuths: Array | float) -> Array:
    """[cos θ, sin θ]: (...) degrees give (..., 2) in single precision."""
    return np.exp(1j * np.deg2rad(azimuths))[..., None].astype(np.complex64).view(np.float32)


def keep_freed_memory() -> None:
    """glibc maps each large block afresh, and pays for its page faults, until it has once freed a larger one."""
    np.empty(31 << 20, np.uint8)
