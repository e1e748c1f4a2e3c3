"""Which reference microphones can be believed, hop by hop."""

import logging

import numpy as np

from dpanc.device import Device
from dpanc.dsp.arrays import Array
from dpanc.streaming.kernel import DEAD_BELOW, LARGEST_SAMPLE, LIFELESS, screen_block
from dpanc.streaming.runtime import fault_samples

PROBATION_SECONDS = 0.6  # longer than any estimator's memory
# How far a level may lie outside what the device's responses allow. A room's standing waves need this much.
_BELOW, _ABOVE = 0.07, 8.0
_GLITCH_ABOVE = 30.0

logger = logging.getLogger("dpanc")


class Microphones:
    """A microphone fails in a hop if it is corrupt or stuck, or if its swing is out of scale with the median one's.

    One that is still lifeless at the end of the hop, or fails twice within 0.6 s, is left out until it has been sound
    for that long.

    Attributes:
        working: (K,) False for a microphone that is left out. It is replaced when it changes.
    """

    def __init__(self, device: Device, hop: int) -> None:
        self._names, self.working = device.channel_names, np.ones(device.channels, bool)
        sizes = np.abs(device.responses(device.field.directions(30), np.linspace(*device.band, 32)))[:, :-1]
        ratios = sizes / (np.sort(sizes, axis=1)[:, [device.channels // 2]] + 1e-30)
        # Of two microphones, nothing says which one is out of scale.
        self._least = np.maximum(_BELOW * ratios.min(axis=(0, 2)) * (device.channels > 2), DEAD_BELOW)
        self._most = np.clip(_ABOVE * ratios.max(axis=(0, 2)), _ABOVE, _GLITCH_ABOVE)
        self._fault_samples = float(fault_samples(device.sample_rate))
        self._probation = max(round(PROBATION_SECONDS * device.sample_rate), 2 * hop)
        self._sound_for = np.full(device.channels, self._probation)
        self._watch = np.zeros((device.channels, 3))

    @property
    def notes(self) -> tuple[str, ...]:
        """One line for each microphone that is left out."""
        return tuple(map(self._note, np.flatnonzero(~self.working).tolist()))

    def screen(self, references: Array) -> Array:
        """Each channel's peak-to-peak swing in a (K, n) hop of C-ordered float64, or 0 if it failed."""
        lowest, highest = np.full(len(references), np.inf), np.full(len(references), -np.inf)
        screen_block(references, self._watch, self._fault_samples, lowest, highest)
        swing = np.where(highest < np.inf, highest - lowest, 0)
        alive = np.sort(swing[swing > 1 / LARGEST_SAMPLE])
        if not len(alive):  # a dropout or digital silence says nothing about any one microphone
            return np.zeros_like(swing)
        typical = alive[len(alive) // 2]
        faulty = (swing < self._least * typical) | (swing > self._most * typical)
        self._judge(faulty, references.shape[1])
        return np.where(faulty, 0, swing)

    def _judge(self, faulty: Array, samples: int) -> None:
        failed = faulty & ((self._sound_for < self._probation) | (self._watch[:, LIFELESS] == self._fault_samples))
        self._sound_for = np.where(faulty, 0, self._sound_for + samples)
        working = (self.working & ~failed) | (self._sound_for >= self._probation)
        if (working != self.working).any():
            for channel in np.flatnonzero(self.working & ~working).tolist():
                logger.warning(self._note(channel))
            self.working = working

    def _note(self, channel: int) -> str:
        return f"{self._names[channel]} is dead or faulty and is left out: check its microphone"
