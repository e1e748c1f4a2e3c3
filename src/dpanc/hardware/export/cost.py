"""What a number format, or feedback that is left in, costs in NR and distortion."""

from dataclasses import dataclass, replace

import numpy as np

from dpanc.bank import FilterBank
from dpanc.dsp.arrays import Array
from dpanc.dsp.spectra import decibels, frequency_response, in_band
from dpanc.hardware.export.fixed_point import FixedBank
from dpanc.hardware.export.stability import closed_loop
from dpanc.metrics import predict
from dpanc.objective import SceneEstimate

LEVELS_DB = (0.0, -40.0)
CREST_FACTOR = 4.0  # a second of Gaussian sound peaks at about four times its RMS
_SENSOR_NOISE = 1e-3


@dataclass(frozen=True)
class Cost:
    """Predicted dB in one number format, with the loudest reference peaking at `level` dBFS (None: at any level)."""

    numbers: str
    level: float | None
    nr: float
    distortion: float
    nr_lost: float
    distortion_added: float


def scene_of(bank: FilterBank) -> SceneEstimate:
    """The scene that the bank found. Failing that: white noise from all round, and as much from the kept directions."""
    if bank.scene is not None:
        return bank.scene
    device = bank.device
    frequencies = np.fft.rfftfreq(2 * max(bank.taps.shape[1], device.sample_rate // 32), 1 / device.sample_rate)
    frequencies = frequencies[in_band(frequencies, device.band)]

    def white_from(azimuths: Array) -> Array:
        responses = device.responses(azimuths, frequencies).transpose(2, 1, 0)
        return np.asarray(responses @ responses.conj().swapaxes(1, 2) / len(azimuths))

    noise = white_from(device.field.directions(15))
    kept = white_from(np.array([sector.centre for sector in bank.keep])) if bank.keep else np.zeros_like(noise)
    return SceneEstimate(frequencies, noise * (1 + _SENSOR_NOISE * np.eye(device.channels + 1)), kept)


def float_cost(bank: FilterBank, scene: SceneEstimate) -> Cost:
    """The cost of single-precision taps."""
    return _cost("float32", None, bank, scene, bank.taps.astype(np.float32).astype(float), 0.0)


def feedback_cost(bank: FilterBank, scene: SceneEstimate, paths: Array) -> Cost:
    """The cost of leaving the feedback through (K, N) `paths` in the references."""
    return _cost("feedback left in", None, bank, scene, closed_loop(bank.taps, paths), 0.0)


def fixed_cost(bank: FilterBank, scene: SceneEstimate, fixed: FixedBank, level: float) -> Cost:
    """The cost of rounded taps, and of rounding the input, each channel's output and the drive.

    Each rounding adds white noise of power q² / 12, so the ear gets |G|² (Σ_k |W_k|² + Σ_k scale_k² + 1) q² / 12.
    """
    device, frequencies = bank.device, scene.frequencies
    filters = np.abs(frequency_response(fixed.float_taps, frequencies, device.sample_rate)) ** 2
    paths = np.abs(device.secondary_response(frequencies)) ** 2 * (filters.sum(axis=0) + np.sum(fixed.scales**2) + 1)
    share_of_each_bin = 2 * (device.band[1] - device.band[0]) / device.sample_rate / len(frequencies)
    full_scale_power = _loudest_reference(scene) * CREST_FACTOR**2 / 10 ** (level / 10)
    rounding = paths * share_of_each_bin * full_scale_power * 4.0**-fixed.bits / 12
    return _cost(f"Q{fixed.bits}", level, bank, scene, fixed.float_taps, rounding)


def drive_level(bank: FilterBank, scene: SceneEstimate) -> float:
    """By how many dB the drive exceeds the loudest reference in this scene."""
    filters = frequency_response(bank.taps, scene.frequencies, bank.sample_rate)
    sound = (scene.noise + scene.desired)[:, :-1, :-1]
    return float(decibels(np.einsum("kf,fkl,lf->", filters, sound, filters.conj()).real, _loudest_reference(scene)))


def _loudest_reference(scene: SceneEstimate) -> float:
    return float(np.einsum("fkk->k", scene.noise + scene.desired).real[:-1].max())


def _cost(
    numbers: str, level: float | None, bank: FilterBank, scene: SceneEstimate, taps: Array, rounding: Array | float
) -> Cost:
    exact = predict(bank.taps, bank.device, scene).scores()
    ear = predict(taps, bank.device, scene)
    scores = replace(ear, noise_after=ear.noise_after + rounding).scores()
    return Cost(
        numbers, level, scores.nr, scores.distortion, exact.nr - scores.nr, scores.distortion - exact.distortion
    )
