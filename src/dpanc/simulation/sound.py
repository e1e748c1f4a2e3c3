"""What a source plays: the interface of every sound, and the pieces that sounds are made of."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.random import Generator
from scipy import fft

from dpanc.dsp.arrays import Array

Take: TypeAlias = Iterator[Array]  # endless blocks of any length, time last

FADE_SECONDS = 0.005  # enough to stop a click


class Sound(ABC):
    """A kind of mono sound, at any level. Each use picks one of its kind: this engine, or that clip."""

    @property
    def seconds(self) -> float | None:
        """The length of a sound that plays from a beginning, as a file does. None for one that goes on and on."""
        return None

    @property
    def files(self) -> tuple[Path, ...]:
        """The files that it may read."""
        return ()

    @abstractmethod
    def takes(self, sample_rate: int, rng: Generator, *, count: int, length: int) -> list[Take]:
        """`count` waveforms of one source, with no sample in common. They will be read about `length` at a time."""

    def draw(self, length: int, sample_rate: int, rng: Generator, *, count: int = 2) -> Array:
        """(count, length) float32: realizations A, B, … of one source."""
        return np.stack([Tape(take).read(length) for take in self.takes(sample_rate, rng, count=count, length=length)])


@dataclass(frozen=True)
class OneOf(Sound):
    """One of `sounds`, each with equal chance."""

    sounds: Sequence[Sound]

    @property
    def files(self) -> tuple[Path, ...]:
        return tuple(file for sound in self.sounds for file in sound.files)

    def takes(self, sample_rate: int, rng: Generator, *, count: int, length: int) -> list[Take]:
        return self.sounds[int(rng.integers(len(self.sounds)))].takes(sample_rate, rng, count=count, length=length)


class Tape:
    """Reads a take in lengths of the reader's choice."""

    def __init__(self, take: Take) -> None:
        self._take = take
        self._rest: list[Array] = []

    def read(self, length: int) -> Array:
        """The next (..., length) samples, in float32."""
        blocks, held = self._rest, sum(block.shape[-1] for block in self._rest)
        while held < length or not blocks:
            blocks.append(next(self._take))
            held += blocks[-1].shape[-1]
        joined = np.concatenate(blocks, axis=-1) if len(blocks) > 1 else blocks[0]
        self._rest = [joined[..., length:]] if held > length else []
        return joined[..., :length].astype(np.float32, copy=False)


def gate(positions: Array, start: float, stop: float, ramp: float) -> Array:
    """1 at `positions` between `start` and `stop` and 0 outside, with smooth ramps of width `ramp` just inside."""
    inside = np.clip(np.minimum(positions - start, stop - positions) / ramp, 0, 1).astype(np.float32)
    return np.asarray(inside * inside * (3 - 2 * inside))


def faded(samples: Array, sample_rate: float) -> Array:
    """A copy of (N,) samples that starts and ends at zero, so that it can be joined to anything."""
    ramp = max(min(round(FADE_SECONDS * sample_rate), len(samples) // 2), 1)
    rise = gate(np.arange(ramp), 0, np.inf, ramp)
    result = samples.astype(np.float32)
    result[:ramp] *= rise
    result[-ramp:] *= rise[::-1]
    return result


def noise_frame(length: int) -> int:
    """The FFT size at which `shaped_noise` makes at least `length` samples at a time."""
    return int(fft.next_fast_len(max(length + length // 7 + 1, 1024), real=True))


def shaped_noise(rng: Generator, gains: Array, n_fft: int, shape: tuple[int, ...] = ()) -> Take:
    """Independent noises (*shape, n) of unit power, whose amplitude spectrum is `gains` on an `n_fft` grid.

    Each sample sums all bins and so is Gaussian. Frames are joined by a cross-fade that keeps the power.
    """
    gains = np.trim_zeros(gains, "b").astype(np.float32)
    gains *= np.sqrt(3 / np.sum(gains[1:] ** 2))  # a bin has variance 1/6, and its mirror image as much again
    overlap = n_fft // 8
    rise = np.sin(np.pi / 2 * (np.arange(overlap, dtype=np.float32) + 0.5) / overlap)
    tail = None
    while True:
        bins = rng.random((*shape, 2 * len(gains)), dtype=np.float32)
        bins -= 0.5
        frame = fft.irfft(bins.view(np.complex64) * gains, n_fft, norm="forward")
        if tail is not None:
            frame[..., :overlap] = rise * frame[..., :overlap] + rise[::-1] * tail
        tail = frame[..., -overlap:]
        yield frame[..., :-overlap]
