"""Impulse responses at another rate, later by any fraction of a sample, or with minimum phase."""

import math
from fractions import Fraction

import numpy as np

from dpanc.dsp.arrays import Array

PASSBAND = 0.8  # of the lower Nyquist frequency: resampling is flat to −60 dB below it
_RINGING_SAMPLES = 16
_OUT_OF_BAND_WEIGHT = 1e-4
_CHUNK_VALUES = 1 << 20


def lead_needed(from_rate: float, to_rate: int, delays: Array) -> int:
    """Samples at `to_rate` by which resampling and `delays` (seconds) make a response ring before its start."""
    whole = np.abs(delays * to_rate - np.rint(delays * to_rate)).max() < 1e-6
    return 0 if from_rate == to_rate and whole else math.ceil(_RINGING_SAMPLES * max(to_rate / from_rate, 1))


def resampled_length(taps: int, from_rate: float, to_rate: int, delays: Array) -> int:
    """How many taps `resample_responses` gives."""
    seconds = taps / from_rate + float(delays.max())
    return math.ceil(seconds * to_rate - 1e-6) + lead_needed(from_rate, to_rate, delays)


def resample_responses(taps: Array, from_rate: float, to_rate: int, delays: Array) -> Array:
    """(..., N) responses at `to_rate`, each later by its (...) seconds and with the same gain at every frequency.

    The delays must include `lead_needed`, or what rings before time zero is lost.
    """
    paths, seconds = taps.reshape(-1, taps.shape[-1]), np.broadcast_to(delays, taps.shape[:-1]).ravel()
    length, lead = (
        resampled_length(paths.shape[1], from_rate, to_rate, seconds),
        lead_needed(from_rate, to_rate, seconds),
    )
    result = np.zeros((len(paths), length))
    if not lead:
        np.put_along_axis(result, np.rint(seconds * to_rate).astype(int)[:, None] + np.arange(paths.shape[1]), paths, 1)
        return result.reshape(*taps.shape[:-1], length)
    # Two FFTs of one duration share their bins, so the spectrum is carried from one to the other.
    ratio = Fraction(to_rate / from_rate).limit_denominator(4096)
    periods = math.ceil((length + lead) / ratio.numerator)
    periods += -periods % (1 << max(periods.bit_length() - 3, 0))  # few large prime factors
    n_from, n_to = periods * ratio.denominator, periods * ratio.numerator
    nyquist = min(n_from, n_to) / 2
    bins = np.arange(math.ceil(nyquist * 1.4))
    lowpass = _roll_off(bins / nyquist)
    for start in range(0, len(paths), step := max(_CHUNK_VALUES // max(n_from, n_to), 1)):
        chunk = slice(start, start + step)
        spectra = np.fft.rfft(paths[chunk], n_from)[:, np.minimum(bins, n_from - bins)]
        spectra.imag[:, bins > n_from / 2] *= -1
        distinct, which = np.unique(seconds[chunk], return_inverse=True)
        spectra *= (lowpass * np.exp(-2j * np.pi * to_rate / n_to * np.outer(distinct, bins)))[which]
        folded = bins[bins >= n_to / 2]
        spectra[:, n_to - folded] += spectra[:, folded].conj()
        result[chunk] = np.fft.irfft(spectra[:, : n_to // 2 + 1], n_to)[:, :length]
    return result.reshape(*taps.shape[:-1], length)


def causal_responses(taps: Array, from_rate: float, to_rate: int, delays: Array, top: float) -> Array:
    """As `resample_responses`, for paths that must gain no delay: they stay accurate up to `top` hertz.

    Cutting off what rings before time zero would change the response in band. Its effect there is put back by a causal
    correction c that minimises Σ_f v(f) |C(f) − E(f)|², where E is the part cut off and v is small above `top`.

    A path from a lower rate keeps its spectral images. A silent top would let filters play there unchecked.
    """
    if from_rate < to_rate:
        factor = math.ceil(to_rate / from_rate)
        taps, from_rate = np.kron(taps, np.eye(1, factor)[0]), from_rate * factor
    early = max(math.ceil(-delays.min() * to_rate - 1e-6), 0) + lead_needed(from_rate, to_rate, delays)
    whole = resample_responses(taps, from_rate, to_rate, delays + early / to_rate)
    if not early:
        return whole
    count = min(4 * early, 1024)
    causal = np.pad(whole[..., early:], [(0, 0)] * (taps.ndim - 1) + [(0, max(count + early - whole.shape[-1], 0))])
    edge, times = min(2.04 * top / to_rate, 1), np.arange(count)[:, None]
    gram = edge * np.sinc(edge * (times - times.T)) + _OUT_OF_BAND_WEIGHT * np.eye(count)
    cut = np.arange(-min(early, 1024), 0)
    causal[..., :count] += whole[..., early + cut] @ np.linalg.solve(gram, edge * np.sinc(edge * (times - cut))).T
    return causal


def minimum_phase(taps: Array, from_rate: float, to_rate: int, top: float) -> Array:
    """(..., N) responses as those at `to_rate` with the same magnitude and the least delay, by the folded cepstrum.

    A magnitude has no sign, so each takes the polarity of its original below `top` hertz.
    """
    length = math.ceil(taps.shape[-1] * to_rate / from_rate)
    n_from, n_to = (1 << (8 * size + 4096).bit_length() for size in (taps.shape[-1], length))
    given, wanted = np.fft.rfftfreq(n_from, 1 / from_rate), np.fft.rfftfreq(n_to, 1 / to_rate)
    result = np.empty((*taps.shape[:-1], length))
    for index in np.ndindex(taps.shape[:-1]):
        original = np.fft.rfft(taps[index], n_from)
        magnitude = np.interp(wanted, given, np.abs(original))
        cepstrum = np.fft.irfft(np.log(np.maximum(magnitude, 1e-5 * magnitude.max() + 1e-300)))
        cepstrum[1 : n_to // 2] *= 2
        spectrum = np.exp(np.fft.rfft(cepstrum[: n_to // 2 + 1], n_to))
        likeness = np.fft.irfft((np.interp(wanted, given, original) * spectrum.conj())[wanted <= top], 4 * n_to)
        result[index] = np.fft.irfft(spectrum)[:length] * (1 if likeness.max() >= -likeness.min() else -1)
    return result


def _roll_off(relative: Array) -> Array:
    """Falls from 1 to 0 about the Nyquist frequency, at which `relative` is 1: a sinc under a Gaussian window."""
    return np.array([math.erfc(value) / 2 for value in (relative - 1) * 2.2 / (1 - PASSBAND)])
