"""Sound cards, through PortAudio: listing them, capturing, and playing a signal while recording."""

import atexit
import queue
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dpanc.dsp.arrays import Array, real_array
from dpanc.errors import DpancError, InputError, MissingExtraError, import_extra

USUAL_RATES = (8_000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000, 88_200, 96_000, 176_400, 192_000)
BACKLOG_SECONDS = 30.0
FIRST_LEVEL_DB = -50.0
LEVEL_STEP_DB = 15.0
INPUT_CEILING_DB = -6.0
_CLIPPING = 0.999
_ATTEMPTS = 3
_BUFFER_SECONDS = 0.1  # nothing here needs low latency, and a long buffer rides out a busy host
_STALL_SECONDS = 10.0
_POLL_SECONDS = 0.1


class SoundCardError(DpancError):
    """A sound card is missing, cannot do what was asked, or stopped."""


@dataclass(frozen=True)
class AudioDevice:
    """A sound card as PortAudio lists it. `sample_rate` is its default."""

    index: int
    name: str
    host: str
    inputs: int
    outputs: int
    sample_rate: int

    def __str__(self) -> str:
        return f"{self.index} {self.name!r} ({self.host}, {self.inputs} in, {self.outputs} out, {self.sample_rate} Hz)"


@dataclass(frozen=True, eq=False)
class Take:
    """What the inputs heard, (inputs, N), while `gain` times the signal played, peaking at `level_db` dBFS."""

    recorded: Array
    gain: float
    level_db: float


def audio_devices() -> list[AudioDevice]:
    """Every sound card that PortAudio sees."""
    portaudio = _portaudio()
    return [
        AudioDevice(
            found["index"],
            found["name"],
            portaudio.query_hostapis(found["hostapi"])["name"],
            found["max_input_channels"],
            found["max_output_channels"],
            round(found["default_samplerate"]),
        )
        for found in portaudio.query_devices()
    ]


def find_audio_device(wanted: str | int | None, *, inputs: Sequence[int], outputs: Sequence[int] = ()) -> AudioDevice:
    """The card with this number or name, or part of a name, that has these channels. None is the default input."""
    if not inputs or min([*inputs, *outputs]) < 0:
        raise InputError("name at least one input; channels are numbered from 0")
    cards = audio_devices()
    text = str(_portaudio().default.device[0] if wanted is None else wanted).strip().casefold()
    if text.isdecimal():
        named = [card for card in cards if str(card.index) == text]
    else:
        named = [card for card in cards if card.name.casefold() == text]
        named = named or [card for card in cards if wanted is not None and text in card.name.casefold()]
    needs = max(inputs) + 1, max(outputs, default=-1) + 1
    able = [card for card in named if card.inputs >= needs[0] and card.outputs >= needs[1]]
    if len(able) == 1:
        return able[0]
    if able:
        cause = f"several audio devices match {wanted!r}"
    elif named:
        cause = f"audio device {named[0].name!r} has too few channels: {needs[0]} in and {needs[1]} out are needed"
    else:
        cause = "there is no default audio input" if wanted is None else f"there is no audio device {wanted!r}"
    remedy = f"give --audio-device one of: {'; '.join(map(str, cards))}" if cards else "none was found, so connect one"
    raise SoundCardError(f"{cause}; {remedy}")


def choose_rate(card: AudioDevice, rates: Sequence[int], inputs: int, outputs: int = 0) -> int:
    """The first of `rates` at which the card runs with that many channels."""
    portaudio = _portaudio()

    def runs_at(rate: int) -> bool:
        try:
            portaudio.check_input_settings(card.index, channels=inputs, samplerate=rate)
            if outputs:
                portaudio.check_output_settings(card.index, channels=outputs, samplerate=rate)
        except portaudio.PortAudioError:
            return False
        return True

    if (chosen := next(filter(runs_at, rates), None)) is not None:
        return chosen
    offered = ", ".join(str(rate) for rate in sorted({*USUAL_RATES, card.sample_rate}) if runs_at(rate))
    remedy = f"choose from {offered} Hz" if offered else "it refuses every usual rate, so close whatever is using it"
    raise SoundCardError(f"audio device {card.name!r} cannot run at {rates[0]} Hz: {remedy}")


