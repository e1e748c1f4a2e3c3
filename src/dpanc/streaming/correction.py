"""Learns how the true secondary path differs from the described one, and has the banks make up for it."""

from collections.abc import Callable

import numpy as np

from dpanc.device import Device
from dpanc.dsp.arrays import Array
from dpanc.dsp.spectra import frequency_response, phasors
from dpanc.streaming.ear import TINY, EarAnalyser, EarFrame, power, smoothed

LARGEST_GAIN = 2.0
_SECONDS_AFTER, _SECONDS_BEFORE = 0.004, 0.001
_MOST_TAPS = 256
_FORGETTING = 0.96  # for each frame that holds evidence: a memory of 0.8 s
_FRAMES_PER_FIT = 8
_BEST_CANCELLATION = 0.01
_HELPED = 0.6  # of the power with control off; sensor noise is played too, but cancels nothing
_AUDIBLE = 0.01  # of the mean bin; in a frame that was helped, bins above this hold the noise
_LEAST_SHARE = 0.25  # of a frame's power; in a quiet scene a few bins seem helped by chance
_RIDGE, _RIDGE_SECONDS = 1e-3, 0.0005
_PRIOR_EVIDENCE = 15.0


class PathCorrection:
    """Finds M, the true secondary path over the described one G, with no probe noise.

    A bank made for the path G M̂ that cancels nearly all the sound at the ear has d ≈ −M̂ U, with U = G Y. The ear then
    hears E = (M − M̂) U, so regressing E + M̂ U on U gives M. Only bins or frames that control helps are used.
    The path is a sum of copies of the described fit that matches best, shifted by −1 to 4 ms and cut off at time zero.

    Args:
        adopt: offers the method paths to design for, and says whether it will. If not, its taps are filtered by a
            short c with M C ≈ 1 and cut off at time zero, which cannot make up for as much of a delay.

    Attributes:
        path: the secondary path that was found.
        gain: the most by which the correction raises the drive in the band.
    """

    def __init__(self, device: Device, analyser: EarAnalyser, adopt: Callable[[Array], bool]) -> None:
        self._paths, self._rate, self._adopt = device.secondary_paths, device.sample_rate, adopt
        self._band, self._frequencies = analyser.band, analyser.frequencies[analyser.band]
        after, before = (min(round(seconds * self._rate), _MOST_TAPS) for seconds in (_SECONDS_AFTER, _SECONDS_BEFORE))
        self._lags, self.longest_path = np.arange(-before, after), len(device.secondary_path) + after
        self._stiffness = _RIDGE * (1 + (self._lags / (_RIDGE_SECONDS * self._rate)) ** 2)
        self._delays = phasors(-self._lags / self._rate, self._frequencies)
        self._fits = self._relative(self._paths, 0)
        self._choose_fit(0)
        self.restart(1.0)

    def restart(self, effect: float) -> None:
        """Forget the evidence, and take the true path to be one of the described fits times `effect`."""
        self._evidence, self._cross = np.zeros_like(self._frequencies), np.zeros_like(self._frequencies, complex)
        self.path, self.gain, self._frames = effect * self._paths[0], 1 / effect, 0
        if self._adopt(effect * self._paths):
            # The least-squares bank for several paths is the exact one for this.
            self._assumed = effect * power(self._fits).sum(axis=0) / (self._fits.sum(axis=0).conj() + TINY)
            self._filter = np.ones(1)
        else:
            self._assumed, self._filter = np.full_like(self._cross, effect), np.array([1 / effect])

    def learn(self, frame: EarFrame) -> None:
        """Take a frame that was played at full gain, with the present correction."""
        heard, played, expected = frame.heard[self._band], frame.played[self._band], frame.expected[self._band]
        cancelled = self._assumed * played
        cancelling, left, expected = map(smoothed, (power(cancelled), power(heard), expected))
        usable = left < _HELPED * expected
        if left.sum() < _HELPED * expected.sum():
            usable |= expected > _AUDIBLE / len(expected) * expected.sum()
        usable &= cancelling > 0.5 * expected
        if expected @ usable <= _LEAST_SHARE * expected.sum():
            return
        weighted = usable * played.conj() / (left + _BEST_CANCELLATION * cancelling + TINY)
        self._evidence = _FORGETTING * self._evidence + (weighted * played).real
        self._cross = _FORGETTING * self._cross + weighted * (heard + cancelled)
        self._frames += 1

    def refit(self) -> None:
        """Update the correction, once a quarter second of new evidence is in. Call it just before a new bank."""
        if self._frames < _FRAMES_PER_FIT:
            return
        self._frames = 0
        best = int(np.argmin(power(self._fits) @ self._evidence - 2 * (self._fits.conj() @ self._cross).real))
        if best != self._chosen:
            self._choose_fit(best)
        fit = self._fits[best]
        weights, target = self._evidence * power(fit), self._cross * fit.conj()
        shares = self._bounded_shares(self._effects, weights, target, 1 / LARGEST_GAIN, np.inf)
        self.path, self._assumed, self._filter = shares @ self._copies, fit * (shares @ self._effects), np.ones(1)
        if not self._adopt(self.path):
            weights = power(self._cross) / (self._evidence + TINY)
            self._filter = self._bounded_shares(self._delays, weights, self._cross.conj(), 0, LARGEST_GAIN)
            inverse = self._filter @ self._delays
            self._assumed = inverse.conj() / np.maximum(power(inverse), 1e-3)
        self.gain = 1 / max(float(np.abs(self._assumed).min()), 1 / LARGEST_GAIN)

    def corrected(self, taps: Array) -> Array:
        """A bank's (K, L) taps as they are to be played."""
        if len(self._filter) == 1:
            return np.asarray(self._filter[0] * taps)
        return np.array([np.convolve(row, self._filter)[-self._lags[0] :][: len(row)] for row in taps])

    def _choose_fit(self, index: int) -> None:
        padded = np.pad(self._paths[index], len(self._lags) * 2)
        self._copies = np.array([padded[len(self._lags) * 2 - lag :][: self.longest_path] for lag in self._lags])
        self._chosen, self._effects = index, self._relative(self._copies, -self._lags[0])

    def _relative(self, paths: Array, reference: int) -> Array:
        """In-band responses of (S, G) paths, over that of one of them."""
        responses = frequency_response(paths, self._frequencies, self._rate)
        return np.asarray(responses * responses[reference].conj() / (power(responses[reference]) + TINY))

    def _bounded_shares(self, basis: Array, weights: Array, weighted_target: Array, least: float, most: float) -> Array:
        """`_shares` with |H| held within bounds, so that a loudspeaker that is unplugged is not driven ever harder."""
        shares = self._shares(basis, weights, weighted_target)
        response = shares @ basis
        size = np.abs(response) + TINY
        if least <= size.min() and size.max() <= most:
            return shares
        weights = weights + weights.mean() * ((size < least) | (size > most))
        return self._shares(basis, weights, weights * response * np.clip(size, least, most) / size)

    def _shares(self, basis: Array, weights: Array, weighted_target: Array) -> Array:
        """Real shares of (lags, F) responses whose sum H minimises Σ_f weights · |H − target|², near a plain gain."""
        evidence = weights.sum()
        gain = (np.abs(weighted_target).sum() + _PRIOR_EVIDENCE) / (evidence + _PRIOR_EVIDENCE)
        ridge = self._stiffness * evidence + _PRIOR_EVIDENCE
        equations = ((basis * weights) @ basis.conj().T).real + np.diag(ridge)
        return np.linalg.solve(equations, (basis.conj() @ weighted_target).real + ridge * gain * (self._lags == 0))
