"""Dead and clipped channels."""

import numpy as np

from dpanc.dsp.arrays import Array

DEAD_BELOW_DB = -40.0
_FULL_SCALE = 1 - 2.0**-7  # the top code of an 8-bit file; finer formats come closer to 1
_CLIPPED_SAMPLES = 3


def working_channels(swing: Array) -> Array:
    """Which channels hear sound, from each one's peak-to-peak `swing` (K,). In silence, all of them count."""
    typical = np.sort(swing)[(3 * len(swing)) // 4]  # neither one hot channel nor many dead ones move it
    return np.asarray(swing >= (typical or swing.max()) * 10 ** (DEAD_BELOW_DB / 20))


class ChannelHealth:
    """Watches (K, n) blocks go by."""

    def __init__(self, channels: int) -> None:
        self.samples = 0
        self._highest, self._lowest = np.full(channels, -np.inf), np.full(channels, np.inf)
        self.clipped = np.zeros(channels, dtype=int)

    def feed(self, block: Array) -> None:
        if not block.size:
            return
        self.samples += block.shape[1]
        highest, lowest = block.max(axis=1), block.min(axis=1)
        self._highest, self._lowest = np.maximum(self._highest, highest), np.minimum(self._lowest, lowest)
        peaks = np.maximum(highest, -lowest)
        # Floats beyond ±1 are legal; clipping is a flat top at full scale.
        for channel in np.flatnonzero((peaks >= _FULL_SCALE) & (peaks <= 1)):
            row = block[channel]
            pinned = ((row == highest[channel]) | (row == lowest[channel])) & (np.abs(row) >= _FULL_SCALE)
            if (count := np.count_nonzero(pinned)) >= _CLIPPED_SAMPLES:
                self.clipped[channel] += count

    @property
    def working(self) -> Array:
        """(K,) False for a channel that is stuck, or 40 dB below the others."""
        return working_channels(self._highest - self._lowest)

    def notes(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """One line for each fault."""
        dead = [f"{names[k]} is dead and was left out: check its microphone" for k in np.flatnonzero(~self.working)]
        clipped = [
            f"{names[k]} clips in {self.clipped[k]} samples: record at a lower gain" for k in np.flatnonzero(self.clipped)
        ]
        return (*dead, *clipped)
