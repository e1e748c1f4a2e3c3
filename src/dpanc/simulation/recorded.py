"""Recorded sounds: a file as it is, and random excerpts of a clip with its pauses skipped."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from dpanc.dsp.arrays import Array, real_array
from dpanc.dsp.resample import resample, resample_blocks
from dpanc.errors import FileError, InputError
from dpanc.formats.audio import Recording
from dpanc.simulation.sound import FADE_SECONDS, Sound, Take, faded, gate

SHORTEST_SECONDS = 0.04
_HELD_SECONDS = 30.0  # a file this short is read once, however often it loops
_LOUDEST = 1e12  # the energy of more would overflow single precision
_FRAME_SECONDS = 0.02
_PAUSE_FRAMES = 10  # a gap this long is a pause; a shorter one is part of the rhythm
_PAUSE_POWER = 10 ** (-20 / 10)  # against the clip's mean
_EXCERPT_POWER = 0.25  # the least that the middle of an excerpt should have of its part's mean
_EXCERPT_TRIES = 16


@dataclass(frozen=True)
class AudioFile(Sound):
    """The mean of a recording's channels, from its beginning and in a loop. Several takes get one part of it each."""

    recording: Recording

    @property
    def seconds(self) -> float:
        return self.recording.seconds

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.recording.path,)

    def takes(self, sample_rate: int, rng: Generator, *, count: int, length: int) -> list[Take]:
        whole = self.recording
        if whole.seconds < count * SHORTEST_SECONDS:
            raise InputError(f"{whole.path} is too short: use at least {count * SHORTEST_SECONDS:g} s of sound")
        share = whole.samples // count
        parts = [replace(whole, first=whole.first + index * share, samples=share) for index in range(count)]
        return [_looped(part, sample_rate) for part in parts]


def _looped(part: Recording, sample_rate: int) -> Take:
    def mono() -> Iterator[Array]:
        position = 0
        for block in part.blocks():
            positions = position + np.arange(block.shape[1])
            position += block.shape[1]
            if np.abs(block).max() > _LOUDEST:
                raise FileError(f"{part.path} holds values far beyond full scale: scale it to within ±1")
            yield block.mean(axis=0, keepdims=True) * gate(positions, 0, part.samples, FADE_SECONDS * part.sample_rate)

    def once() -> Iterator[Array]:
        return (block[0] for block in resample_blocks(mono(), part.sample_rate, sample_rate))

    if part.seconds <= _HELD_SECONDS:
        return itertools.cycle(once())
    return itertools.chain.from_iterable(once() for _ in itertools.count())


@dataclass(frozen=True, eq=False)
class Waveform(Sound):
    """Random excerpts of (N,) `samples`. Each take keeps to its own part of them, and loops it if it is too short."""

    samples: Array
    sample_rate: int

    def __post_init__(self) -> None:
        samples = real_array(self.samples, "a waveform", dimensions=(1,)).astype(np.float32, copy=False)
        if len(samples) < SHORTEST_SECONDS * self.sample_rate or not samples.any():
            raise InputError(f"a waveform must hold at least {SHORTEST_SECONDS:g} s of sound")
        object.__setattr__(self, "samples", samples)

    def takes(self, sample_rate: int, rng: Generator, *, count: int, length: int) -> list[Take]:
        samples = self.samples
        if sample_rate != self.sample_rate:
            samples = resample(samples[None], self.sample_rate, sample_rate)[0]
        share = len(samples) // count
        parts = [samples[index * share : (index + 1) * share] for index in rng.permutation(count)]
        return [_excerpt(part, sample_rate, length, rng) for part in parts]


def _excerpt(part: Array, sample_rate: int, length: int, rng: Generator) -> Take:
    """Start where the middle of the first `length` samples has sound in it."""
    last_start = len(part) - length if len(part) >= length else len(part) - 1
    looped = faded(part, sample_rate)
    power, best, chosen = float(looped @ looped) / len(looped), -1.0, 0
    for start in rng.integers(last_start + 1, size=_EXCERPT_TRIES).tolist():
        first = (start + length // 4) % len(part)
        middle = looped[first : first + length // 2 + 1]
        if (found := float(middle @ middle) / len(middle)) > best:
            best, chosen = found, start
        if best >= _EXCERPT_POWER * power:
            break
    return itertools.chain([looped[chosen:]], itertools.repeat(looped))


def without_pauses(samples: Array, sample_rate: int) -> Array:
    """(N,) samples with their offset, their long pauses and the silence at either end cut out."""
    frame = round(_FRAME_SECONDS * sample_rate)
    frames = samples[: len(samples) // frame * frame].reshape(-1, frame)
    power = frames.var(axis=1, dtype=float)
    sounding = np.flatnonzero(power > _PAUSE_POWER * power.sum() / max(len(power), 1))
    if not len(sounding):
        return samples[:0]
    runs = np.split(sounding, np.flatnonzero(np.diff(sounding) > _PAUSE_FRAMES) + 1)
    pieces = [frames[run[0] : run[-1] + 1].ravel() for run in runs]
    return np.concatenate([faded(piece - piece.mean(), sample_rate) for piece in pieces])
