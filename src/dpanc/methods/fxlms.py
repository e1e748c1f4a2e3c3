"""Multichannel filtered-x LMS: normalised, leaky, and adapted at every sample."""

from dataclasses import dataclass

import numpy as np

from dpanc.bank import FilterBank
from dpanc.device import Device
from dpanc.directions import Keep
from dpanc.dsp.arrays import Array
from dpanc.dsp.compiled import compiled
from dpanc.errors import InputError
from dpanc.methods.base import Estimator, Method

_POWER_FLOOR = 0.1  # δ, as a share of the recent mean of ‖x̃‖², so that a pause does not blow the step up
_POWER_SECONDS = 0.5


@dataclass(frozen=True, kw_only=True)
class Fxlms(Method):
    """w ← (1 − leak) w − step · e x̃ / (‖x̃‖² + δ) at each sample, from zero; the bank is the last w.

    The error is that of the present taps, e = d + wᵀx̃. This is the modified form of FxLMS, in which the secondary
    path's delay does not limit the step. It ignores the kept direction and λ.
    """

    step: float = 0.3
    leak: float = 1e-6
    name = "fxlms"
    needs_error_microphone = True
    keeps_several_directions = True
    tracks = True

    def __post_init__(self) -> None:
        if not (0 < self.step < 2 and 0 <= self.leak < 1):
            raise InputError(f"FxLMS needs a step between 0 and 2 and a leak from 0 to under 1, not {self}")

    def estimator(self, device: Device, *, tracking: bool = False) -> Estimator:
        return _Adapter(self, device)


class _Adapter(Estimator):
    """Time runs down the rows and the channels lie side by side, so that each x̃ is one stretch of memory."""

    def __init__(self, method: Fxlms, device: Device) -> None:
        self._method, self._device = method, device
        self._path = np.trim_zeros(device.secondary_path, "b")[::-1].astype(np.float32)
        self._reversed_taps = np.zeros(device.filter_length * device.channels, np.float32)
        self._references = np.zeros((len(self._path) - 1) * device.channels, np.float32)
        self._filtered = np.zeros((device.filter_length - 1) * device.channels, np.float32)
        self._mean_power = 0.0
        self._fed = 0

    @property
    def samples_needed(self) -> int:
        return 2 * self._device.filter_length

    def feed(self, references: Array, error: Array | None = None) -> None:
        fresh = references.size
        sound = np.concatenate([self._references, references.T.ravel()], dtype=np.float32)
        filtered = np.concatenate([self._filtered, np.zeros(fresh, np.float32)])
        _filter(sound, self._path, len(references), filtered[len(self._filtered) :])
        if error is not None:
            # Until the delay line is full, the error holds sound that no tap has seen.
            waiting = max(self._device.filter_length - 1 - self._fed, 0)
            self._mean_power = _adapt(
                self._reversed_taps,
                filtered[waiting * len(references) :],
                error[waiting:].astype(np.float32),
                len(references),
                float(self._method.step),
                float(self._method.leak),
                self._mean_power,
                1 / (_POWER_SECONDS * self._device.sample_rate),
            )
        self._references, self._filtered = sound[fresh:], filtered[fresh:]
        self._fed += references.shape[1]

    def bank(self, keep: Keep, weight: float, working: Array) -> FilterBank:
        taps = self._reversed_taps.reshape(-1, self._device.channels)[::-1].T
        return FilterBank(taps * working[:, None], self._device, keep, self._method.name)


@compiled
def _filter(sound: Array, reversed_path: Array, channels: int, filtered: Array) -> None:
    for tap in range(len(reversed_path)):
        delayed = sound[tap * channels :]
        for index in range(len(filtered)):
            filtered[index] += reversed_path[tap] * delayed[index]


@compiled
def _adapt(
    taps: Array, filtered: Array, ear: Array, channels: int, step: float, leak: float, mean_power: float, rate: float
) -> float:
    """Adapt `taps` in place, and return the running mean of ‖x̃‖²."""
    for sample in range(len(ear)):
        window = filtered[sample * channels :]
        added, power = np.float32(0), np.float32(0)
        for index in range(len(taps)):
            added += taps[index] * window[index]
            power += window[index] * window[index]
        mean_power += rate * (float(power) - mean_power)
        if power > 1e-30:
            gain = np.float32(step * (ear[sample] + added) / (power + _POWER_FLOOR * mean_power))
            kept = np.float32(1 - leak)
            for index in range(len(taps)):
                taps[index] = kept * taps[index] - gain * window[index]
    return mean_power
