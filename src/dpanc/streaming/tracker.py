"""The host's half of a system: screens a stream of references, and estimates a bank from it again and again."""

import numpy as np
from numpy.typing import ArrayLike

from dpanc.bank import FilterBank
from dpanc.device import Device
from dpanc.directions import Directions, Keep, as_sectors
from dpanc.dsp.arrays import Array
from dpanc.errors import InputError
from dpanc.methods.design import DEFAULT_WEIGHT
from dpanc.methods.registry import MethodLike, resolve_method
from dpanc.streaming.feedback import without_howl
from dpanc.streaming.microphones import Microphones
from dpanc.streaming.runtime import checked_block

DEFAULT_INTERVAL = 0.064
INTERVALS = (0.008, 10.0)
_FORGET_RATIO = 1e3  # what was 60 dB louder, such as a garbled block, would rule the estimates for seconds


class Tracker:
    """Follows a scene, one hop of `interval` seconds at a time. A hop in which a working microphone fails is left out.

    Attributes:
        hop: samples between estimates.
        samples_needed: for the first bank.
        faults: how many hops were left out.
    """

    def __init__(
        self,
        device: Device,
        keep: Directions,
        method: MethodLike = "solver",
        weight: float = DEFAULT_WEIGHT,
        interval: float = DEFAULT_INTERVAL,
    ) -> None:
        if not isinstance(device, Device):
            raise InputError(f"{device!r} is not a Device: make one with Device.load")
        if not INTERVALS[0] <= interval <= INTERVALS[1]:
            raise InputError(f"the interval must be {INTERVALS[0]:g} to {INTERVALS[1]:g} seconds, not {interval}")
        self.device, self.method, self.weight = device, resolve_method(method), weight
        if not self.method.tracks:
            raise InputError(f"method {self.method.name!r} cannot follow a stream: use the solver or the network")
        self.keep = keep
        self.hop = round(interval * device.sample_rate)
        self._microphones = Microphones(device, self.hop)
        self.faults = 0
        self._estimator = self.method.estimator(device, tracking=True)
        self.samples_needed = max(self._estimator.samples_needed, 1)
        self._path: Array | None = None
        self._loudest = 0.0
        self._waiting: list[Array] = []
        self._waiting_samples = self._fed = 0

    @property
    def keep(self) -> Keep:
        """The directions that are kept. Set it to change them from the next estimate on."""
        return self._keep

    @keep.setter
    def keep(self, directions: Directions) -> None:
        self._keep, self._stale = self.require_keepable(directions), True

    @property
    def working(self) -> Array:
        """(K,) False for a microphone that is left out."""
        return self._microphones.working

    @property
    def ready(self) -> bool:
        """Whether there is enough sound for a bank, and anything has changed since the last one."""
        return self._stale and bool(self.working.any()) and self._fed >= self.samples_needed

    @property
    def notes(self) -> tuple[str, ...]:
        """One line for each microphone that is left out."""
        return self._microphones.notes

    def require_keepable(self, directions: Directions) -> Keep:
        """Refuse now, and not in mid-stream, directions that the method or the device cannot serve."""
        sectors = as_sectors(directions)
        self.method.check(sectors, self.weight)
        for sector in sectors:
            self.device.field.require_served(sector.azimuths(5))
        return sectors

    def feed(self, block: ArrayLike) -> None:
        """Take (K, n) references at the device's rate, for any n."""
        self._waiting.append(checked_block(block, self.device.channels).astype(np.float64))
        self._waiting_samples += self._waiting[-1].shape[1]
        if self._waiting_samples >= self.hop:
            sound = np.concatenate(self._waiting, axis=1)
            *hops, rest = np.split(sound, range(self.hop, sound.shape[1] + 1, self.hop), axis=1)
            self._waiting, self._waiting_samples = [rest.copy()], rest.shape[1]
            for references in hops:
                self.feed_hop(references)

    def feed_hop(self, references: Array, error: Array | None = None) -> None:
        """Screen and take about one hop of (K, n) references at once. `error` is (n,), as with control off."""
        references = np.array(references, np.float64, order="C")
        swing = self._microphones.screen(references)
        if not (self.working.any() and swing[self.working].all()):
            self.faults += 1
            return
        references[~self.working] = 0
        level = float(swing[self.working].max())
        if level * _FORGET_RATIO < self._loudest:
            self._forget()
        self._loudest = max(level, self._loudest / 2)
        self._estimator.feed(references, error)
        self._fed += references.shape[1]
        self._stale = True

    def estimate(self) -> FilterBank | None:
        """A new bank, or None unless `ready`."""
        if not self.ready:
            return None
        self._stale = False
        return without_howl(self._estimator.bank(self._keep, float(self.weight), self.working))

    def adopt_secondary_path(self, path: Array) -> bool:
        """Have later banks designed for (G,) or (S, G) taps in place of the device's. False if the method cannot."""
        self._path = path
        return self._estimator.adopt_secondary_path(path)

    def _forget(self) -> None:
        self._estimator = self.method.estimator(self.device, tracking=True)
        self._fed, self._loudest = 0, 0.0
        if self._path is not None:
            self._estimator.adopt_secondary_path(self._path)
