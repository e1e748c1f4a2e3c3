"""Devices that come with the package."""

import os
import re
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from types import MappingProxyType

import numpy as np

from dpanc.device.core import Device, whole_rate
from dpanc.dsp.arrays import Array
from dpanc.dsp.delay import lagrange_delay
from dpanc.formats.files import PathLike

RING_RADIUS = 0.20
RING_SPEAKER_DISTANCE = 0.06
RING_SPEAKER_AZIMUTH = 210.0


@cache
def ring(microphones: int = 6, sample_rate: int = 8000, *, feedback: bool = False) -> Device:
    """The paper's ring, with the loudspeaker 6 cm from the error microphone at its centre.

    With `feedback` the references hear the loudspeaker too, as a point source in free air.
    """
    angles = np.arange(microphones) * 2 * np.pi / microphones
    places = RING_RADIUS * np.exp(1j * angles)
    air = _through_air([RING_SPEAKER_DISTANCE], sample_rate)[0]
    distances = np.abs(places - RING_SPEAKER_DISTANCE * np.exp(1j * np.deg2rad(RING_SPEAKER_AZIMUTH)))
    return Device.from_geometry(
        np.stack([places.real, places.imag], axis=1),
        secondary_path=air,
        feedback_paths=_through_air(distances.tolist(), sample_rate) if feedback else None,
        sample_rate=sample_rate,
        gain_limit=20.0,
        name=f"ring{microphones}" + "-feedback" * feedback,
    )


def _through_air(distances: list[float], sample_rate: int) -> Array:
    """(paths, 16 or more) from the loudspeaker to microphones at these metres, with unit gain at the ear."""
    paths = [RING_SPEAKER_DISTANCE / metres * lagrange_delay(metres / 343.0 * sample_rate) for metres in distances]
    length = max(16, *map(len, paths))
    return np.array([np.pad(path, (0, length - len(path))) for path in paths])


PRESETS: Mapping[str, Callable[..., Device]] = MappingProxyType(
    {"ring6": ring, "ring6-feedback": partial(ring, feedback=True)}
)


def split_rate(source: PathLike) -> tuple[str, int | None]:
    """`ring6@48000` or `my.toml@16k` as a name and a rate."""
    name = os.fspath(source)
    found = re.fullmatch(r"(.+)@([0-9]{1,9}(?:\.[0-9]{1,3})?)(k?)(?:hz)?", name, re.IGNORECASE)
    if not found or Path(name).exists():
        return name, None
    return found[1], whole_rate(round(float(found[2]) * (1000 if found[3] else 1), 6))
