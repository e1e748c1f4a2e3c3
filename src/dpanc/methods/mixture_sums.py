"""The sums X̃ᵀX̃ and X̃ᵀd of a recording, gathered block by block in constant memory."""

import numpy as np

from dpanc.device import Device
from dpanc.dsp.arrays import Array
from dpanc.dsp.gram import Gram, convolve, correlate
from dpanc.errors import InputError

MAX_UNKNOWNS = 1 << 16
_SETTLED = 1e-6  # the share of the secondary path's energy that may still be to come in the first row
_ROWS_AT_ONCE = 1 << 14


class MixtureSums:
    """X̃ holds `taps` taps of each reference through the secondary path, in the rows where every tap has a sample."""

    def __init__(self, device: Device, taps: int) -> None:
        if device.channels * taps > MAX_UNKNOWNS:
            raise InputError(f"this method solves for at most {MAX_UNKNOWNS:,} taps in all: use fewer, or the solver")
        self.device, self.taps = device, taps
        self._path = np.trim_zeros(device.secondary_path, "b")
        energy = np.cumsum(self._path**2)
        self._unsettled = int(np.searchsorted(energy, (1 - _SETTLED) * energy[-1]))
        self.samples_needed = self._unsettled + taps + device.filter_length
        self._waiting: list[Array] = []
        self._held = 0
        self._earlier: tuple[Gram, Array] | None = None

    @classmethod
    def of(cls, sound: Array, device: Device, taps: int) -> "MixtureSums":
        """For the whole of (K + 1, N) sound."""
        sums = cls(device, taps)
        if sound.shape[1] < sums.samples_needed:
            raise InputError(
                f"the sound is too short: at least {sums.samples_needed / device.sample_rate:.3f} s is needed"
            )
        sums.feed(sound)
        return sums

    def feed(self, sound: Array) -> None:
        """Take (K + 1, n) sound, the error microphone last."""
        self._waiting.append(sound.astype(np.float64))
        self._held += sound.shape[1]
        overlap = len(self._path) + self.taps - 2
        if self._held > overlap + max(_ROWS_AT_ONCE, 4 * overlap):
            joined = np.concatenate(self._waiting, axis=1)
            self._waiting = [joined[:, :-1]]  # the last row stays, so that there is always one to sum
            self._earlier = self.totals()
            self._waiting, self._held = [joined[:, -overlap - 1 :]], overlap + 1
            self._unsettled = len(self._path) - 1

    def totals(self) -> tuple[Gram, Array]:
        """X̃ᵀX̃, and X̃ᵀd as (K, L)."""
        sound = np.concatenate(self._waiting, axis=1)
        filtered = convolve(sound[:-1], self._path)[:, self._unsettled : sound.shape[1]]
        gram, cross = Gram.of(filtered, self.taps), correlate(sound[-1:, self._unsettled :], filtered, self.taps)[0]
        return (gram, cross) if self._earlier is None else (self._earlier[0].then(gram), self._earlier[1] + cross)
