"""Mutes a controller that makes things louder, and finds out quietly when it would help again."""

import math

import numpy as np

from dpanc.dsp.arrays import Array
from dpanc.streaming.ear import TINY, EarAnalyser, EarFrame, power, smoothed

LOUDER_DB = 1.5
_STRIKES = 3.5  # four frames, 128 ms: longer than a bank stays wrong after its noise has jumped
_DB_PER_STRIKE = 4.0  # a frame that is louder than this counts for more
_HOWL_DB = 7.5  # more than inverted polarity gives: one such frame is enough
_ALONE = 10.0  # the ear's power over what is left of it without the loudspeaker's
PROBE_GAIN = 0.08  # at worst 0.7 dB louder
_PROBE_PAIRS = (4, 64)
_REST_FRAMES = 32
_REST_AFTER_HOWL = 4 * _REST_FRAMES
_LONGEST_REST = 32 * _REST_FRAMES


class Guard:
    """Decides the drive's `gain`, frame by frame: 1, or once muted 0 or ±0.08.

    Muted, it plays the drive at +0.08 and −0.08 in turn. The error microphone's regression on the full drive is then
    ±0.08 M − β, where β belongs to the noise and M is the loudspeaker's true effect over the described one. The
    difference gives M with no model of the noise, and control resumes once M is clearly positive.

    Attributes:
        effect: the last estimate of M.
    """

    def __init__(self, analyser: EarAnalyser) -> None:
        self.gain, self.effect = 1.0, 1.0
        self._in_band = np.zeros(len(analyser.frequencies))
        self._in_band[analyser.band] = 1
        self._regions = (self._in_band, 1 - self._in_band)
        self._level_at_mute = 0.0
        self._strikes = 1.0  # until control has once been seen to help
        self._resting = self._next_rest = self._calm = 0
        self._regressions: list[float] = []

    @property
    def muted(self) -> bool:
        return self.gain != 1

    def judge(self, frame: EarFrame) -> bool:
        """Take a frame that was played at the present `gain`. True if control was on and made it no louder."""
        if self._resting:
            self._resting -= 1
            self.gain = 0.0 if self._resting else PROBE_GAIN
        elif self.muted:
            self._probe(frame)
        else:
            return self._watch(frame)
        return False

    def _watch(self, frame: EarFrame) -> bool:
        heard = power(frame.heard)
        rise = max(self._rise(frame, heard, bins) for bins in self._regions)
        # A howl raises the references as well, which may hide it. But then the ear hears the loudspeaker alone.
        alone = heard.sum() > _ALONE * power(frame.heard - frame.played).sum()
        if not (rise or alone):
            # A pause in the noise is no sign that control works, so the strikes outlast it.
            helped = 2 * (heard @ self._in_band) < frame.expected @ self._in_band
            self._strikes *= 0.0 if helped else 0.95
            self._calm += 1
            if self._calm > _LONGEST_REST:
                self._next_rest = 0
            return True
        self._strikes += max(rise / _DB_PER_STRIKE, 1 + alone)
        if self._strikes > _STRIKES or rise > _HOWL_DB:
            self._strikes, self._calm, self._level_at_mute = 0.0, 0, frame.expected.sum()
            self._rest(self._next_rest)
            self._next_rest = min(max(2 * self._next_rest, _REST_FRAMES), _LONGEST_REST)
        return False

    def _rise(self, frame: EarFrame, heard: Array, bins: Array) -> float:
        """By how many dB the drive has made the ear louder in these bins; 0 if little, or if it is not the cause."""
        level = heard @ bins
        expected = max(frame.expected @ bins, 0.1 * frame.expected.sum())
        if level < 10 ** (LOUDER_DB / 10) * expected:
            return 0.0
        played = power(frame.played) * bins
        if played.sum() < 0.1 * expected:
            return 0.0
        coherence = power(smoothed(frame.heard * frame.played.conj() * bins))
        coherence /= smoothed(played) * smoothed(heard * bins) + TINY
        return 10 * math.log10(level / expected) if coherence @ (heard * bins) > 0.5 * level else 0.0

    def _probe(self, frame: EarFrame) -> None:
        if len(self._regressions) == 1 and frame.expected.sum() < 0.25 * self._level_at_mute:
            # The references fell silent with the drive: that was a howl, which a quiet probe would not foresee.
            self._next_rest, self._level_at_mute = max(self._next_rest, 2 * _REST_AFTER_HOWL), 0.0
            self._rest(_REST_AFTER_HOWL)
            return
        drive, spectrum = frame.played / self.gain, smoothed(frame.expected)
        whitening = self._in_band / (spectrum + 0.01 * spectrum.mean())
        strength = whitening @ power(drive)
        if not strength:
            return
        self._regressions.append(whitening @ (frame.heard * drive.conj()).real / strength)
        self.gain = -self.gain
        pairs, half_done = divmod(len(self._regressions), 2)
        if half_done or pairs < _PROBE_PAIRS[0]:
            return
        effects = np.subtract(self._regressions[::2], self._regressions[1::2]) / (2 * PROBE_GAIN)
        self.effect, doubt = float(effects.mean()), 3 * effects.std(ddof=1) / math.sqrt(pairs)
        if self.effect > max(doubt, 0.3):
            self.gain = 1.0
        elif self.effect < -doubt or pairs == _PROBE_PAIRS[1]:
            self._rest(_REST_FRAMES)

    def _rest(self, frames: int) -> None:
        self._resting, self._regressions = frames, []
        self.gain = 0.0 if frames else PROBE_GAIN
