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
from dpanc.methods.network.features import analysis_rate, band_spectrum, direction_code
from dpanc.methods.network.model_file import TrainedModel
from dpanc.methods.network.stft import stft_channels
from dpanc.methods.solver.limits import limits_of

SHORTEST_SECONDS = 0.096
TRACKING_SECONDS = 0.256  # half a second lags behind a moving noise, and gains little on a still one
PIECE_SECONDS = 4.0
PIECES = 8
_LIMITS_HERTZ = 32  # the limits are checked on a grid twice as fine
_TOO_LOUD = "the network's bank passed the limit on the drive or on the level outside the band"
_EMPTY_BAND = 1e-5  # of the peak: rounding error, or the leakage of an offset


class NetworkEstimator(Estimator):
    """A tracking one sees the last 256 ms. Otherwise a long recording is cut into pieces of 4 s, and the bank
    is the mean of the banks for the 8 loudest, weighted by their energy."""

    def __init__(self, model_for: Callable[[float], TrainedModel], device: Device, *, tracking: bool) -> None:
        self._model_for, self._device, self._tracking = model_for, device, tracking
        self._piece = round((TRACKING_SECONDS if tracking else PIECE_SECONDS) * device.sample_rate)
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
        device.field.require_served(np.array([keep[0].centre]))
        taps = np.zeros((device.channels, device.filter_length))
        if working.all():
            taps, notes = _within_limits(self._mean_taps(model, direction_code(keep[0].centre)), device, model)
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
        spectra = model.spectra(stft_channels(fft.irfft(spectrum, length)), direction)
        return np.asarray(fft.irfft(spectra, device.filter_length))


def _within_limits(taps: Array, device: Device, model: TrainedModel) -> tuple[Array, tuple[str, ...]]:
    """Turn down a bank that passes the solver's safety limits. The rise is convex in the gain, and zero at none."""
    rise, drive = limits_of(device, max(device.filter_length, device.sample_rate // _LIMITS_HERTZ)).excess(taps)
    if (excess := max(rise.max(initial=0), drive.max() ** 0.5)) <= 1:
        return taps, ()
    if not model.guards_level:
        return taps, (f"{_TOO_LOUD}, as its recipe allows: use it for comparison, not at an ear",)
    return taps / excess, (f"{_TOO_LOUD}, so it was turned down and cancels less: train it longer for this device",)


def _loudness(sound: Array) -> float:
    """The root of the energy about each channel's mean."""
    peak = float(np.abs(sound).max()) or 1.0
    return peak * float(np.sqrt(np.var(sound / peak, axis=1).sum() * sound.shape[1]))
