"""A device's check as headline figures and tables, for the terminal and the page alike."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dpanc.hardware.check import NEAREST_NOISE, DeviceCheck

_SCORES = ("NR (dB)", "Distortion (dB)")


def headline(check: DeviceCheck) -> dict[str, str]:
    """A few figures by their labels."""
    figures = {"Least margin": f"{check.margins.min() * 1e6:z.0f} µs"}
    if len((sweep := check.by_direction).values):
        figures["Secondary path's delay"] = f"{check.secondary_delay * 1e6:z.0f} µs"
        apart = np.min([sector.distance(sweep.values) for sector in check.keep], axis=0) >= NEAREST_NOISE
        if apart.any():
            figures["Mean best NR"] = f"{sweep.nr[apart].mean():z.1f} dB"
            figures["Its distortion"] = f"{sweep.distortion[apart].mean():z.1f} dB"
    if check.interpolation_error is not None:
        figures["Error without every second azimuth"] = f"{check.interpolation_error:z.1f} dB"
    return figures


def tables(check: DeviceCheck) -> Iterator[tuple[str, Sequence[str], list[Sequence[Any]]]]:
    """The caption, header and rows of each table."""
    device, best, latency, taps = check.device, check.by_direction, check.by_latency, check.by_taps
    earliest = [device.channel_names[channel] for channel in check.leads.argmax(axis=1)]
    columns: list[Any] = [[f"{azimuth:g}°" for azimuth in check.azimuths], earliest, _microseconds(check.margins)]
    columns += [best.nr, best.distortion] if len(best.values) else []
    header = ("Noise from", "First heard by", "Margin (µs)", *_SCORES)
    yield "By direction", header[: len(columns)], list(zip(*columns, strict=True))
    angles = [(f"{hertz:g} Hz", "none" if np.isnan(angle) else angle) for hertz, angle in check.resolution.items()]
    yield "The least angle from the kept direction at which η² ≤ ½", ("Frequency", "Degrees"), list(angles)
    if len(best.values):
        rows = zip(_microseconds(latency.values), latency.nr, latency.distortion, strict=True)
        yield "What latency costs", ("Added (µs)", *_SCORES), list(rows)
        work = taps.values * device.channels * device.sample_rate / 1e6
        budgets = zip(taps.values.tolist(), taps.nr, taps.distortion, work, strict=True)
        yield "What each tap budget gives", ("Taps", *_SCORES, "MMAC/s"), list(budgets)


def _microseconds(seconds: Any) -> list[int]:
    return [round(value * 1e6) for value in seconds]
