"""Devices that come with the package."""

from collections.abc import Callable, Mapping
from functools import cache
from types import MappingProxyType

import numpy as np

from dpanc.device.core import Device
from dpanc.dsp.delay import lagrange_delay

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


PRESETS: Mapping[str, Callable[[], Device]] = MappingProxyType({"ring6": ring})
