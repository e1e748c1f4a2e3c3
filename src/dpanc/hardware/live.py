"""The host's half of a real system: from a sound card to a stream of banks. It plays no anti-noise itself."""

import logging
import math
import queue
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import soundfile
from threadpoolctl import threadpool_limits

from dpanc.bank import FilterBank
from dpanc.dsp.arrays import Array
from dpanc.dsp.resample import resample_blocks
from dpanc.dsp.spectra import decibels
from dpanc.errors import DpancError, FileError, InputError
from dpanc.formats.audio import audio_writer
from dpanc.formats.files import PathLike
from dpanc.hardware.frames import Frame
from dpanc.hardware.publish import Publisher
from dpanc.hardware.soundcard import Capture, choose_rate, find_audio_device
from dpanc.streaming.tracker import Tracker

ESTIMATION_SHARE = 0.12
RESAMPLING = "LQ"  # steeper filters let the sound out in bursts of up to 150 ms, too late for a moving source
_LONGEST_PAUSE = 1.0
_WARM_UP_SECONDS = 1.0
_ENDLESS = 1 << 50

logger = logging.getLogger("dpanc")


@dataclass(frozen=True)
class Tally:
    """A session so far: `banks` estimated, frames `sent`, and the share of one core that the process used."""

    seconds: float
    banks: int
    sent: int
    dropouts: int
    cpu_share: float


