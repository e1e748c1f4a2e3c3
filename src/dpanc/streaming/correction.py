"""Learns how the true secondary path differs from the described one, and undoes that with a short filter."""

import numpy as np

from dpanc.device import Device
from dpanc.dsp.arrays import Array
from dpanc.streaming.ear import EarAnalyser, EarFrame, power, smoothed

LARGEST_GAIN = 2.0
_FILTER_SECONDS, _MOST_TAPS = 0.004, 256
_FORGETTING = 0.96  # for each frame that holds evidence: a memory of 0.8 s
_FRAMES_PER_FIT = 8
_BEST_CANCELLATION = 0.01
_RIDGE, _RIDGE_SECONDS = 1e-3, 0.0005
_PRIOR_EVIDENCE = 30.0


class PathCorrection:
    """The causal filter c that makes M C ≈ 1, where M is the true secondary path over the described one.

    Where the bank cancels nearly all that reaches the ear, d ≈ −U / C, so the ear hears E = M U − U / C. Regressing
    E + U / C on U gives M. No probe noise is played, and bins that the desired sound dominates are not used.

    Attributes:
        taps: c.
        peak_gain: the largest |C|.
        path: the estimate of the true secondary path, G / C.
    """

    def __init__(self, device: Device, analyser: EarAnalyser) -> None:
        self._secondary, self._in_band, self._n_fft = device.secondary_path, analyser.in_band, analyser.samples
        lags = np.arange(min(round(_FILTER_SECONDS * device.sample_rate), _MOST_TAPS))
        self._apart = np.abs(lags - lags[:, None])
        self._ridge = _RIDGE * (1 + (lags / (_RIDGE_SECONDS * device.sample_rate)) ** 2)
        self.restart(1.0)

    def restart(self, gain: float) -> None:
        """Forget the evidence, and correct by a plain `gain`."""
        self._evidence, self._cross = np.zeros(len(self._in_band)), np.zeros(len(self._in_band), complex)
        self._frames = 0
        self._adopt(np.array([gain]))

    def learn(self, frame: EarFrame) -> None:
        """Take a frame that was played at full gain through the present `taps`."""
        uncorrected = frame.played * self._inverse
        cancelling = smoothed(power(uncorrected))
        usable = self._in_band & (cancelling > 0.5 * smoothed(frame.expected))
        if not usable.any():
            return
        precision = usable / (smoothed(power(frame.heard)) + _BEST_CANCELLATION * cancelling + np.finfo(float).tiny)
        self._evidence = _FORGETTING * self._evidence + precision * power(frame.played)
        self._cross = _FORGETTING * self._cross + precision * (frame.heard + uncorrected) * frame.played.conj()
        self._frames += 1

    def refit(self) -> None:
        """Once a quarter second of new evidence is in, minimise Σ_f evidence · |M C − 1|², with long lags held back."""
        if self._frames < _FRAMES_PER_FIT:
            return
        self._frames = 0
        weights = power(self._cross) / (self._evidence + np.finfo(float).tiny)
        lags, target = np.fft.irfft([weights, self._cross.conj()], self._n_fft)[:, : len(self._ridge)]
        prior = _PRIOR_EVIDENCE / self._n_fft
        gain = min((2 * np.abs(self._cross).sum() / self._n_fft + prior) / (lags[0] + prior), LARGEST_GAIN)
        ridge = self._ridge * lags[0] + prior
        target[0] += ridge[0] * gain
        taps = np.linalg.solve(lags[self._apart] + np.diag(ridge), target)
        peak = np.abs(np.fft.rfft(taps, self._n_fft)).max()
        self._adopt(taps / max(peak / LARGEST_GAIN, 1))

    def corrected(self, bank: Array) -> Array:
        """(K, L) taps filtered by c, and cut back to L."""
        if len(self.taps) == 1:
            return np.asarray(self.taps[0] * bank)
        n_fft = 1 << (bank.shape[1] + len(self.taps)).bit_length()
        return np.fft.irfft(np.fft.rfft(bank, n_fft) * np.fft.rfft(self.taps, n_fft), n_fft)[:, : bank.shape[1]]

    def _adopt(self, taps: Array) -> None:
        length = len(self._secondary) + len(self._ridge)
        finer = -(-4 * length // self._n_fft)
        response = np.fft.rfft(taps, finer * self._n_fft)
        inverse = response.conj() / np.maximum(power(response), 1e-3)
        self.taps, self._inverse = taps, inverse[::finer]
        self.peak_gain = float(np.abs(response).max())
        self.path = np.fft.irfft(np.fft.rfft(self._secondary, finer * self._n_fft) * inverse)[:length]
