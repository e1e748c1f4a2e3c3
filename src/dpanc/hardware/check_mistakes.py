"""Likely mistakes in a device's description, each as one line with its remedy."""

import re
from collections.abc import Iterator

import numpy as np

from dpanc.analysis.health import working_channels
from dpanc.device import Device, MeasuredField
from dpanc.directions import Sector
from dpanc.dsp.spectra import decibels
from dpanc.hardware.check import DeviceCheck

_IMPLAUSIBLE_LEAD = 0.01  # 3.4 m of air
_IMPLAUSIBLE_GAIN_DB = 50.0
_CLEAR_SECONDS = 20e-6


def likely_mistakes(check: DeviceCheck) -> list[str]:
    """What a user should look at before trusting the figures."""
    return [*_timing(check), *_mirroring(check), *_levels(check.device), *_coverage(check.device)]


def _timing(check: DeviceCheck) -> Iterator[str]:
    best, earliest = check.leads.max(), check.leads.max(axis=1)
    if best <= _CLEAR_SECONDS / 20:
        yield (
            f"The references lag the error microphone from every side, by {-best * 1e6:z.0f} µs or more. Check that "
            "the error microphone is the right channel, and that all files share a time origin; `delay` moves one."
        )
    elif earliest.min() > _IMPLAUSIBLE_LEAD and isinstance(check.device.field, MeasuredField):
        yield (
            f"The references lead by {earliest.min() * 1e3:.0f} ms or more from every side. Check that all files "
            "share a time origin; `delay` moves one."
        )
    elif check.margins.max() < 0:
        yield (
            f"The secondary path takes {check.secondary_delay * 1e6:.0f} µs, and no reference leads by more than "
            f"{best * 1e6:.0f} µs, so broadband noise cannot be cancelled. If a sound card's latency is in that path, "
            "measure it again with a loop-back."
        )


def _mirroring(check: DeviceCheck) -> Iterator[str]:
    """Of two microphones named for their sides, the left one must hear sound from 90° first."""
    names = [re.findall("[a-z]+", name.lower()) for name in check.device.channel_names]
    left, right = ([bool({side, side[0]} & set(words)) for words in names] for side in ("left", "right"))
    if any(left) and any(right):
        difference = check.leads[:, left].mean(axis=1) - check.leads[:, right].mean(axis=1)
        sideways = np.sin(np.deg2rad(check.azimuths))
        if np.mean(difference * sideways) < -_CLEAR_SECONDS:
            yield (
                "The left microphones hear sound from 90° last, but 90° is on the left. If the azimuths run the "
                "other way, change `clockwise`; positions have y to the left."
            )


def _levels(device: Device) -> Iterator[str]:
    frequencies, names = np.linspace(*device.band, 32), device.channel_names
    responses = device.responses(device.field.directions(30), frequencies).transpose(1, 0, 2)
    rows = responses.reshape(len(responses), -1)
    norms = np.linalg.norm(rows, axis=1) + 1e-300
    for channel in np.flatnonzero(~working_channels(norms[:-1])):
        yield f"{names[channel]} is far quieter than the others. Check that its microphone worked."
    alike = np.abs(rows @ rows.conj().T) / np.outer(norms, norms) > 1 - 1e-9
    for first, second in np.argwhere(np.triu(alike, 1))[:8]:
        other = "the error microphone" if second == device.channels else names[second]
        yield f"{names[first]} and {other} hear the same from every side. Check their channels or positions."
    if len(device.secondary_paths):
        gain = float(decibels(np.mean(np.abs(device.secondary_response(frequencies)) ** 2)))
        if abs(gain) > _IMPLAUSIBLE_GAIN_DB:
            yield f"The secondary path's gain is {gain:+.0f} dB. It must be in digital units: set its `scale`."
    else:
        yield "There is no secondary path, so filters cannot be designed. Add [secondary]."


def _coverage(device: Device) -> Iterator[str]:
    if isinstance(field := device.field, MeasuredField):
        open_gaps = np.flatnonzero(~field.serves(field.azimuths + field.gaps / 2))
        if len(open_gaps):
            sectors = ", ".join(str(Sector(field.azimuths[gap], field.gaps[gap])) for gap in open_gaps)
            yield f"Nothing is known of sound from within {sectors} degrees. Measure directions there."
