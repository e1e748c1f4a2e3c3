"""A sound at a place, for a time."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from dpanc.dsp.arrays import Array
from dpanc.errors import InputError
from dpanc.simulation.sound import Sound

MAX_SPEED = 720.0
MAX_LEVEL_DB = 120.0
DISTANCES = (0.01, 1000.0)


@dataclass(frozen=True)
class Source:
    """A `sound` that comes from `azimuth` degrees.

    Attributes:
        level: dB at the ear against the other sources of its kind, desired or noise.
        start, stop: seconds between which it sounds. One that starts at 0 has been sounding before.
        speed: degrees a second, counter-clockwise, from `azimuth` at its start.
        distance: metres from the ear. None is a plane wave, or 1.5 m in a room.
        name: what messages and reports call it.
    """

    sound: Sound
    azimuth: float
    level: float = 0.0
    start: float = 0.0
    stop: float = math.inf
    speed: float = 0.0
    distance: float | None = None
    name: str = "source"

    def __post_init__(self) -> None:
        nearest, farthest = DISTANCES
        for valid, rule in (
            (isinstance(self.sound, Sound), "needs a Sound: get one from as_sound('engine')"),
            (math.isfinite(self.azimuth), "needs an azimuth in degrees"),
            (abs(self.level) <= MAX_LEVEL_DB, f"needs a level within ±{MAX_LEVEL_DB:g} dB"),
            (0 <= self.start < self.stop, "must start at 0 s or later, and stop after it starts"),
            (abs(self.speed) <= MAX_SPEED, f"needs a speed within ±{MAX_SPEED:g} degrees a second"),
            (
                self.distance is None or nearest <= self.distance <= farthest,
                f"must be {nearest:g} to {farthest:g} m away",
            ),
        ):
            if not valid:
                raise InputError(f"{self} {rule}")

    def azimuth_at(self, seconds: ArrayLike) -> Array:
        """Degrees, 0 to 360, at these times of the scene."""
        return np.asarray((self.azimuth % 360 + self.speed * (np.asarray(seconds) - self.start)) % 360)

    def sounds_at(self, seconds: ArrayLike) -> Array:
        """Whether it is on at these times of the scene."""
        return np.asarray(np.greater_equal(seconds, self.start) & np.less(seconds, self.stop))

    def __str__(self) -> str:
        return f"{self.name}@{self.azimuth:g}"
