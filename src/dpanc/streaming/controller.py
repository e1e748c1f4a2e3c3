"""The streaming controller: estimation and filtering together."""

import logging
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from dpanc.bank import FilterBank
from dpanc.device import Device
from dpanc.directions import Directions, Keep
from dpanc.dsp.arrays import Array
from dpanc.errors import InputError
from dpanc.methods.design import DEFAULT_WEIGHT
from dpanc.methods.registry import MethodLike
from dpanc.metrics import Scores, predict
from dpanc.streaming.correction import PathCorrection
from dpanc.streaming.ear import EarAnalyser
from dpanc.streaming.guard import Guard
from dpanc.streaming.runtime import Runtime, checked_block, real_samples
from dpanc.streaming.tracker import DEFAULT_INTERVAL, Tracker

MUTED_NOTE = "control made the ear louder and is muted: check the loudspeaker's polarity, and measure its paths again"
LIMITED_NOTE = "the drive reached its limit, which costs noise reduction: lower the input gain, or raise the limit"
_LIMITED_NOTE_SECONDS = 0.25
_DRIVE, _ERROR = -2, -1

logger = logging.getLogger("dpanc")


class Controller:
    """Cancels noise in a stream, and leaves the sound from `keep` as it arrives.

    It uses past samples only and adds no delay. Without `observe`, its output does not depend on how the input is
    cut into blocks.

    Args:
        keep: an angle in degrees, a sector, or a list of them.
        method: the solver, the network, or any `Method` that tracks.
        weight: λ of (16).
        interval: seconds between estimates.
        limit: the largest drive, where 1 is full scale.

    Attributes:
        bank: the latest estimate, or None before the first.
        taps: (K, L) that are playing: the bank's, after the secondary-path correction and any muting.
    """

    def __init__(
        self,
        device: Device,
        keep: Directions,
        method: MethodLike = "solver",
        weight: float = DEFAULT_WEIGHT,
        *,
        interval: float = DEFAULT_INTERVAL,
        limit: float = 1.0,
    ) -> None:
        self.tracker = Tracker(device, keep, method, weight, interval)
        self.runtime = Runtime(device, limit=limit)
        self.device = device
        self.bank: FilterBank | None = None
        self.taps = np.zeros((device.channels, device.filter_length))
        self._analyser = EarAnalyser(device)
        self._guard = Guard(self._analyser)
        self._correction = PathCorrection(device, self._analyser, self.tracker.adopt_secondary_path)
        # Recent references, drive and error microphone. The counts below are samples since the start.
        self._memory = max(2 * self.tracker.hop, 8 * self._analyser.samples) + self._correction.longest_path
        self._tape = np.zeros((device.channels + 2, 3 * self._memory))
        self._origin = -self._memory  # at the tape's first column
        self._played = self._estimated = self._judged = self._observed = self._limited_until = 0
        hop, needed = self.tracker.hop, self.tracker.samples_needed
        self._due = max(needed % hop or hop, hop // 4)  # so that the first bank comes as soon as it can
        self._believed_from = 0  # the error microphone has been sound, with no gap, from here to `_observed`

    @property
    def keep(self) -> Keep:
        """The directions that are kept. Set it to change them from the next estimate on."""
        return self.tracker.keep

    @keep.setter
    def keep(self, directions: Directions) -> None:
        self.tracker.keep = directions

    @property
    def muted(self) -> bool:
        """Whether `observe` has found that control makes things louder."""
        return self._guard.muted

    @property
    def secondary_path(self) -> Array:
        """The secondary path as `observe` has found it to be."""
        return np.array(self._correction.path)

    @property
    def expected(self) -> Scores | None:
        """The metrics predicted for the taps that are playing, if the method estimates the scene."""
        if self.bank is None or self.bank.scene is None:
            return None
        found = replace(self.device, secondary_paths=self._correction.path[None])
        return predict(self.taps, found, self.bank.scene).scores()

    @property
    def samples_to_next_bank(self) -> int:
        """Without `observe`, a block of up to this many samples is played by one bank."""
        return self._due - self._played if self._due > self._played else self.tracker.hop

    @property
    def notes(self) -> tuple[str, ...]:
        """What the user should know now, such as a dead microphone or noise from the kept direction."""
        own = (MUTED_NOTE,) * self.muted + (LIMITED_NOTE,) * (self._played < self._limited_until)
        return (*self.tracker.notes, *(self.bank.notes if self.bank else ()), *own)

    def process(self, block: ArrayLike) -> Array:
        """The next (K, n) references, for any n, give the next (n,) samples of the drive."""
        references = checked_block(block, self.device.channels)
        samples, hop = references.shape[1], self.tracker.hop
        if samples <= hop and 0 < self._observed == self._played:
            # Estimate between blocks, where the error microphone is known up to the last sample.
            if self._played + samples // 2 >= self._due and self._played > self._estimated:
                self._estimate()
            return self._play(references).copy()
        drive, done = np.empty(samples), 0
        while done < samples:
            if self._played >= self._due:
                self._estimate()
            stop = min(samples, done + self._due - self._played)
            drive[done:stop], done = self._play(references[:, done:stop]), stop
        return drive

    def observe(self, error_block: ArrayLike) -> None:
        """Take (n,) samples that the error microphone heard, with control on, during the last n of the drive."""
        heard = real_samples(error_block)
        if heard.ndim != 1:
            raise InputError(f"the error microphone's block must be (n,), not {heard.shape}: pass that one channel")
        begin = self._played - len(heard)
        if begin < self._observed:
            raise InputError(
                f"{len(heard)} error samples were given, but {self._played - self._observed} are new: "
                "call process first, then observe with what was heard during that block"
            )
        if len(heard) > self._memory:
            heard, begin = heard[-self._memory :], self._played - self._memory
        if begin > self._observed:
            self._judged = self._believed_from = begin
        self._tape[_ERROR, begin - self._origin : self._played - self._origin] = heard
        self._observed = self._played
        if self._observed - self._judged >= self._analyser.samples:
            self._supervise()

    def _play(self, references: Array) -> Array:
        start = self._played - self._origin
        if start + references.shape[1] > self._tape.shape[1]:
            self._tape[:, : self._memory] = self._tape[:, start - self._memory : start]
            self._origin, start = self._played - self._memory, self._memory
        stop = start + references.shape[1]
        self._tape[:_DRIVE, start:stop] = references
        limited = self.runtime.limited_samples
        self.runtime.run(self._tape, start, stop)
        self._played += references.shape[1]
        if self.runtime.limited_samples > limited:
            self._limited_until = self._played + round(_LIMITED_NOTE_SECONDS * self.device.sample_rate)
        return self._tape[_DRIVE, start:stop]

    def _drive_through(self, path: Array, start: int, stop: int) -> Array:
        return np.convolve(self._tape[_DRIVE, start + 1 - len(path) : stop], path, "valid")

    def _estimate(self) -> None:
        start, stop = self._estimated - self._origin, self._played - self._origin
        error = None
        complete = self._observed == self._played and self._believed_from <= self._estimated
        if complete and self._analyser.plausible(self._tape[:, start:stop], self.tracker.working):
            error = self._tape[_ERROR, start:stop] - self._drive_through(self._correction.path, start, stop)
        self.tracker.feed_hop(self._tape[:_DRIVE, start:stop], error)
        self._estimated, self._due = self._played, self._played + self.tracker.hop
        if self.tracker.ready:
            self._correction.refit()
            self.bank = self.tracker.estimate()
            self._load()

    def _supervise(self) -> None:
        guard, length = self._guard, self._analyser.samples
        gain, was_muted = guard.gain, guard.muted
        self._judged = max(self._judged, self._observed - self._memory + self._correction.longest_path)
        while self._observed - self._judged >= length and guard.gain == gain:
            start = self._judged - self._origin
            self._judged += length
            played = self._drive_through(self.device.secondary_path, start, start + length)
            frame = self._analyser.frame(self._tape[:, start : start + length], played, self.tracker.working)
            if frame is None:  # what was wrong with it may ring on in the filters
                self._believed_from = self._judged = self._judged + self.device.filter_length
            elif guard.judge(frame):
                self._correction.learn(frame)
            elif not was_muted:
                self._believed_from = self._judged
        if guard.gain == gain:
            return
        self._judged = self._observed  # what is left was played at the old gain
        if guard.muted and not was_muted:
            logger.warning(MUTED_NOTE)
            self._correction.restart(1.0)
        elif not guard.muted:
            self._correction.restart(guard.effect if guard.effect > 1.5 else 1.0)
        self._load()

    def _load(self) -> None:
        if self.bank is None:
            return
        self.taps = self._guard.gain * self._correction.corrected(self.bank.taps)
        self.runtime.allow_gain(max(self._correction.gain, 1.0))
        self.runtime.load(self.taps)
