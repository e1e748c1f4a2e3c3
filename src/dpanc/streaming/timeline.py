"""A closed loop over a long stream, summed up window by window in bounded memory."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from dpanc.directions import Directions, Keep
from dpanc.dsp.arrays import Array
from dpanc.dsp.spectra import decibels, in_band, tapered_ends
from dpanc.streaming.loop import ClosedLoop, Played

WINDOW_SECONDS = 0.128
MOST_WINDOWS = 2000
SETTLING_SECONDS = 0.25
_EDGE_SECONDS = 0.004
_MOST_NOTES = 20
_IDLE_NOTE = "There was no bank, so nothing was cancelled: the sound is too short, or silent"
_ABSENT = 1e-6  # of the mixture's power: a ratio to a sound this faint says nothing


@dataclass(frozen=True, eq=False)
class Window:
    """The controller's state at `seconds`, and what it did in the window that ends there.

    Attributes:
        powers: in band at the ear: noise before and after, the desired sound and the change in it, then all sound
            before and after. The first four are NaN unless the noise was given apart.
        expected_nr: what the bank predicts for the scene that it found, if it finds one.
    """

    seconds: float
    keep: Keep
    noise_directions: tuple[float, ...]
    expected_nr: float | None
    muted: bool
    powers: Array


@dataclass(frozen=True)
class Figures:
    """In dB over some windows, None where unknown. `fall` is that of all sound at the ear, desired sound included."""

    nr: float | None
    distortion: float | None
    fall: float | None

    @classmethod
    def over(cls, windows: Iterable[Window]) -> "Figures":
        noise, residual, desired, change, before, after = sum((one.powers for one in windows), np.zeros(6))
        return cls(
            float(decibels(noise, residual)) if noise > _ABSENT * before else None,
            float(decibels(change, desired)) if desired > _ABSENT * before else None,
            float(decibels(before, after)) if before > 0 else None,
        )


class Timeline:
    """Plays a stream of about `seconds` through a `loop`, and keeps at most about 2,000 `windows` of it.

    Attributes:
        notes: for each of the controller's notes, when it first stood and for how many seconds in all.
    """

    def __init__(self, loop: ClosedLoop, seconds: float) -> None:
        self._loop, self.device, self.seconds = loop, loop.controller.device, seconds
        self.method = loop.controller.tracker.method.name
        stretch = math.ceil(seconds / WINDOW_SECONDS / MOST_WINDOWS) or 1
        self._samples = stretch * round(WINDOW_SECONDS * self.device.sample_rate)
        self._clock = 0
        self.windows: list[Window] = []
        self.notes: dict[str, tuple[float, float]] = {}

    @property
    def settled(self) -> Figures:
        """The figures without the first quarter second, in which there is no bank yet."""
        return Figures.over(self._settled_windows)

    @property
    def expected_nr(self) -> float | None:
        """The median of what the method expected in that time."""
        return _median(window.expected_nr for window in self._settled_windows)

    @property
    def median_nr(self) -> float | None:
        """The typical window's NR. That of `settled` is ruled by the moments after each change."""
        return _median(Figures.over([window]).nr for window in self._settled_windows)

    @property
    def headline(self) -> dict[str, float]:
        """Those of the figures that are known, in dB, under their labels."""
        settled = self.settled
        figures = {
            "Noise reduction": settled.nr,
            "Median noise reduction": self.median_nr,
            "Distortion": settled.distortion,
            "Fall in all sound at the ear": settled.fall if settled.nr is None else None,
            "Expected noise reduction": self.expected_nr,
        }
        return {label: value for label, value in figures.items() if value is not None}

    @property
    def note_lines(self) -> list[str]:
        """What the user should know about the run."""
        lines = [f"From {first:.1f} s, for {total:.1f} s in all: {note}" for note, (first, total) in self.notes.items()]
        return lines if self._loop.controller.bank else [*lines, _IDLE_NOTE]

    @property
    def _settled_windows(self) -> list[Window]:
        first = math.ceil(SETTLING_SECONDS * self.device.sample_rate / self._samples)
        return self.windows[first:] or self.windows

    def play(
        self, blocks: Iterable[Array], keep_from: Mapping[float, Directions] | None = None
    ) -> Iterator[tuple[Array, Played]]:
        """Yield the ear's sound with control off and what the loop played, a window at a time.

        Args:
            blocks: (1, K + 1, n) sound with the error microphone last, or (2, K + 1, n) with its noise as well.
            keep_from: the directions to keep from these seconds on.
        """
        rate, controller = self.device.sample_rate, self._loop.controller
        changes = sorted((keep_from or {}).items())
        for window in _in_windows(blocks, self._samples):
            pieces, start = [], 0
            while changes and (stop := round(changes[0][0] * rate) - self._clock) < window.shape[-1]:
                pieces.append(self._loop.run(*window[..., start:stop]))
                controller.keep, start = changes.pop(0)[1], stop
            pieces.append(self._loop.run(*window[..., start:]))
            noise = [piece.noise for piece in pieces if piece.noise is not None]
            played = Played(
                np.concatenate([piece.drive for piece in pieces]),
                np.concatenate([piece.ear for piece in pieces]),
                np.concatenate(noise) if noise else None,
            )
            self._record(window[:, -1], played)
            yield window[0, -1], played

    def _record(self, before: Array, played: Played) -> None:
        controller, rate, length = self._loop.controller, self.device.sample_rate, len(played.ear)
        signals = np.vstack([before[0], played.ear, *([] if played.noise is None else [before[1], played.noise])])
        spectra = np.fft.rfft(signals * tapered_ends(length, _EDGE_SECONDS * rate))
        spectra = spectra[:, in_band(np.fft.rfftfreq(length, 1 / rate), self.device.band)]
        total, noise = spectra[:2], spectra[2:] if played.noise is not None else np.full_like(spectra, np.nan)
        desired = total - noise
        powers = (np.abs(np.vstack([noise, desired[0], desired[1] - desired[0], total])) ** 2).sum(axis=1) / length
        for note in controller.notes:
            if note in self.notes or len(self.notes) < _MOST_NOTES:
                first, lasted = self.notes.get(note, (self._clock / rate, 0.0))
                self.notes[note] = first, lasted + length / rate
        self._clock += length
        bank = controller.bank
        directions = bank.scene.noise_directions if bank and bank.scene else ()
        expected = scores.nr if (scores := controller.expected) else None
        self.windows.append(Window(self._clock / rate, controller.keep, directions, expected, controller.muted, powers))


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.median(known)) if known else None


def _in_windows(blocks: Iterable[Array], samples: int) -> Iterator[Array]:
    waiting: list[Array] = []
    held = 0
    for block in blocks:
        waiting.append(block)
        held += block.shape[-1]
        if held >= samples:
            *whole, rest = np.split(np.concatenate(waiting, axis=-1), range(samples, held + 1, samples), axis=-1)
            yield from whole
            waiting, held = [rest], rest.shape[-1]
    if held:
        yield np.concatenate(waiting, axis=-1)
