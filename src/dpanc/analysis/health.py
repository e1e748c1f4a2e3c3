"""Dead, clipped and duplicated channels."""

import math
from itertools import combinations

import numpy as np

from dpanc.dsp.arrays import Array

DEAD_BELOW_DB = -40.0  # against the other channels
_DEAD = 10 ** (DEAD_BELOW_DB / 20)
_DEAD_AT_THE_EAR = 10 ** (-60 / 20)  # an earpiece alone may take 30 dB off
_SEGMENT = 512  # samples that are judged together
_GAP_SHARE = 0.01  # a channel that is dead for longer misfits the device by more than −20 dB
_FULL_SCALE = 1 - 2.0**-7  # the top code of an 8-bit file; finer formats come closer to 1
_CLIPPED_SAMPLES = 3


def working_channels(swing: Array) -> Array:
    """Which channels hear sound, from each one's peak-to-peak `swing` (K,). In silence, all of them count."""
    typical = np.sort(swing)[(3 * len(swing)) // 4]  # neither one hot channel nor many dead ones move it
    return np.asarray(swing >= (typical or swing.max()) * _DEAD)


class ChannelHealth:
    """Watches (K, n) blocks go by, or (K + 1, n) with the error microphone last.

    What is kept for each channel is in lists: on a short recording, NumPy's overhead would outweigh the work.
    """

    def __init__(self, channels: int) -> None:
        self.samples, self._channels = 0, channels
        self._highest, self._lowest = [-math.inf] * (channels + 1), [math.inf] * (channels + 1)
        self._clipped, self._gaps = [0] * (channels + 1), [0] * channels
        self._unjudged: Array | None = None
        self._twins = list(combinations(range(channels), 2))

    def feed(self, block: Array) -> None:
        if not block.size:
            return
        self.samples += block.shape[1]
        sound = block if self._unjudged is None else np.concatenate([self._unjudged, block], axis=1)
        whole, rest = divmod(sound.shape[1], _SEGMENT)
        self._unjudged = sound[:, -rest:].copy() if rest else None
        starts = np.arange(0, sound.shape[1], _SEGMENT)
        highs, lows = np.maximum.reduceat(sound, starts, axis=1), np.minimum.reduceat(sound, starts, axis=1)
        tops = highs.max(axis=1).tolist()
        for channel, (top, bottom) in enumerate(zip(tops, lows.min(axis=1).tolist(), strict=True)):
            self._highest[channel] = max(self._highest[channel], top)
            self._lowest[channel] = min(self._lowest[channel], bottom)
            if _FULL_SCALE <= max(top, -bottom) <= 1:  # floats beyond ±1 are legal; clipping is a flat top
                row = block[channel]
                count = int(np.count_nonzero(((row == top) | (row == bottom)) & (np.abs(row) >= _FULL_SCALE)))
                self._clipped[channel] += count if count >= _CLIPPED_SAMPLES else 0
        self._twins = [(a, b) for a, b in self._twins if tops[a] == tops[b] and np.array_equal(block[a], block[b])]
        # The overall swing misses a microphone that dies part-way, and a dead one that clicks once.
        swing = (highs - lows)[: self._channels, :whole]
        if whole and swing.min() < _DEAD * swing.max():
            most_exceed = np.sort(swing, axis=0)[(self._channels - 1) // 2]  # a knock on one does not move it
            self._gaps = (self._gaps + (swing < _DEAD * most_exceed).sum(axis=1)).tolist()

    @property
    def clipped(self) -> Array:
        """(K,) samples at full scale."""
        return np.array(self._clipped[:-1])

    @property
    def working(self) -> Array:
        """(K,) False for a channel that is stuck or 40 dB below the others, throughout or for a part."""
        alive = working_channels(np.array(self._swings[:-1]))
        if not any(self._gaps):
            return alive
        steady = alive & np.less(self._gaps, max(_GAP_SHARE * self.samples / _SEGMENT, 2))
        return steady if steady.any() else alive

    @property
    def error_is_dead(self) -> bool:
        """Whether an error microphone was fed, and heard nothing of what the references did."""
        *references, error = self._swings
        return 0 <= error < _DEAD_AT_THE_EAR * sorted(references)[self._channels // 2]

    def notes(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """One line for each fault."""
        if max(self._swings[:-1]) <= 0:
            return ("the recording is silent: check that the microphones are on",)
        working, notes = self.working.tolist(), []
        for name, works, gaps in zip(names, working, self._gaps, strict=True):
            if not works:
                share = gaps / max(self.samples // _SEGMENT, 1)
                part = f" for {share:.0%} of the time" if _GAP_SHARE <= share < 0.95 else ""
                notes.append(f"{name} is dead{part} and was left out: check its microphone")
        for name, count in zip((*names, "the error microphone"), self._clipped, strict=True):
            if count:
                notes.append(f"{name} clips in {count} samples: record at a lower gain")
        if copies := sorted({channel for pair in self._twins for channel in pair if working[channel]}):
            listed = ", ".join(names[channel] for channel in copies)
            notes.append(f"{listed} hold copies of one another: record each microphone on a channel of its own")
        return tuple(notes)

    @property
    def _swings(self) -> list[float]:
        return [top - bottom for top, bottom in zip(self._highest, self._lowest, strict=True)]
