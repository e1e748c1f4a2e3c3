"""Does a prototype do what its bank predicts? Recordings at the ear, control off and on, by octave band."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, tee
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from dpanc.analysis.covariance import Covariance, frame_length
from dpanc.analysis.health import ChannelHealth
from dpanc.bank import FilterBank
from dpanc.device import Device
from dpanc.dsp.arrays import Array, real_array
from dpanc.dsp.fir import filter_blocks
from dpanc.dsp.resample import resample_blocks
from dpanc.dsp.spectra import decibels, fractional_octaves, frequency_response
from dpanc.errors import InputError

Sound: TypeAlias = ArrayLike | Iterator[Array]

MIN_SECONDS = 1.0
QUIET_BAND_DB = -30.0
_FRAME_FACTOR = 4  # enough to resolve the lowest octaves
_BLOCK = 1 << 14
_DRIVE_FACTORS = np.arange(-100, 101) / 50
_DELAYS = np.arange(-50, 51) * 1e-5
_WELL_EXPLAINED_DB = 1.0
_LEAST_FALL_DB = 3.0

logger = logging.getLogger("dpanc")


@dataclass(frozen=True)
class Band:
    """One octave, in dB: its `share` of the sound with control off, and the fall in level with control on.

    `agrees` is None for a band with too little sound to judge.
    """

    centre: float
    share: float
    measured: float
    predicted: float
    agrees: bool | None


@dataclass(frozen=True)
class Fault:
    """An error of the loudspeaker's path that accounts for a measurement. Levels alone do not show an error's sign.

    Attributes:
        level: by what fraction the drive is too quiet or too loud.
        timing: by how many seconds it is late or early.
    """

    inverted: bool
    level: float
    timing: float

    def __str__(self) -> str:
        if self.inverted:
            return "inverted: play it without changing its sign, and check the loudspeaker's wiring"
        if self.level > 0.9:
            return "not playing at all"
        level, timing = f"{self.level:.0%} too quiet or too loud", f"{self.timing * 1e6:.0f} µs late or early"
        if self.level >= 0.05 and self.timing:
            return f"{level} and {timing}"
        return timing if self.timing else level


@dataclass(frozen=True)
class Verification:
    """`measured` and `predicted` are the fall in level over the whole band, in dB."""

    bands: tuple[Band, ...]
    measured: float
    predicted: float
    fault: Fault | None

    @property
    def agrees(self) -> bool:
        return all(band.agrees is not False for band in self.bands)


@dataclass(frozen=True, eq=False)
class _Forecast:
    """For the sound d at the ear and what the loudspeaker adds, c: E|d|², E|c|² and E[c d*], each (F,)."""

    direct: Array
    added: Array
    cross: Array

    def after(self, factor: Array | float = 1.0) -> Array:
        """E|d + factor · c|². `factor` broadcasts to (..., F)."""
        return np.asarray(self.direct + np.abs(factor) ** 2 * self.added + 2 * (factor * self.cross).real)


def verify(
    bank: FilterBank, off: Sound, on: Sound, sample_rate: float, *, playing: str = "noise", tolerance: float = 3.0
) -> Verification:
    """Compare the fall in level at the ear with the bank's prediction.

    Args:
        off: the ear with control off, (N,); or (K + 1, N), the references and then the ear; or an iterator of such
            blocks. With references the prediction is for the sound that was recorded, without for the bank's scene.
        on: the same with control on, of any length. References in both take out a change in the sources' level.
        playing: which part of the bank's scene was playing, when `off` has no references: noise or desired.
        tolerance: dB by which a band may differ. A scene errs on the safe side, so its noise may fall by more.
    """
    if not 0 < tolerance < np.inf:
        raise InputError(f"the tolerance must be a number of decibels above zero, not {tolerance}")
    if playing not in ("noise", "desired"):
        raise InputError(f"what was playing is noise or desired, not {playing!r}: for a mixture, record the references")
    frequencies, before = _cross_spectra(off, sample_rate, bank.device, "the recording with control off", bank)
    _, after = _cross_spectra(on, sample_rate, bank.device, "the recording with control on")
    ear_before, ear_after = before[:, -1, -1].real, after[:, -1, -1].real
    centres, octaves = fractional_octaves(frequencies)
    if before.shape[1] == 1:
        forecast = _forecast_from_scene(bank, playing, frequencies, ear_before)
    else:
        forecast = _Forecast(ear_before, before[:, -2, -2].real, before[:, -2, -1])
        if after.shape[1] > 1:
            heard = np.einsum("fkk->f", after[:, :-1, :-1]).real
            change = (octaves @ heard) / (octaves @ _references_with_control(bank, frequencies, before[:, :-2, :-2]))
            ear_after = ear_after / (change @ octaves)

    shares = decibels(octaves @ ear_before, ear_before.sum())
    measured, predicted = (decibels(octaves @ ear_before, octaves @ ear) for ear in (ear_after, forecast.after()))
    may_exceed = before.shape[1] == 1 and playing == "noise"
    close = (measured >= predicted - tolerance) & (may_exceed | (measured <= predicted + tolerance))
    judged = shares > QUIET_BAND_DB
    columns = (
        column.tolist() for column in (centres, shares, measured, predicted, np.where(judged, close, np.array(None)))
    )
    return Verification(
        tuple(map(Band, *columns)),
        float(decibels(ear_before.sum(), ear_after.sum())),
        float(decibels(ear_before.sum(), forecast.after().sum())),
        None if close[judged].all() else _likely_fault(forecast, frequencies, ear_after, judged @ octaves),
    )


def _cross_spectra(
    sound: Sound, sample_rate: float, device: Device, name: str, bank: FilterBank | None = None
) -> tuple[Array, Array]:
    """(F,) hertz within the band, and the mean (F, C, C) cross-spectra. A `bank` adds the row of `_with_control`."""
    if not 2 * device.band[1] <= sample_rate < np.inf:
        raise InputError(f"{name} is at {sample_rate:g} Hz, too low for the device's band: record at a higher rate")
    ear = ChannelHealth(1)

    def checked() -> Iterator[Array]:
        allowed = {1, device.channels + 1}
        for given in sound if isinstance(sound, Iterator) else [sound]:
            block = np.atleast_2d(real_array(given, name, dimensions=(1, 2)))
            if len(block) not in allowed:
                raise InputError(
                    f"{name} has shape {block.shape}: give the ear alone, or the {device.channels} references "
                    "and then the ear, as (channel, time)"
                )
            allowed = {len(block)}
            ear.feed(block[-1:])
            yield from np.split(block, range(_BLOCK, block.shape[1], _BLOCK), axis=1)

    covariance = Covariance(device, _FRAME_FACTOR * frame_length(device))
    blocks = resample_blocks(checked(), sample_rate, device.sample_rate)
    for block in blocks if bank is None else _with_control(blocks, bank):
        covariance.feed(block)
    if ear.samples < MIN_SECONDS * sample_rate or not covariance.frames:
        raise InputError(f"{name} is too short: record at least {MIN_SECONDS:g} s, and better ten")
    spectra = covariance.matrices().transpose(2, 0, 1).astype(complex) / covariance.frames
    if not spectra[:, -1, -1].any() or not (len(spectra[0]) == 1 or spectra[:, : device.channels].any()):
        raise InputError(f"{name} is silent at the ear or at every reference: check the channel numbers")
    for note in ear.notes((f"the ear in {name}",)):
        logger.warning(note)
    return covariance.frequencies, spectra


def _with_control(blocks: Iterator[Array], bank: FilterBank) -> Iterator[Array]:
    """(K + 1, n) blocks get a row before the ear's: what the loudspeaker adds, from when the filters have filled.

    Filtering the samples is exact. A product of short-time spectra would leak, and hide the deepest cancellation.
    """
    blocks = (block for block in blocks if block.size)
    if (first := next(blocks, None)) is None:
        return
    if len(first) == 1:
        yield from chain([first], blocks)
        return
    taps = np.array([np.convolve(row, bank.device.secondary_path) for row in bank.taps])
    heard, filtered = tee(chain([first], blocks))
    filling = taps.shape[1]
    for block, added in zip(heard, filter_blocks(taps, (block[:-1] for block in filtered)), strict=True):
        yield np.insert(block, -1, added, axis=0)[:, filling:]
        filling = max(filling - len(added), 0)


def _forecast_from_scene(bank: FilterBank, playing: str, frequencies: Array, ear: Array) -> _Forecast:
    """What the bank does to its own scene at each frequency, scaled to the spectrum `ear` that was really heard."""
    if (scene := bank.scene) is None:
        raise InputError(
            f"a bank made by {bank.method} holds no scene to predict from: record the references beside the ear"
        )
    spectra = scene.noise if playing == "noise" else scene.desired
    filters = frequency_response(bank.taps, scene.frequencies, bank.sample_rate)
    control = bank.device.secondary_response(scene.frequencies) * filters
    heard = np.einsum("kf,fkl->lf", control, spectra[:, :-1])
    direct = np.maximum(spectra[:, -1, -1].real, np.finfo(np.float32).tiny)
    added, cross = np.sum(heard[:-1] * control.conj(), axis=0).real, heard[-1]
    return _Forecast(ear, *(ear * np.interp(frequencies, scene.frequencies, part / direct) for part in (added, cross)))


def _references_with_control(bank: FilterBank, frequencies: Array, spectra: Array) -> Array:
    """(F,) the summed power of x + F Wᵀ x, from the (F, K, K) cross-spectra of x."""
    mixing = np.broadcast_to(np.eye(bank.device.channels), spectra.shape)
    if (paths := bank.device.feedback_paths) is not None:
        echoes, filters = (frequency_response(taps, frequencies, bank.sample_rate) for taps in (paths, bank.taps))
        mixing = mixing + np.einsum("kf,lf->fkl", echoes, filters)
    return np.asarray(np.einsum("fkl,fkl->f", mixing @ spectra, mixing.conj()).real)


def _likely_fault(forecast: _Forecast, frequencies: Array, heard: Array, judged: Array) -> Fault | None:
    """The drive's factor and delay that best fit the third-octaves of `heard` (F,), if any fit them well."""
    if decibels(forecast.direct.sum(), forecast.after().sum()) < _LEAST_FALL_DB:
        return None  # not the sound that the bank is for: takes or channels that are mixed up would pass for a fault
    thirds = fractional_octaves(frequencies, per_octave=3)[1]
    thirds = thirds[thirds @ judged].T.astype(float)
    misfits = []
    for delay in _DELAYS:
        after = forecast.after(_DRIVE_FACTORS[:, None] * np.exp(-2j * np.pi * delay * frequencies))
        misfits.append(np.sqrt(np.mean(decibels(after @ thirds, heard @ thirds) ** 2, axis=1)))
    delay_index, factor_index = np.unravel_index(np.argmin(misfits), np.shape(misfits))
    if misfits[delay_index][factor_index] > _WELL_EXPLAINED_DB:
        return None
    factor, delay = float(_DRIVE_FACTORS[factor_index]), float(_DELAYS[delay_index])
    # To invert a drive that was right makes the noise louder, so a faint inverted one is not evidence enough.
    if (factor, delay) == (1, 0) or -0.7 < factor < -0.1:
        return None
    return Fault(factor < -0.1, abs(abs(factor) - 1), abs(delay))
