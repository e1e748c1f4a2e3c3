"""Short spectra of what the error microphone hears, beside what the device's description leads one to expect."""

from dataclasses import dataclass

import numpy as np

from dpanc.analysis.covariance import band_bins
from dpanc.device import Device
from dpanc.dsp.arrays import Array
from dpanc.dsp.spectra import hann
from dpanc.streaming.kernel import LARGEST_SAMPLE

FRAME_SECONDS = 0.032
_GROUP_BINS = 4
_GROUP = np.ones(2 * _GROUP_BINS + 1)
_PLAUSIBLE_SWING = (3e-3, 30.0)  # of the expected swing: below, the microphone is dead; above, it is a glitch
TINY = 1e-100


@dataclass(frozen=True, eq=False)
class EarFrame:
    """One frame, at each of F bins.

    Attributes:
        heard: E, the error microphone's spectrum with control on.
        played: U = G Y, what the loudspeaker added if the described secondary path is right.
        expected: the power at the ear with control off, judged from the references' powers.
    """

    heard: Array
    played: Array
    expected: Array


class EarAnalyser:
    """Turns 32 ms of references, drive and error microphone into an `EarFrame`."""

    def __init__(self, device: Device) -> None:
        self.samples = 2 * round(FRAME_SECONDS * device.sample_rate / 2)
        self.frequencies = np.fft.rfftfreq(self.samples, 1 / device.sample_rate)
        self.band = band_bins(device, self.samples)
        self._window = hann(self.samples)
        powers = power(device.responses(device.field.directions(15), self.frequencies))
        powers += 1e-8 * powers.mean(axis=(0, 2), keepdims=True) + TINY
        ratios = np.log(powers[:, -1:] / powers[:, :-1])
        self._ear_ratio = np.exp(ratios.mean(axis=0))
        # Trust the microphones whose level follows the ear's from every side: on a head, those of the same ear.
        self._trust = 1 / (ratios.var(axis=0) + 0.05) ** 2
        self._working = np.ones(0, bool)

    def plausible(self, tape: Array, working: Array) -> bool:
        """Whether (K + 2, n) references, drive and error microphone are finite, and the last is alive and in scale."""
        if not working.any():
            return False
        if working is not self._working:
            trust = self._trust[working]
            self._working, self._weights = working, trust / trust.sum(axis=0) * self._ear_ratio[working]
            self._rows = np.append(working, [True, True])
            self._scale = np.sqrt(self._weights[:, self.band].mean(axis=1) / len(trust))
        highest, lowest = tape.max(axis=1)[self._rows], tape.min(axis=1)[self._rows]
        if not np.maximum(highest, -lowest).max() <= LARGEST_SAMPLE:
            return False
        swing = highest - lowest
        expected = self._scale @ swing[:-2]
        return bool(_PLAUSIBLE_SWING[0] * expected < swing[-1] < _PLAUSIBLE_SWING[1] * expected)

    def frame(self, tape: Array, played: Array, working: Array) -> EarFrame | None:
        """The spectra of one frame of such a tape and of g * y, or None if the frame is not plausible."""
        if not self.plausible(tape, working):
            return None
        sound = tape[self._rows]
        sound[-2] = played
        sound -= sound.sum(axis=1, keepdims=True) / self.samples
        spectra = np.fft.rfft(sound * self._window)
        expected = (self._weights * power(spectra[:-2])).sum(axis=0)
        return EarFrame(spectra[-1], spectra[-2], expected)


def power(spectrum: Array) -> Array:
    """|X|²."""
    return np.asarray(spectrum.real**2 + spectrum.imag**2)


def smoothed(values: Array) -> Array:
    """The sum over each bin and its neighbours, 125 Hz in all to each side."""
    return np.convolve(values, _GROUP)[_GROUP_BINS:-_GROUP_BINS]
