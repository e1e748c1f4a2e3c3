"""Angles and sectors, in degrees: where a sound comes from, 0° ahead, counter-clockwise."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from dpanc.dsp.arrays import Array
from dpanc.errors import InputError


def separation(first: ArrayLike, second: ArrayLike) -> Array:
    """The smaller angle between two directions, 0 to 180°. It broadcasts."""
    return np.asarray(np.abs((np.subtract(first, second) + 180) % 360 - 180))


@dataclass(frozen=True)
class Sector:
    """The directions from `start` counter-clockwise through `width` degrees. One angle has width 0."""

    start: float
    width: float = 0.0

    def __post_init__(self) -> None:
        if not (math.isfinite(self.start) and 0 <= self.width <= 360):
            raise InputError("a direction must be a finite number of degrees, and a sector at most 360° wide")
        object.__setattr__(self, "start", float(self.start) % 360 % 360)  # twice: −1e-20 % 360 is 360
        object.__setattr__(self, "width", float(self.width))

    @classmethod
    def between(cls, start: float, stop: float) -> "Sector":
        """Counter-clockwise from `start` to `stop`. 0 to 360 is the whole circle."""
        return cls(start, (stop - start) % 360 or (0 if start == stop else 360))

    @property
    def centre(self) -> float:
        return (self.start + self.width / 2) % 360

    def azimuths(self, step: float) -> Array:
        """Directions at most `step` degrees apart, both edges included."""
        return np.asarray(np.linspace(self.start, self.start + self.width, math.ceil(self.width / step) + 1) % 360)

    def distance(self, azimuths: ArrayLike) -> Array:
        """Degrees from each azimuth to the sector; 0 inside it."""
        return np.asarray(np.maximum(separation(azimuths, self.centre) - self.width / 2, 0))

    def __str__(self) -> str:
        stop = self.start + self.width
        return f"{self.start:g}..{stop - 360 if stop > 360 else stop:g}" if self.width else f"{self.start:g}"


Keep: TypeAlias = tuple[Sector, ...]
Directions: TypeAlias = float | str | Sector | Iterable[Any]


def as_sectors(directions: Directions) -> Keep:
    """Read an angle, a sector (`"350..10"`, `(350, 10)` or a `Sector`), or a list of them."""
    if isinstance(directions, np.ndarray):
        directions = directions.tolist()
    if isinstance(directions, Sector):
        return (directions,)
    if isinstance(directions, str):
        return (_parse(directions),)
    if isinstance(directions, Real):
        return (Sector(float(directions)),)
    if isinstance(directions, tuple) and len(directions) == 2 and all(isinstance(end, Real) for end in directions):
        return (Sector.between(*directions),)
    if isinstance(directions, Iterable) and (found := [one for item in directions for one in as_sectors(item)]):
        return tuple(dict.fromkeys(found))
    raise InputError(f"{directions!r} names no direction: give an angle in degrees, a sector or a list of them")


def _parse(text: str) -> Sector:
    try:
        ends = [float(end.strip().removesuffix("°").replace("−", "-")) for end in text.split("..")]
        if "..." in text or len(ends) > 2:
            raise ValueError(text)
        return Sector.between(ends[0], ends[-1])
    except ValueError as failure:
        raise InputError(f"{text!r} is not a direction: write degrees, as in 30 or -7.5, or 350..10") from failure
