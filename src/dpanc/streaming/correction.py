"""Learns how the true secondary path differs from the described one, and has the banks make up for it."""

from collections.abc import Callable

import numpy as np

from dpanc.device import Device
from dpanc.dsp.arrays import Array
from dpanc.streaming.ear import TINY, EarAnalyser, EarFrame, power, smoothed

LARGEST_GAIN = 2.0
_SECONDS_AFTER, _SECONDS_BEFORE = 0.004, 0.001
_MOST_TAPS = 256
_FORGETTING = 0.96  # for each frame that holds evidence: a memory of 0.8 s
_FRAMES_PER_FIT = 8
_BEST_CANCELLATION = 0.01
_RIDGE, _RIDGE_SECONDS = 1e-3, 0.0005
_PRIOR_EVIDENCE = 30.0


class PathCorrection:
    """Finds M, the true secondary path over the described one G, with no probe noise.

    A bank made for the path G M̂ that cancels nearly all the sound at the ear has d ≈ −M̂ U, with U = G Y. The ear then
    hears E = (M − M̂) U, so regressing E + M̂ U on U gives M. Bins that the desired sound dominates are not used.

    Args:
        adopt: offers the method a path to design for, and says whether it will. If not, its taps are filtered by a
            short causal c with M C ≈ 1, which cannot make up for as much of a delay.

    Attributes:
        path: the secondary path that the corrected banks suit.
        gain: the most by which the correction raises the drive in the band.
    """

    def __init__(self, device: Device, analyser: EarAnalyser, adopt: Callable[[Array], bool]) -> None:
        self._secondary, self._adopt = device.secondary_path, adopt
        self._in_band, self._n_fft = analyser.in_band, analyser.samples
        self._after, self._before = (
            min(round(seconds * device.sample_rate), _MOST_TAPS) for seconds in (_SECONDS_AFTER, _SECONDS_BEFORE)
        )
        self._ridge_samples = _RIDGE_SECONDS * device.sample_rate
        self.longest_path = len(self._secondary) + self._after
        self._finer = -(-2 * self.longest_path // self._n_fft)
        self._described = np.fft.rfft(self._secondary, self._finer * self._n_fft)
        self.path, self.gain = self._secondary, 1.0
        self._assumed, self._filter = np.ones(len(self._in_band), complex), np.ones(1)
        self._forget()

    def restart(self, effect: float) -> None:
        """Forget the evidence, and take M to be the plain gain `effect`."""
        self._forget()
        self.path, self.gain = effect * self._secondary, 1 / effect
        self._assumed = np.full(len(self._in_band), effect, complex)
        self._filter = np.array([1.0 if self._adopt(self.path) else 1 / effect])

    def learn(self, frame: EarFrame) -> None:
        """Take a frame that was played at full gain, with the present correction."""
        cancelled = self._assumed * frame.played
        cancelling = smoothed(power(cancelled))
        usable = self._in_band & (cancelling > 0.5 * smoothed(frame.expected))
        if not usable.any():
            return
        weighted = (
            usable * frame.played.conj() / (smoothed(power(frame.heard)) + _BEST_CANCELLATION * cancelling + TINY)
        )
        self._evidence = _FORGETTING * self._evidence + (weighted * frame.played).real
        self._cross = _FORGETTING * self._cross + weighted * (frame.heard + cancelled)
        self._frames += 1

    def refit(self) -> None:
        """Update the correction, once a quarter second of new evidence is in. Call it just before a new bank."""
        if self._frames < _FRAMES_PER_FIT:
            return
        self._frames = 0
        effect = self._smooth_fit(self._evidence, self._cross, np.arange(-self._before, self._after))
        # A loudspeaker that seems to have gone quiet, perhaps unplugged, is not driven ever harder.
        effect *= np.maximum(1 / (LARGEST_GAIN * np.abs(effect) + TINY), 1)
        path = self._causal(effect)
        if self._adopt(path):
            self._filter = np.ones(1)
        else:
            weights = power(self._cross) / (self._evidence + TINY)
            inverse = self._smooth_fit(weights, self._cross.conj(), np.arange(self._after))
            inverse /= max(np.abs(inverse).max() / LARGEST_GAIN, 1)
            self._filter = np.fft.irfft(inverse)[: self._after]
            effect = inverse.conj() / np.maximum(power(inverse), 1e-3)
            path = self._causal(effect)
        self.path, self._assumed = path, effect[:: self._finer]
        self.gain = min(float(1 / np.abs(self._assumed[self._in_band]).min()), LARGEST_GAIN)

    def corrected(self, taps: Array) -> Array:
        """A bank's (K, L) taps as they are to be played."""
        if len(self._filter) == 1:
            return np.asarray(self._filter[0] * taps)
        n_fft = 1 << (taps.shape[1] + len(self._filter)).bit_length()
        return np.fft.irfft(np.fft.rfft(taps, n_fft) * np.fft.rfft(self._filter, n_fft))[:, : taps.shape[1]]

    def _forget(self) -> None:
        self._evidence, self._cross = np.zeros(len(self._in_band)), np.zeros(len(self._in_band), complex)
        self._frames = 0

    def _smooth_fit(self, weights: Array, weighted_target: Array, lags: Array) -> Array:
        """The response of the taps at `lags` that minimise Σ_f weights · |H − target|², drawn towards a plain gain."""
        correlation, target = np.fft.irfft([weights, weighted_target])
        prior = _PRIOR_EVIDENCE / self._n_fft
        gain = (2 * np.abs(weighted_target).sum() / self._n_fft + prior) / (correlation[0] + prior)
        ridge = _RIDGE * correlation[0] * (1 + (lags / self._ridge_samples) ** 2) + prior
        taps = np.zeros(self._finer * self._n_fft)
        equations = correlation[lags[:, None] - lags] + np.diag(ridge)
        taps[lags] = np.linalg.solve(equations, target[lags] + ridge * gain * (lags == 0))
        return np.fft.rfft(taps)

    def _causal(self, effect: Array) -> Array:
        return np.fft.irfft(self._described * effect)[: self.longest_path]
