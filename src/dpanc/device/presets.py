"""Devices that come with the package."""

import os
import re
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from types import MappingProxyType

import numpy as np

from dpanc.device.core import Device, whole_rate
from dpanc.dsp.delay import lagrange_delay
from dpanc.formats.files import PathLike

RING_RADIUS = 0.20
RING_SPEAKER_DISTANCE = 0.06
RING_SPEAKER_AZIMUTH = 210.0


@cache
def ring(microphones: int = 6, sample_rate: int = 8000) -> Device:
    """The paper's ring, with the loudspeaker 6 cm from the error microphone at its centre."""
    angles = np.arange(microphones) * 2 * np.pi / microphones
    air = lagrange_delay(RING_SPEAKER_DISTANCE / 343.0 * sample_rate)
    return Device.from_geometry(
        RING_RADIUS * np.stack([np.cos(angles), np.sin(angles)], axis=1),
        secondary_path=np.pad(air, (0, max(16 - len(air), 0))),
        sample_rate=sample_rate,
        gain_limit=20.0,
        name=f"ring{microphones}",
    )


PRESETS: Mapping[str, Callable[..., Device]] = MappingProxyType({"ring6": ring})


def split_rate(source: PathLike) -> tuple[str, int | None]:
    """`ring6@48000` or `my.toml@16k` as a name and a rate."""
    name = os.fspath(source)
    found = re.fullmatch(r"(.+)@([0-9]{1,9}(?:\.[0-9]{1,3})?)(k?)(?:hz)?", name, re.IGNORECASE)
    if not found or Path(name).exists():
        return name, None
    return found[1], whole_rate(round(float(found[2]) * (1000 if found[3] else 1), 6))
