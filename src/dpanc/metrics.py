"""The paper's three metrics, measured on signals or predicted from a scene's statistics."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from dpanc.device import Device
from dpanc.dsp.arrays import Array, real_array, require_channels
from dpanc.dsp.spectra import decibels, fractional_octaves, frequency_response, in_band, tapered_ends
from dpanc.errors import InputError
from dpanc.objective import SceneEstimate, control_response

_EDGE_SECONDS = 0.008  # a taper this long keeps strong low bands from leaking into weak high ones


@dataclass(frozen=True)
class Scores:
    """In dB, within the band: NR = ‖d_n‖² / ‖e_n‖², distortion = ‖e_d − d_d‖² / ‖d_d‖², SNR_out = ‖e_d‖² / ‖e_n‖²."""

    nr: float
    distortion: float
    snr_out: float


@dataclass(frozen=True, eq=False)
class EarSpectra:
    """Power at the ear at each of `frequencies` (F,), all within the band. The metrics are ratios of their sums."""

    frequencies: Array
    noise_before: Array
    noise_after: Array
    desired_before: Array
    desired_after: Array
    desired_change: Array

    def scores(self, bins: Array | slice = slice(None)) -> Scores:
        """The three metrics over the whole band, or over some of its bins."""
        residual = self.noise_after[bins].sum()
        return Scores(
            float(decibels(self.noise_before[bins].sum(), residual)),
            float(decibels(self.desired_change[bins].sum(), self.desired_before[bins].sum())),
            float(decibels(self.desired_after[bins].sum(), residual)),
        )

    def by_octave(self, *, per_octave: int = 1) -> dict[float, Scores]:
        """The three metrics in each octave band, by centre frequency."""
        centres, members = fractional_octaves(self.frequencies, per_octave=per_octave)
        return {float(centre): self.scores(bins) for centre, bins in zip(centres, members, strict=True)}


def at_ear(taps: Array, device: Device, sound: Array) -> Array:
    """e = d + g * Σ_k w_k * x_k, from rest: (K, L) taps and (K + 1, N) sound, error microphone last, give (N,)."""
    from scipy import fft

    length = sound.shape[-1]
    n_fft = fft.next_fast_len(length + taps.shape[-1] + len(device.secondary_path), real=True)
    added = control_response(fft.rfft(taps, n_fft), fft.rfft(device.secondary_path, n_fft), fft.rfft(sound, n_fft))
    return np.asarray(sound[-1] + fft.irfft(added, n_fft)[:length])


def measure(
    taps: Array, device: Device, noise: ArrayLike, desired: ArrayLike, *, skip: int | None = None
) -> EarSpectra:
    """Run the filters over separated `noise` and `desired` sound, each (K + 1, N) with the error microphone last.

    The first `skip` samples are not scored; by default, those during which the filters fill.
    """
    skip = taps.shape[-1] + len(device.secondary_path) - 2 if skip is None else skip
    parts = [real_array(part, "a component", dimensions=(2,)) for part in (noise, desired)]
    for part in parts:
        require_channels(part, device.channels + 1, "a component (references, then the error microphone)")
    edge = round(_EDGE_SECONDS * device.sample_rate)
    length = parts[0].shape[1] - skip
    if parts[0].shape != parts[1].shape or length < 2 * edge:
        raise InputError(f"noise and desired sound must be equally long, and at least {skip + 2 * edge} samples")
    signals = np.stack([signal[skip:] for part in parts for signal in (part[-1], at_ear(taps, device, part))])
    signals *= tapered_ends(length, edge)
    frequencies = np.fft.rfftfreq(length, 1 / device.sample_rate)
    band = in_band(frequencies, device.band)
    spectra = np.fft.rfft(signals)[:, band]
    return EarSpectra(frequencies[band], *np.abs([*spectra, spectra[3] - spectra[2]]) ** 2)


def score(taps: Array, device: Device, noise: ArrayLike, desired: ArrayLike, *, skip: int | None = None) -> Scores:
    """The three metrics over the whole band. Arguments are those of `measure`."""
    return measure(taps, device, noise, desired, skip=skip).scores()


def predict(taps: Array, device: Device, scene: SceneEstimate) -> EarSpectra:
    """What the filters would do to a scene with these statistics: hᵀ Φ h*, with h = (G W_1, … G W_K, 1)."""
    frequencies = scene.frequencies
    control = device.secondary_response(frequencies) * frequency_response(taps, frequencies, device.sample_rate)
    added, total = (np.vstack([control, np.full(len(frequencies), direct)]) for direct in (0, 1))

    def power(cross_spectra: Array, weights: Array) -> Array:
        return np.asarray(np.einsum("kf,fkl,lf->f", weights, cross_spectra, weights.conj()).real)

    return EarSpectra(
        frequencies,
        scene.noise[:, -1, -1].real,
        power(scene.noise, total),
        scene.desired[:, -1, -1].real,
        power(scene.desired, total),
        power(scene.desired, added),
    )


def directional_power(taps: Array, device: Device, azimuths: ArrayLike, frequencies: Array) -> tuple[Array, ...]:
    """For unit sound from each of (A,) directions: the power at the ear before, after, and of the change; (A, F)."""
    responses = device.responses(azimuths, frequencies)
    filters = frequency_response(taps, frequencies, device.sample_rate)
    added = control_response(filters, device.secondary_response(frequencies), responses)
    return tuple(np.abs(part) ** 2 for part in (responses[:, -1], responses[:, -1] + added, added))


def by_direction(taps: Array, device: Device, azimuths: ArrayLike) -> tuple[Array, Array]:
    """NR and distortion in dB, each (A,), of white in-band sound from each direction alone, with no sensor noise."""
    frequencies = np.fft.rfftfreq(max(4 * taps.shape[-1], device.sample_rate // 8), 1 / device.sample_rate)
    powers = directional_power(taps, device, azimuths, frequencies[in_band(frequencies, device.band)])
    before, after, change = (power.sum(axis=1) for power in powers)
    return decibels(before, after), decibels(change, before)
