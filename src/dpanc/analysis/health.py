"""Dead, clipped and duplicated channels."""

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
    """Watches (K, n) blocks go by, or (K + 1, n) with the error microphone last."""

    def __init__(self, channels: int) -> None:
        self.samples, self._channels = 0, channels
        self._highest, self._lowest = np.full(channels + 1, -np.inf), np.full(channels + 1, np.inf)
        self._clipped, self._gaps = np.zeros(channels + 1, dtype=int), np.zeros(channels, dtype=int)
        self._unjudged: Array = np.zeros((channels, 0))
        self._twins = list(combinations(range(channels), 2))

    def feed(self, block: Array) -> None:
        if not block.size:
            return
        self.samples += block.shape[1]
        highest, lowest = block.max(axis=1), block.min(axis=1)
        self._highest[: len(block)] = np.maximum(self._highest[: len(block)], highest)
        self._lowest[: len(block)] = np.minimum(self._lowest[: len(block)], lowest)
        peaks = np.maximum(highest, -lowest)
        # Floats beyond ±1 are legal; clipping is a flat top at full scale.
        for channel in np.flatnonzero((peaks >= _FULL_SCALE) & (peaks <= 1)):
            row = block[channel]
            pinned = ((row == highest[channel]) | (row == lowest[channel])) & (np.abs(row) >= _FULL_SCALE)
            if (count := np.count_nonzero(pinned)) >= _CLIPPED_SAMPLES:
                self._clipped[channel] += count
        tops = highest.tolist()
        self._twins = [(a, b) for a, b in self._twins if tops[a] == tops[b] and np.array_equal(block[a], block[b])]
        self._count_gaps(block[: self._channels])

    def _count_gaps(self, block: Array) -> None:
        """The overall swing misses a microphone that dies part-way, and a dead one that clicks once."""
        sound = np.concatenate([self._unjudged, block], axis=1) if self._unjudged.size else block
        whole = sound.shape[1] // _SEGMENT * _SEGMENT
        self._unjudged = sound[:, whole:].copy()
        if whole:
            segments = sound[:, :whole].reshape(self._channels, -1, _SEGMENT)
            swing = segments.max(axis=2) - segments.min(axis=2)
            most_exceed = np.sort(swing, axis=0)[(self._channels - 1) // 2]  # a knock on one does not move it
            self._gaps += (swing < _DEAD * most_exceed).sum(axis=1)

    @property
    def clipped(self) -> Array:
        """(K,) samples at full scale."""
        return self._clipped[:-1]

    @property
    def working(self) -> Array:
        """(K,) False for a channel that is stuck or 40 dB below the others, throughout or for a part."""
        alive = working_channels((self._highest - self._lowest)[:-1])
        steady = alive & (self._gaps < max(_GAP_SHARE * self.samples / _SEGMENT, 2))
        return steady if steady.any() else alive

    @property
    def error_is_dead(self) -> bool:
        """Whether an error microphone was fed, and heard nothing of what the references did."""
        *references, error = self._highest - self._lowest
        return bool(0 <= error < _DEAD_AT_THE_EAR * np.median(references))

    def notes(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """One line for each fault."""
        if not (self._highest > self._lowest)[:-1].any():
            return ("the recording is silent: check that the microphones are on",)
        working, notes = self.working, []
        for channel in np.flatnonzero(~working):
            share = self._gaps[channel] / max(self.samples // _SEGMENT, 1)
            part = f" for {share:.0%} of the time" if _GAP_SHARE <= share < 0.95 else ""
            notes.append(f"{names[channel]} is dead{part} and was left out: check its microphone")
        for name, count in zip((*names, "the error microphone"), self._clipped.tolist(), strict=True):
            if count:
                notes.append(f"{name} clips in {count} samples: record at a lower gain")
        copies = sorted({k for pair in self._twins for k in pair if working[k]})
        if copies:
            listed = ", ".join(names[channel] for channel in copies)
            notes.append(f"{listed} hold copies of one another: record each microphone on a channel of its own")
        return tuple(notes)
