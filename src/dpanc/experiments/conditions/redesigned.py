"""Lets a method that cannot follow a stream drive a `Controller` all the same."""

from dataclasses import dataclass

import numpy as np

from dpanc.bank import FilterBank
from dpanc.device import Device
from dpanc.directions import Keep
from dpanc.dsp.arrays import Array
from dpanc.methods.base import Estimator, Method

SECONDS = 0.5


@dataclass(frozen=True)
class Redesigned(Method):
    """Designs afresh from each hop in which the error microphone was heard. Use it with an interval of `SECONDS`."""

    method: Method
    tracks = True

    def estimator(self, device: Device, *, tracking: bool = False) -> Estimator:
        return _LastHop(self.method, device)


class _LastHop(Estimator):
    def __init__(self, method: Method, device: Device) -> None:
        self._method, self._device = method, device
        self._latest: Estimator | None = None

    @property
    def samples_needed(self) -> int:
        return round(SECONDS * self._device.sample_rate)

    def feed(self, references: Array, error: Array | None = None) -> None:
        if error is not None:
            self._latest = self._method.estimator(self._device)
            self._latest.feed(references, error)

    def bank(self, keep: Keep, weight: float, working: Array) -> FilterBank:
        if self._latest is None:
            return FilterBank(np.zeros((self._device.channels, 1)), self._device, keep)
        return self._latest.bank(keep, weight, working)
