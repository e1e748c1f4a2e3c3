"""What is measured of one bank on one case. A measure gives numbers by name."""

import warnings
from collections.abc import Callable
from dataclasses import asdict
from importlib.util import find_spec
from typing import TypeAlias

import numpy as np
from scipy import fft

from dpanc.dsp.arrays import Array
from dpanc.errors import import_extra
from dpanc.experiments.cases import Case
from dpanc.metrics import EarSpectra, Scores, at_ear, measure

Measure: TypeAlias = Callable[[Array, Case], dict[str, float]]

DISTORTION_FLOOR_DB = -60.0  # a silent loudspeaker has no distortion at all, and one such case would carry the mean


def ear_spectra(taps: Array, case: Case) -> EarSpectra:
    return measure(taps, case.device, case.scored.noise, case.scored.desired, skip=case.lead_in)


def floored(scores: Scores) -> dict[str, float]:
    return asdict(scores) | {"distortion": max(scores.distortion, DISTORTION_FLOOR_DB)}


def three_metrics(taps: Array, case: Case) -> dict[str, float]:
    """`nr`, `distortion` and `snr_out`, in dB."""
    return floored(ear_spectra(taps, case).scores())


def every_metric(taps: Array, case: Case) -> dict[str, float]:
    """The three metrics, `delay_ms` and `correlation`, and for speech `stoi` if that extra is installed."""
    found = three_metrics(taps, case) | _alignment(taps, case)
    return found | _intelligibility(taps, case) if case.layout.desired == "speech" and has_stoi() else found


def has_stoi() -> bool:
    return find_spec("pystoi") is not None


def _alignment(taps: Array, case: Case) -> dict[str, float]:
    """The lag, up to the filter length, at which the desired sound after control is most like that before."""
    before, longest = case.scored.desired[-1].astype(float), case.device.filter_length
    after = at_ear(taps, case.device, case.scored.desired)[case.lead_in :]
    before = before[case.lead_in - longest :]
    n_fft = fft.next_fast_len(len(before), real=True)
    products = fft.irfft(fft.rfft(before, n_fft) * fft.rfft(after, n_fft).conj(), n_fft)[longest::-1]
    running = np.append(0, np.cumsum(before**2))
    energies = (running[len(after) :] - running[: longest + 1])[::-1] * (after @ after)
    correlations = products / np.sqrt(energies + 1e-60)
    lag = int(correlations.argmax())
    return {"delay_ms": 1000 * lag / case.device.sample_rate, "correlation": float(correlations[lag])}


def _intelligibility(taps: Array, case: Case) -> dict[str, float]:
    """STOI of all that the ear hears, against the desired sound as it arrives."""
    stoi, sound = import_extra("pystoi", extra="stoi").stoi, case.extended
    heard = at_ear(taps, case.device, sound.mixture)
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)  # with too few frames it only warns, and returns 1e-5
        try:
            return {"stoi": float(stoi(sound.desired[-1, case.lead_in :], heard[case.lead_in :], sound.sample_rate))}
        except RuntimeWarning:
            return {}