class Capture:
    """The `inputs` of a sound card as (inputs, n) blocks. The audio callback only copies them into a queue.

    Attributes:
        dropouts: how often the driver reported lost input, or the reader was over `BACKLOG_SECONDS` behind.
    """

    def __init__(self, card: AudioDevice, inputs: Sequence[int], sample_rate: int) -> None:
        self.card, self.inputs, self.sample_rate = card, list(inputs), sample_rate
        self.dropouts = 0
        self._stalled = False
        self._queue: queue.SimpleQueue[Array] = queue.SimpleQueue()
        self._queued = self._taken = 0  # each has one writer, so neither needs a lock

    @contextmanager
    def running(self, play: Callable[[Array], None] | None = None, outputs: int = 0) -> Iterator[Iterator[Array]]:
        """Start the card, and give its endless blocks; each holds all that came since the last one.

        `play` fills each (n, `outputs`) buffer, in the audio callback.
        """
        portaudio, channels = _portaudio(), max(self.inputs) + 1

        def duplex(heard: Array, out: Array, frames: int, clock: Any, trouble: Any) -> None:
            assert play is not None
            play(out)
            self._take(heard, frames, clock, trouble)

        settings = {"device": self.card.index, "samplerate": self.sample_rate, "latency": _BUFFER_SECONDS}
        try:
            if play is None:
                stream = portaudio.InputStream(channels=channels, callback=self._take, **settings)
            else:
                stream = portaudio.Stream(channels=(channels, outputs), callback=duplex, **settings)
            stream.start()
        except portaudio.PortAudioError as failure:
            raise SoundCardError(
                f"cannot open audio device {self.card.name!r}: {failure.args[0]}; close whatever is using it"
            ) from failure
        try:
            yield self._blocks(stream)
        finally:
            if stream.active and not self._stalled:
                stream.close()
            else:  # closing a dead stream, as sounddevice would at exit, waits ten minutes for its server
                atexit.unregister(portaudio._exit_handler)

    def _take(self, heard: Array, frames: int, _clock: Any, trouble: Any) -> None:
        full = self._queued - self._taken > BACKLOG_SECONDS * self.sample_rate
        self.dropouts += bool(trouble) or full
        if not full:
            self._queued += frames
            self._queue.put(heard[:, self.inputs])

    def _blocks(self, stream: Any) -> Iterator[Array]:
        while True:
            deadline = time.monotonic() + _STALL_SECONDS
            pieces: list[Array] = []
            while not pieces:
                try:
                    pieces.append(self._queue.get(timeout=_POLL_SECONDS))
                except queue.Empty:
                    if not stream.active or time.monotonic() > deadline:
                        self._stalled = True
                        raise SoundCardError(f"audio device {self.card.name!r} stopped: connect it again") from None
            pieces += [self._queue.get() for _ in range(self._queue.qsize())]
            block = np.concatenate(pieces).T
            self._taken += block.shape[1]
            yield block


def play_and_record(
    signal: ArrayLike,
    sample_rate: int,
    *,
    inputs: Sequence[int],
    outputs: Sequence[int] = (0,),
    audio_device: str | int | None = None,
    max_level_db: float = -20.0,
) -> Take:
    """Play `signal` (N,) on all of `outputs` and record `inputs`, quietly at first and then louder.

    The first pass peaks at `FIRST_LEVEL_DB`. Each further one is at most `LEVEL_STEP_DB` louder, until `max_level_db`
    or until an input would pass `INPUT_CEILING_DB`. The last pass is returned.
    """
    sound = real_array(signal, "the signal", dimensions=(1,))
    if not sound.any() or not outputs:
        raise InputError("there is nothing to play: give a signal that is not silent, and at least one output")
    if not -120 <= max_level_db <= 0:
        raise InputError(f"the level is in dB below full scale, from −120 to 0, and cannot be {max_level_db:g}")
    card = find_audio_device(audio_device, inputs=inputs, outputs=outputs)
    choose_rate(card, [sample_rate], max(inputs) + 1, max(outputs) + 1)
    level = min(FIRST_LEVEL_DB, max_level_db)
    while True:
        gain = 10 ** (level / 20) / float(np.abs(sound).max())
        recorded = _unbroken_pass(gain * sound, card, inputs, outputs, sample_rate)
        peaks = np.abs(recorded).max(axis=1)
        if not peaks.max() < _CLIPPING:
            raise SoundCardError(
                f"input {inputs[peaks.argmax()]} clips with the output at {level:.0f} dBFS: lower its gain"
            )
        if not peaks.any():
            raise SoundCardError(f"the inputs of {card.name!r} are silent: check their wiring and the right to record")
        step = min(LEVEL_STEP_DB, max_level_db - level, INPUT_CEILING_DB - 20 * float(np.log10(peaks.max())))
        if step < 1:
            return Take(recorded, gain, level)
        level += step


def _unbroken_pass(sound: Array, card: AudioDevice, inputs: Sequence[int], outputs: Sequence[int], rate: int) -> Array:
    for _ in range(_ATTEMPTS):
        capture = Capture(card, inputs, rate)
        recorded = _one_pass(sound, capture, list(outputs))
        if not capture.dropouts:
            return recorded
    raise SoundCardError("the sound card keeps dropping samples, which spoils the timing: close other programs")


def _one_pass(sound: Array, capture: Capture, outputs: list[int]) -> Array:
    played = 0

    def play(out: Array) -> None:
        nonlocal played
        piece = sound[played : played + len(out)]
        out.fill(0)
        out[: len(piece), outputs] = piece[:, None]
        played += len(piece)

    pieces, heard = [], 0
    with capture.running(play, max(outputs) + 1) as blocks:
        while heard < len(sound):
            pieces.append(next(blocks))
            heard += pieces[-1].shape[1]
    return np.concatenate(pieces, axis=1)[:, : len(sound)]


def _portaudio() -> Any:
    try:
        return import_extra("sounddevice", extra="live")
    except OSError as failure:
        raise MissingExtraError(
            "PortAudio is not installed: run one of  apt install libportaudio2,  dnf install portaudio,  "
            "brew install portaudio  or  conda install portaudio"
        ) from failure
