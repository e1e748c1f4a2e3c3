"""What a device can do at best: its causality margin, its resolution, and the cost of latency and of fewer taps."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from dpanc.device import Device, MeasuredField
from dpanc.device.conversion import causal_responses
from dpanc.device.core import MAX_FILTER_LENGTH
from dpanc.device.interpolation import peak_delay
from dpanc.directions import Directions, Keep, as_sectors, separation
from dpanc.dsp.arrays import Array
from dpanc.dsp.spectra import decibels, frequency_response, in_band
from dpanc.errors import InputError
from dpanc.methods.design import DEFAULT_WEIGHT
from dpanc.methods.solver.fixed import design_fixed

LATENCY_STEP = 10e-6
NEAREST_NOISE = 15.0  # degrees; as in the paper, means leave out noise that is nearer to a kept direction
_LONGEST_LATENCY = 0.005
_STEP = 15.0
_SWEEP_DIRECTIONS = 8


@dataclass(frozen=True, eq=False)
class Sweep:
    """The best NR and distortion in dB at each of some `values`."""

    values: Array
    nr: Array
    distortion: Array


@dataclass(frozen=True, eq=False)
class DeviceCheck:
    """The sweeps are empty for a device with no secondary path.

    Attributes:
        azimuths: (A,) degrees.
        leads: (A, K) seconds by which each reference hears a sound before the error microphone.
        secondary_delay: seconds, of the slowest secondary path.
        resolution: for some frequencies, the least angle from the kept direction at which η² ≤ ½, or NaN.
        by_direction: over noise azimuths. `by_latency` is over added seconds, and `by_taps` over filter lengths.
        interpolation_error: dB, see `held_out_error`.
    """

    device: Device
    keep: Keep
    azimuths: Array
    leads: Array
    secondary_delay: float
    resolution: dict[float, float]
    by_direction: Sweep
    by_latency: Sweep
    by_taps: Sweep
    interpolation_error: float | None

    @property
    def margins(self) -> Array:
        """(A,) seconds left between hearing a sound and having to play its opposite."""
        return np.asarray(self.leads.max(axis=1) - self.secondary_delay)


def check_device(
    device: Device,
    *,
    keep: Directions = 0.0,
    weight: float = DEFAULT_WEIGHT,
    latency: float | None = None,
    advance: Callable[[float], None] = lambda share: None,
) -> DeviceCheck:
    """Work out all of it, telling `advance` each share that is done.

    Latency is added in steps of 10 µs, up to `latency` seconds: by default, 200 µs more than the mean margin.
    """
    if latency is not None and not 0 <= latency <= _LONGEST_LATENCY:
        raise InputError(f"the added latency must be 0 to {_LONGEST_LATENCY * 1e6:g} µs, not {latency * 1e6:g}")
    sectors, azimuths = as_sectors(keep), device.field.directions(_STEP)
    octaves = 1000 * 2.0 ** np.arange(-3, 5)
    frequencies = octaves[in_band(octaves, device.band)]
    angles = dict(zip(frequencies.tolist(), resolution(device, sectors[0].centre, frequencies).tolist(), strict=True))
    ahead, delay = leads(device, azimuths), secondary_delay(device)
    if latency is None:
        latency = float(np.clip(ahead.max(axis=1).mean() - delay, 0, 800e-6)) + 200e-6
    sweeps = [Sweep(*np.zeros((3, 0)))] * 3
    if len(device.secondary_paths):
        sweeps = _sweeps(device, sectors, weight, azimuths, np.arange(0, latency + 1e-9, LATENCY_STEP), advance)
    by_direction, by_latency, by_taps = sweeps
    return DeviceCheck(
        device, sectors, azimuths, ahead, delay, angles, by_direction, by_latency, by_taps, held_out_error(device)
    )


def leads(device: Device, azimuths: Array) -> Array:
    """(A, K) seconds by which each reference hears in-band sound before the error microphone."""
    if not isinstance(device.field, MeasuredField):
        return device.field.leads(azimuths)[:, :-1]
    hertz = _bins(device, device.field.impulse_responses)
    responses = device.responses(azimuths, hertz).swapaxes(0, 1)
    return np.transpose([_delays(responses[-1] * heard.conj(), hertz, device) for heard in responses[:-1]])


def secondary_delay(device: Device) -> float:
    """The in-band delay in seconds of the slowest secondary path; 0 if there is none."""
    hertz = _bins(device, device.secondary_paths)
    responses = frequency_response(device.secondary_paths, hertz, device.sample_rate)
    return float(_delays(responses, hertz, device).max(initial=0))


def separability(device: Device, kept: float, azimuths: Array, frequencies: Array) -> Array:
    """η of (31), (A, F): 1 where the references cannot tell a direction from the `kept` one, 0 where they fully can."""
    vectors = device.responses(np.append(azimuths, kept), frequencies)[:, :-1]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-300
    return np.asarray(np.abs(np.sum(vectors[:-1] * vectors[-1].conj(), axis=1)))


def resolution(device: Device, kept: float, frequencies: Array) -> Array:
    """(F,) the least angle from `kept`, to either side, at which η² ≤ ½. NaN where there is none."""
    azimuths = device.field.directions(0.5)
    apart = separation(azimuths, kept)[:, None]
    least = np.where(separability(device, kept, azimuths, frequencies) ** 2 <= 0.5, apart, np.inf).min(axis=0)
    return np.where(np.isfinite(least), least, np.nan)


def held_out_error(device: Device) -> float | None:
    """The in-band error in dB of interpolating every second measured azimuth from the others, if any can be."""
    if not isinstance(field := device.field, MeasuredField):
        return None
    thinned = replace(field, azimuths=field.azimuths[::2], impulse_responses=field.impulse_responses[::2])
    left_out = field.azimuths[1::2][thinned.serves(field.azimuths[1::2])]
    frequencies = np.linspace(*device.band, 128)
    if not len(left_out):
        return None
    truth = field.responses(left_out, frequencies)
    return float(
        decibels(np.sum(np.abs(thinned.responses(left_out, frequencies) - truth) ** 2), np.sum(np.abs(truth) ** 2))
    )


def _bins(device: Device, responses: Array) -> Array:
    """Hertz from 0 to the top of the band, close enough together that no delay within the responses wraps round."""
    hertz = np.fft.rfftfreq(
        2 << max(responses.shape[-1], device.sample_rate // 32).bit_length(), 1 / device.sample_rate
    )
    return hertz[: np.searchsorted(hertz, device.band[1]) + 1]


def _delays(spectra: Array, hertz: Array, device: Device) -> Array:
    """The (B,) delays that best fit the phases of (B, F) spectra over the band."""
    return peak_delay(spectra / (np.abs(spectra) + 1e-300) * (hertz >= device.band[0]), hertz[1], either_sign=True)


def _sweeps(
    device: Device, keep: Keep, weight: float, azimuths: Array, latencies: Array, advance: Callable[[float], None]
) -> list[Sweep]:
    device = replace(device, stated_gain_limit=device.gain_limit)
    apart = azimuths[np.min([sector.distance(azimuths) for sector in keep], axis=0) >= NEAREST_NOISE]
    apart = apart if len(apart) else azimuths
    some = apart[np.unique(((np.arange(_SWEEP_DIRECTIONS) + 0.5) * len(apart) / _SWEEP_DIRECTIONS).astype(int))]
    lengths = np.unique(np.clip(np.rint(device.filter_length * 2.0 ** np.arange(-5, 2)), 1, MAX_FILTER_LENGTH)).astype(
        int
    )
    designs = len(azimuths) + (len(latencies) + len(lengths)) * len(some)

    def best(variant: Device, noise_azimuths: Array) -> Array:
        scores = [
            design_fixed(variant, keep=keep, noise_from=noise, weight=weight).expected for noise in noise_azimuths
        ]
        advance(len(scores) / designs)
        return np.array([(score.nr, score.distortion) for score in scores if score])

    def later(seconds: float) -> Device:
        rate = device.sample_rate
        paths = causal_responses(device.secondary_paths, rate, rate, np.array(seconds), device.band[1])
        return replace(device, secondary_paths=paths)

    return [
        Sweep(azimuths, *best(device, azimuths).T),
        Sweep(latencies, *np.transpose([best(later(seconds), some).mean(axis=0) for seconds in latencies])),
        Sweep(lengths, *np.transpose([best(device.with_filter_length(taps), some).mean(axis=0) for taps in lengths])),
    ]
