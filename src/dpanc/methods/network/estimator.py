"""From blocks of sound to the network's bank, in constant memory."""

from collections.abc import Callable

import numpy as np
from scipy import fft

from dpanc.bank import FilterBank
from dpanc.device import Device
from dpanc.directions import Keep
from dpanc.dsp.arrays import Array
from dpanc.errors import InputError
from dpanc.methods.base import Estimator
from dpanc.methods.network.features import (
    OBSERVATION_SECONDS,
    analysis_rate,
    band_spectrum,
    direction_code,
    spectrogram,
)
from dpanc.methods.network.model_file import TrainedModel

SHORTEST_SECONDS = 0.096
PIECE_SECONDS = 4.0
PIECES = 8
_EMPTY_BAND = 1e-5  # of the peak: rounding error, or the leakage of an offset


class NetworkEstimator(Estimator):
    """A tracking one sees the last half second. Otherwise a long recording is cut into pieces of 4 s, and the bank
    is the mean of the banks for the 8 loudest, weighted by their energy."""

    def __init__(self, model_for: Callable[[float], TrainedModel], device: Device, *, tracking: bool) -> None:
        self._model_for, self._device, self._tracking = model_for, device, tracking
        self._piece = round((OBSERVATION_SECONDS if tracking else PIECE_SECONDS) * device.sample_rate)
        self._latest: list[Array] = []
        self._held = 0
        self._loudest: list[tuple[float, Array]] = []

    @property
    def samples_needed(self) -> int:
        return round(SHORTEST_SECONDS * self._device.sample_rate)

    def feed(self, references: Array, error: Array | None = None) -> None:
        self._latest.append(references.copy())
        self._held += references.shape[1]
        if self._tracking:
            while self._held - self._latest[0].shape[1] >= self._piece:
                self._held -= self._latest.pop(0).shape[1]
        elif self._held >= self._piece + self.samples_needed:
            ends = range(self._piece, self._held - self.samples_needed + 1, self._piece)
            *pieces, rest = np.split(self._joined(), ends, axis=1)
            ranked = self._loudest + [(_loudness(piece), piece.copy()) for piece in pieces]
            self._loudest = sorted(ranked, key=lambda entry: -entry[0])[:PIECES]
            self._latest, self._held = [rest], rest.shape[1]

    def bank(self, keep: Keep, weight: float, working: Array) -> FilterBank:
        device, model = self._device, self._model_for(weight)
        model.require_fits(device)
        taps, notes = np.zeros((device.channels, device.filter_length)), ()
        if working.all():
            taps = self._mean_taps(model, direction_code(keep[0].centre))
        elif self._tracking:
            notes = ("the network needs every microphone, so it plays nothing: the solver can go on without one",)
        else:
            dead = ", ".join(name for name, works in zip(device.channel_names, working, strict=True) if not works)
            raise InputError(f"the network needs every microphone, and there is no sound on {dead}: use the solver")
        return FilterBank(taps, device, keep, "network", model.weight, notes=notes)

    def _joined(self) -> Array:
        return np.concatenate(self._latest, axis=1) if len(self._latest) > 1 else self._latest[0]

    def _mean_taps(self, model: TrainedModel, direction: Array) -> Array:
        latest = self._joined()[:, -self._piece :] if self._tracking else self._joined()
        if not self._loudest:
            return self._taps(model, latest, direction)
        loudness, pieces = zip(*self._loudest, (_loudness(latest), latest), strict=True)
        shares = np.square(np.divide(loudness, max(loudness) or 1)) + 1e-30
        return np.asarray(np.average([self._taps(model, piece, direction) for piece in pieces], 0, shares))

    def _taps(self, model: TrainedModel, sound: Array, direction: Array) -> Array:
        device, peak = self._device, max(sound.max(), -sound.min())
        if not 1e-6 < peak < 1e6:  # single precision must hold its square
            sound, peak = sound / (peak or 1), 1.0
        spectrum = band_spectrum(sound, device.sample_rate, device.band)
        if np.vdot(spectrum, spectrum).real <= (_EMPTY_BAND * peak * sound.shape[1]) ** 2:
            return np.zeros((device.channels, device.filter_length))
        length = round(sound.shape[1] * analysis_rate(device) / device.sample_rate)
        spectra = model.spectra(spectrogram(spectrum, length, xp=np, fft=fft), direction)
        return np.fft.irfft(spectra, device.filter_length)


def _loudness(sound: Array) -> float:
    """The root of the energy about each channel's mean."""
    peak = float(np.abs(sound).max()) or 1.0
    return peak * float(np.sqrt(np.var(sound / peak, axis=1).sum() * sound.shape[1]))
