"""What the network sees. Training and inference share it."""

import math
from functools import lru_cache

import numpy as np
from scipy import fft

from dpanc.device import Device
from dpanc.dsp.arrays import Array
from dpanc.dsp.spectra import hann, in_band, tapered_ends

WINDOW = 256
HOP = 64
BINS = WINDOW // 2 + 1
HANN = hann(WINDOW).astype(np.float32)
OBSERVATION_SECONDS = 0.5

_PAPER_RATE = 8000
_RATE_PER_BAND_EDGE = _PAPER_RATE / 2500
_RAMP_SECONDS = 0.008


def analysis_rate(device: Device) -> int:
    """The STFT's rate in hertz. A fast device is decimated, so that its band fills the picture as ring6's does."""
    return min(device.sample_rate, max(_PAPER_RATE, math.ceil(_RATE_PER_BAND_EDGE * device.band[1])))


def band_spectrum(sound: Array, sample_rate: float, band: tuple[float, float]) -> Array:
    """The DFT of (..., N) `sound` up to the top of the band, zero below it, in single precision.

    The ends are ramped first: a cut through strong rumble would click across the band.
    """
    ramp, inside = _ramp_and_band(sound.shape[-1], sample_rate, band)
    spectrum = fft.rfft(np.multiply(sound, ramp, dtype=np.float32))[..., : inside.stop]
    spectrum[..., : inside.start] = 0
    return np.asarray(spectrum)


@lru_cache(maxsize=8)
def _ramp_and_band(length: int, sample_rate: float, band: tuple[float, float]) -> tuple[Array, slice]:
    ramp = tapered_ends(length, _RAMP_SECONDS * sample_rate)
    inside = np.flatnonzero(in_band(np.arange(length // 2 + 1) * sample_rate / length, band))
    return ramp.astype(np.float32), slice(inside[0], inside[-1] + 1) if len(inside) else slice(0, 1)


def direction_code(azimuths: Array | float) -> Array:
    """[cos θ, sin θ]: (...) degrees give (..., 2) in single precision."""
    return np.exp(1j * np.deg2rad(azimuths))[..., None].astype(np.complex64).view(np.float32)


def keep_freed_memory() -> None:
    """glibc maps each large block afresh, and pays for its page faults, until it has once freed a larger one."""
    np.empty(31 << 20, np.uint8)