class Live:
    """Feeds a `Tracker` from a sound card, on the thread that calls `run` and never in the audio callback.

    When estimation falls behind, all of the sound is still heard, and estimates are skipped.

    Args:
        inputs: the card's channels for the references, in the device's order; any further ones are only saved.
        sample_rate: of the card. By default the device's, or else the card's own.
        save: an audio file. However the session ends, it holds what was captured, whole.
        duration: seconds after which to stop.
        paced: skip as many estimates as keeps them to `ESTIMATION_SHARE` of a core, but make one a second.

    Attributes:
        bank: the latest estimate, or None.
        requests: text to keep from now on, such as "30" or "350..10 90". Any thread may add to it.
    """

    def __init__(
        self,
        tracker: Tracker,
        *,
        inputs: Sequence[int] | None = None,
        audio_device: str | int | None = None,
        sample_rate: int | None = None,
        save: PathLike | None = None,
        duration: float | None = None,
        paced: bool = True,
    ) -> None:
        if not (duration is None or duration > 0):
            raise InputError(f"the duration must be a number of seconds above zero, not {duration}")
        if tracker.method.needs_error_microphone:
            raise InputError(
                f"method {tracker.method.name!r} needs the error microphone: use the solver or the network"
            )
        device = tracker.device
        inputs = range(device.channels) if inputs is None else inputs
        if len(inputs) < device.channels:
            raise InputError(f"device {device.name!r} has {device.channels} references: name an input for each")
        card = find_audio_device(audio_device, inputs=inputs)
        rates = [device.sample_rate, card.sample_rate] if sample_rate is None else [sample_rate]
        rate = choose_rate(card, rates, max(inputs) + 1)
        if rate < 2 * device.band[1]:
            raise InputError(f"{rate} Hz is too low for the device's band: capture at {device.sample_rate} Hz or more")
        self.tracker, self.capture = tracker, Capture(card, inputs, rate)
        self.bank: FilterBank | None = None
        self.requests: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._save, self._wanted = save, math.ceil(min((duration or math.inf) * rate, _ENDLESS))
        self._stopping, self._paced = False, paced
        self._publisher: Publisher | None = None
        self._captured = self._banks = 0
        self._peaks = np.zeros(len(inputs))
        self._cpu_seconds = 0.0
        if device.feedback_paths is not None:
            logger.info(
                "this device has feedback: the inputs must carry the references as the DSP has neutralised them"
            )
        self._warm_up()

    @property
    def tally(self) -> Tally:
        seconds, sent = self._captured / self.capture.sample_rate, self._publisher.sent if self._publisher else 0
        return Tally(seconds, self._banks, sent, self.capture.dropouts, self._cpu_seconds / (seconds or 1))

    def take_peaks(self) -> Array:
        """Each input's peak in dBFS since the last call."""
        peaks, self._peaks = self._peaks, np.zeros_like(self._peaks)
        return decibels(peaks**2)

    def stop(self) -> None:
        """End `run` after the present block. Any thread or signal handler may call this."""
        self._stopping = True

    def run(self, publisher: Publisher | None = None, *, watch: Callable[[], None] = lambda: None) -> None:
        """Capture until the duration is over, `stop` is called, or the publisher's reader has gone.

        `watch` is called after each block.
        """
        capture, save, self._publisher = self.capture, self._save, publisher
        with ExitStack() as saving:
            write = None
            if save is not None:
                writer = audio_writer(save, capture.sample_rate, channels=len(capture.inputs), samples=self._wanted)
                write = saving.enter_context(writer)
            try:
                with threadpool_limits(1), capture.running() as blocks:
                    self._follow(self._references(blocks, write), watch)
            except BaseException as failure:
                if self._captured:
                    saving.close()  # before the failure can make the writer discard its file
                if isinstance(failure, soundfile.LibsndfileError):
                    raise FileError(f"cannot write more of {save}: check the free space") from failure
                raise

    def _references(self, blocks: Iterator[Array], write: Callable[[Array], None] | None) -> Iterator[Array]:
        for block in blocks:
            block = block[:, : self._wanted - self._captured]
            finite = np.nan_to_num(block, posinf=0, neginf=0)
            if write:
                write(finite)
            self._captured += block.shape[1]
            self._peaks = np.maximum(self._peaks, np.abs(finite).max(axis=1))
            yield block[: self.tracker.device.channels]
            if self._stopping or self._captured == self._wanted or (self._publisher and self._publisher.closed):
                return

    def _follow(self, references: Iterator[Array], watch: Callable[[], None]) -> None:
        rate, started = self.tracker.device.sample_rate, time.process_time()
        clock, due = 0, 0.0
        for block in resample_blocks(references, self.capture.sample_rate, rate, quality=RESAMPLING):
            while not self.requests.empty():
                self._change_keep(self.requests.get())
            self.tracker.feed(block)
            clock += block.shape[1]
            before = time.thread_time()
            if clock >= due and (bank := self.tracker.estimate()) is not None:
                self.bank = bank
                due = clock + self._paced * rate * min((time.thread_time() - before) / ESTIMATION_SHARE, _LONGEST_PAUSE)
                if self._publisher:
                    self._publisher.publish(Frame(bank.taps, rate, self._banks, clock).encode())
                self._banks += 1
            self._cpu_seconds = time.process_time() - started
            watch()

    def _change_keep(self, line: str) -> None:
        # A comma separates only before a space, so that 7,5 is refused and not taken for 7 and 5.
        words = re.split(r"[,;]?\s+|;", re.sub(r"\s*\.\.\s*", "..", line.lower().strip().removeprefix("keep").strip()))
        if any(words):
            try:
                self.tracker.keep = [word for word in words if word]
                logger.info("keeping %s", ", ".join(map(str, self.tracker.keep)))
            except DpancError as failure:
                logger.warning("the kept direction stays: %s", failure)

    def _warm_up(self) -> None:
        """Compile and load everything on made-up sound, since that would hold up the audio callback."""
        tracker, rate = self.tracker, self.capture.sample_rate
        device = tracker.device
        spare = Tracker(device, tracker.keep, tracker.method, tracker.weight)
        noise = np.random.default_rng(0).normal(size=(device.channels, round(_WARM_UP_SECONDS * rate))).astype("f4")
        for block in resample_blocks(np.array_split(noise, 2, axis=1), rate, device.sample_rate, quality=RESAMPLING):
            spare.feed(block)
            spare.estimate()
