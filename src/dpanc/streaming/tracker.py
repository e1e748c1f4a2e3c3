"""The host's half of a system: screens a stream of references, and estimates a bank from it again and again."""

import logging

import numpy as np
from numpy.typing import ArrayLike

from dpanc.analysis.health import working_channels
from dpanc.bank import FilterBank
from dpanc.device import Device
from dpanc.directions import Directions, Keep, as_sectors
from dpanc.dsp.arrays import Array
from dpanc.errors import InputError
from dpanc.methods.design import DEFAULT_WEIGHT
from dpanc.methods.registry import MethodLike, resolve_method
from dpanc.streaming.feedback import without_howl
from dpanc.streaming.kernel import LARGEST_SAMPLE, LIFELESS, screen_block
from dpanc.streaming.runtime import checked_block, fault_samples

DEFAULT_INTERVAL = 0.064
INTERVALS = (0.008, 10.0)
PROBATION_SECONDS = 0.6  # longer than any estimator's memory
GLITCH_RATIO = 30.0
_FORGET_RATIO = 1e3  # what was 60 dB louder, such as a garbled block, would rule the estimates for seconds

logger = logging.getLogger("dpanc")


class Tracker:
    """Follows a scene, one hop of `interval` seconds at a time.

    A hop in which a microphone fails is left out. A microphone that is still failing at the end of the hop, or fails
    twice within 0.6 s, gets no taps until it has been sound for that long.

    Attributes:
        hop: samples between estimates.
        samples_needed: for the first bank.
        working: (K,) False for a microphone that is left out.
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
        self.working = np.ones(device.channels, bool)
        self.faults = 0
        self._estimator = self.method.estimator(device, tracking=True)
        self.samples_needed = max(self._estimator.samples_needed, 1)
        self._path: Array | None = None
        self._loudest = 0.0
        self._fault_samples = float(fault_samples(device.sample_rate))
        self._probation = max(round(PROBATION_SECONDS * device.sample_rate), 2 * self.hop)
        self._sound_for = np.full(device.channels, self._probation)
        self._watch = np.zeros((device.channels, 3))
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
    def ready(self) -> bool:
        """Whether there is enough sound for a bank, and anything has changed since the last one."""
        return self._stale and bool(self.working.any()) and self._fed >= self.samples_needed

    @property
    def notes(self) -> tuple[str, ...]:
        """One line for each microphone that is left out."""
        return tuple(map(self._failure, np.flatnonzero(~self.working)))

    def require_keepable(self, directions: Directions) -> Keep:
        """Refuse now, and not in mid-stream, directions that the method or the device cannot serve."""
        sectors = as_sectors(directions)
        self.method.check(sectors, self.weight)
        for sector in sectors:
            self.device.responses(sector.azimuths(5), np.array(self.device.band))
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
        lowest, highest = np.full(len(references), np.inf), np.full(len(references), -np.inf)
        screen_block(references, self._watch, self._fault_samples, lowest, highest)
        swing = np.where(highest < np.inf, highest - lowest, 0)
        faulty = (swing < 1 / LARGEST_SAMPLE) | ~working_channels(swing)
        if np.count_nonzero(swing) > 2:
            faulty |= swing > GLITCH_RATIO * np.sort(swing)[-2]
        if not faulty.all():  # a dropout or digital silence says nothing about any one microphone
            self._judge(faulty, references.shape[1])
        if (faulty & self.working).any() or not self.working.any():
            self.faults += 1
            return
        references[faulty] = 0
        level = float(swing[~faulty].max())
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
        """Have later banks designed for these (G,) taps in place of the device's. False if the method cannot."""
        self._path = path
        return self._estimator.adopt_secondary_path(path)

    def _forget(self) -> None:
        self._estimator = self.method.estimator(self.device, tracking=True)
        self._fed, self._loudest = 0, 0.0
        if self._path is not None:
            self._estimator.adopt_secondary_path(self._path)

    def _judge(self, faulty: Array, samples: int) -> None:
        failed = faulty & ((self._sound_for < self._probation) | (self._watch[:, LIFELESS] == self._fault_samples))
        self._sound_for = np.where(faulty, 0, self._sound_for + samples)
        working = (self.working & ~failed) | (self._sound_for >= self._probation)
        if (working != self.working).any():
            for channel in np.flatnonzero(self.working & ~working):
                logger.warning(self._failure(channel))
            self.working = working

    def _failure(self, channel: int) -> str:
        return f"{self.device.channel_names[channel]} is dead or faulty and is left out: check its microphone"
