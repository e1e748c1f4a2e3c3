"""Impulse responses from recordings of an exponential sweep."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from dpanc.analysis.health import ChannelHealth
from dpanc.device.core import whole_rate
from dpanc.dsp.arrays import Array, real_array
from dpanc.dsp.spectra import decibels
from dpanc.errors import InputError

LONGEST_SWEEP_SECONDS = 120.0
LOWEST_HERTZ = 10.0
_FADE_SECONDS = 0.001
_LEAD_SECONDS = 0.002
_LATEST_ARRIVAL_SECONDS = 0.25
_LEAST_CREST_DB = 20.0  # the highest of a million samples of noise is 14 dB above their mean


@dataclass(frozen=True, eq=False)
class Measurement:
    """Responses in digital units, full scale out to full scale in.

    Attributes:
        responses: (C, N), for the recording's `channels`: all but the loop-back.
        snr: (C,) dB, each response's energy over that of the noise in it.
        arrivals: (C,) seconds from the response's start to its highest peak.
        removed: seconds by which time zero lies after the start of the recording.
    """

    responses: Array
    sample_rate: int
    channels: tuple[int, ...]
    snr: Array
    arrivals: Array
    removed: float


def exponential_sweep(
    sample_rate: int = 48_000, duration: float = 3.0, level: float = -20.0, *, silence: float = 1.0
) -> Array:
    """sin(2π f₁ T (exp(t / T) − 1)) from 10 Hz to half the rate, peaking at `level` dBFS, then `silence` seconds."""
    rate = whole_rate(sample_rate)
    if not 0.1 <= duration <= LONGEST_SWEEP_SECONDS:
        raise InputError(f"a sweep lasts 0.1 to {LONGEST_SWEEP_SECONDS:g} seconds, not {duration:g}")
    if not -120 <= level <= 0:
        raise InputError(f"the level is in dB below full scale, from −120 to 0, and cannot be {level:g}")
    times = np.arange(round(duration * rate)) / rate
    growth = duration / math.log(rate / 2 / LOWEST_HERTZ)
    phase = 2 * np.pi * LOWEST_HERTZ * growth * np.expm1(times / growth)
    # Near half the rate the sweep meets its alias. Ending at π/4 makes the two add, where they could leave a null.
    sweep = np.sin(phase * (np.round(phase[-1] / np.pi) + 0.25) * np.pi / phase[-1])
    sweep *= np.minimum((times[-1] - times) / _FADE_SECONDS, 1) * 10 ** (level / 20)
    return np.pad(sweep, (0, round(silence * rate)))


def deconvolve(
    recording: ArrayLike,
    sweep: ArrayLike,
    sample_rate: int,
    *,
    loopback: int | None = None,
    align: bool = False,
    length: float = 0.1,
) -> Measurement:
    """The responses that turned `sweep` (n,) into a `recording` (C, m), kept for `length` seconds after they arrive.

    Time zero is when the sweep reaches the `loopback` channel. With `align` it is just before the first arrival, which
    loses the latency. Otherwise it is the recording's first sample.
    """
    heard, played = real_array(recording, "the recording", dimensions=(2,)), real_array(sweep, "sweep", dimensions=(1,))
    microphones = _microphones(heard, loopback, align)
    if not played.any() or not 0.001 <= length <= 10:
        raise InputError("the sweep must not be silent, and the length must be 0.001 to 10 seconds")
    played = played[: np.flatnonzero(np.abs(played) > 1e-3 * np.abs(played).max())[-1] + 2]
    complete = heard.shape[1] - len(played)  # the recording holds the whole sweep for lags up to this
    kept = round(length * sample_rate)
    n_fft = int(fft.next_fast_len(max(heard.shape[1], len(played)) + len(played) // 4, real=True))
    sounds = np.zeros((len(heard) + 1, n_fft), np.float32)  # rows of one transform share vector instructions
    sounds[:-1, : heard.shape[1]], sounds[-1, : len(played)] = heard, played
    spectra = fft.rfft(sounds)
    spectra[:-1] *= _inverse(spectra[-1], 1e-4)
    removed = 0
    if loopback is not None:
        removed, correction = _loopback_correction(spectra[loopback], n_fft, complete)
        spectra[:-1] *= correction
    lags = fft.irfft(spectra, n_fft)[microphones]
    first = _first_arrival(lags, complete - removed + kept)
    if align:
        removed = max(first - round(_LEAD_SECONDS * sample_rate), 0)
        lags, first = lags[:, removed:], first - removed
    if first > _LATEST_ARRIVAL_SECONDS * sample_rate:
        raise InputError(
            f"the sweep arrives after {first / sample_rate:.2f} s, which no path takes: "
            "name a loop-back channel with --loopback, or give --align where only the delays between channels matter"
        )
    end, spare = first + kept, complete - removed - first - kept
    if spare < kept // 2:
        raise InputError(
            f"the recording stops {(kept // 2 - spare) / sample_rate:.2f} s too soon after the sweep: "
            "record for longer, or give a shorter --length"
        )
    responses = lags[:, :end].astype(float)
    noise = end * np.mean(
        lags[:, end + spare // 2 : end + min(spare, spare // 2 + 4 * kept)].astype(float) ** 2, axis=1
    )
    snr = decibels(np.maximum(np.sum(responses**2, axis=1) - noise, 0.01 * noise), noise)
    arrivals = np.abs(responses).argmax(axis=1) / sample_rate
    return Measurement(responses, sample_rate, tuple(microphones), snr, arrivals, removed / sample_rate)


def _microphones(heard: Array, loopback: int | None, align: bool) -> list[int]:
    if len(heard) > heard.shape[1]:
        raise InputError(f"the recording has shape {heard.shape}, which looks transposed: pass (channel, time)")
    if loopback is not None and align:
        raise InputError("--loopback and --align each set time zero: give one of them")
    microphones = [channel for channel in range(len(heard)) if channel != loopback]
    if not microphones or (loopback is not None and len(microphones) == len(heard)):
        raise InputError(
            f"the recording has {len(heard)} channel(s), numbered from 0: "
            "the loop-back must be one of them, beside at least one microphone"
        )
    health = ChannelHealth(len(heard))
    health.feed(heard)
    if health.clipped.any():
        raise InputError(f"channel {health.clipped.argmax()} clips, which spoils its response: record at a lower level")
    return microphones


def _inverse(spectrum: Array, loading: float) -> Array:
    """1 / spectrum, falling to zero where the power is `loading` times its typical value or less."""
    power = np.abs(spectrum) ** 2
    return np.asarray(spectrum.conj() / (power + loading * _typical(power) + 1e-30))


def _typical(values: Array) -> float:
    """The median over octaves, so that a sweep or a card that stops short of half the rate does not pull it down."""
    return float(np.median(values[np.geomspace(len(values) / 200, len(values) - 1, 512).astype(int)]))


def _loopback_correction(spectrum: Array, n_fft: int, complete: int) -> tuple[int, Array]:
    """The loop-back's delay in samples, and the filter that undoes it and the card's response but keeps its gain."""
    response = fft.irfft(spectrum, n_fft)
    delay = int(np.abs(response).argmax())
    gain = _typical(level := np.abs(spectrum))
    if not _has_peak(response[None])[0] or _typical(np.abs(level - gain)) > 0.1 * gain:
        raise InputError("the loop-back channel does not hold the plain sweep: check its number, from 0, and its cable")
    _require_whole(delay, complete)
    return delay, (np.sign(response[delay]) * gain * _inverse(spectrum, 1e-3)).astype(np.complex64)


def _has_peak(lags: Array) -> Array:
    return np.asarray(decibels(np.abs(lags).max(axis=1) ** 2, np.mean(lags**2, axis=1)) > _LEAST_CREST_DB)


def _first_arrival(lags: Array, latest: int) -> int:
    """The earliest lag at which any channel that heard the sweep reaches a third of its peak."""
    magnitudes = np.abs(lags[_has_peak(lags)])
    if not len(magnitudes):
        raise InputError("the recording does not hold this sweep: check that it is the file that was played")
    _require_whole(int(magnitudes.argmax(axis=1).max()), latest)
    return int((magnitudes > magnitudes.max(axis=1, keepdims=True) / 3).argmax(axis=1).min())


def _require_whole(lag: int, latest: int) -> None:
    if lag > latest:  # a lag before zero has wrapped round to the end
        raise InputError(
            "the recording misses part of the sweep, or a microphone hears it before the loop-back: "
            "record from before the sweep until a second after it, and check the loop-back's number"
        )
