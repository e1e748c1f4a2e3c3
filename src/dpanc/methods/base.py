"""The interface of every method: an estimator takes blocks, and gives a bank when asked."""

import math
from abc import ABC, abstractmethod
from collections import deque
from dataclasses import dataclass

import numpy as np

from dpanc.bank import FilterBank
from dpanc.device import Device
from dpanc.directions import Keep
from dpanc.dsp.arrays import Array
from dpanc.errors import InputError


class Estimator(ABC):
    """Gathers evidence about a scene. Callers check the blocks: finite, and at the device's rate."""

    @property
    @abstractmethod
    def samples_needed(self) -> int:
        """How many samples must be fed before the first bank."""

    @abstractmethod
    def feed(self, references: Array, error: Array | None = None) -> None:
        """Take (K, n) references, and the error microphone (n,) as it would be with control off."""

    @abstractmethod
    def bank(self, keep: Keep, weight: float, working: Array) -> FilterBank:
        """The bank for what has been fed. Channels that are False in `working` (K,) get no taps."""

    def adopt_secondary_path(self, path: Array) -> bool:
        """Design later banks for this path (G,), or these fits (S, G). False if the method cannot."""
        return False


class Method(ABC):
    """A way to design banks, with its options."""

    name: str = "custom"
    needs_error_microphone: bool = False
    keeps_several_directions: bool = False
    tracks: bool = False  # whether it can drive a Controller

    @abstractmethod
    def estimator(self, device: Device, *, tracking: bool = False) -> Estimator:
        """A fresh estimator. One that is `tracking` forgets old sound, and its memory is constant."""

    def check(self, keep: Keep, weight: float) -> None:
        """Refuse a request that this method cannot serve, before any sound is read."""
        if not (math.isfinite(weight) and weight >= 0):
            raise InputError(f"the weight λ must be zero or more, not {weight}")
        if not self.keeps_several_directions and (len(keep) != 1 or keep[0].width):
            raise InputError(f"method {self.name!r} keeps one angle only: use the solver for several or a sector")


@dataclass(frozen=True, eq=False)
class Observation:
    """All that a device knows: (K, N) `references` and the `error` microphone (N,), at the device's rate."""

    references: Array
    error: Array | None
    device: Device
    keep: Keep
    weight: float
    working: Array  # (K,), False for a dead channel, whose samples are zeros here


class WholeObservationMethod(Method):
    """A method that sees the observation at once. Subclasses write `design` alone."""

    tracking_seconds: float = 0.5

    @abstractmethod
    def design(self, observation: Observation) -> FilterBank:
        """The bank for this observation."""

    def estimator(self, device: Device, *, tracking: bool = False) -> Estimator:
        return _Recorder(self, device, round(self.tracking_seconds * device.sample_rate) if tracking else None)


class _Recorder(Estimator):
    """Keeps the blocks, or the last `memory` samples of them."""

    def __init__(self, method: WholeObservationMethod, device: Device, memory: int | None) -> None:
        self._method, self._device, self._memory = method, device, memory
        self._blocks: deque[Array] = deque()
        self._held = 0

    @property
    def samples_needed(self) -> int:
        return 3 * self._device.filter_length

    def feed(self, references: Array, error: Array | None = None) -> None:
        use_error = error is not None and not self._memory
        self._blocks.append(np.vstack([references, error]) if error is not None and use_error else references.copy())
        self._held += references.shape[1]
        while self._memory and self._held - self._blocks[0].shape[1] >= self._memory:
            self._held -= self._blocks.popleft().shape[1]

    def bank(self, keep: Keep, weight: float, working: Array) -> FilterBank:
        sound = np.concatenate(self._blocks, axis=1)[:, -(self._memory or self._held) :]
        channels = self._device.channels
        references, error = sound[:channels], sound[channels] if len(sound) > channels else None
        references[~working] = 0
        return self._method.design(Observation(references, error, self._device, keep, weight, working))
