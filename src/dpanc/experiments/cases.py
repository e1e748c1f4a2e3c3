"""Seeded scenes that every method shares: one desired source, one noise, and two realizations of them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.random import Generator

from dpanc.device import Device, FreeField
from dpanc.directions import separation
from dpanc.errors import DeviceError, InputError
from dpanc.methods.hear_through import BEAMFORMER_LENGTH
from dpanc.simulation import SYNTHETIC, Corpus, Scene, Source
from dpanc.simulation.scene import Rendering
from dpanc.simulation.sound import Sound

MIN_SEPARATION = 15.0
MAX_CASES = 100_000
DESIRED_KINDS = ("gaussian", "alarm", "horn", "siren", "speech")
_NOISE_CLASSES = 6


@dataclass(frozen=True)
class Layout:
    """What a case holds. Directions that are None are drawn at random, at least 15° apart.

    Attributes:
        group: its name in the results.
        desired, noise: `gaussian`, a group of the corpus, or a class in one, such as `noise/drilling`.
        keep, noise_azimuth: the two sources' directions, in degrees.
        separation: puts the noise this many degrees to either side of the desired source.
        stated: the direction that methods are told, if it is not `keep`.
        scene: cases with the same number draw the same sounds. By default each draws its own.
    """

    group: str
    desired: str = "gaussian"
    noise: str = "noise"
    keep: float | None = None
    noise_azimuth: float | None = None
    separation: float | None = None
    stated: float | None = None
    scene: int | None = None


def paper_layouts(corpus: Corpus, count: int, desired: tuple[str, ...] = DESIRED_KINDS) -> tuple[Layout, ...]:
    """The paper's groups in turn: Gaussian sound in each of the six largest noise classes, then each kind in any."""
    if not 1 <= count <= MAX_CASES:
        raise InputError(f"the number of cases must be 1 to {MAX_CASES:,}, not {count}")
    if unknown := [kind for kind in desired if kind not in DESIRED_KINDS]:
        raise InputError(f"{unknown[0]!r} is not a kind of desired sound: choose from {', '.join(DESIRED_KINDS)}")
    corpus.require("noise", *(kind for kind in desired if kind != "gaussian"))
    classes = (corpus.labels("noise") * _NOISE_CLASSES)[:_NOISE_CLASSES] if "gaussian" in desired else ()
    groups = [Layout(f"gaussian in {label}", noise=f"noise/{label}") for label in classes]
    groups += [Layout(f"{kind} in any noise", desired=kind) for kind in desired]
    return tuple(groups[index % len(groups)] for index in range(count))


def sound_of(corpus: Corpus, kind: str) -> Sound:
    """The sound that a `Layout` names."""
    group, _, label = kind.partition("/")
    return SYNTHETIC[kind] if kind == "gaussian" else corpus.sound(group, label or None)


@dataclass(frozen=True, eq=False)
class Case:
    """A method sees the mixture of `observed`. Its bank is scored on `scored`, after `lead_in` samples fill it."""

    layout: Layout
    scene: Scene
    lead_in: int
    observed: Rendering
    scored: Rendering

    @property
    def device(self) -> Device:
        return self.scene.device

    @property
    def stated(self) -> float:
        return self.scene.desired[0].azimuth if self.layout.stated is None else self.layout.stated

    @cached_property
    def noiseless(self) -> Rendering:
        """The scored realization without its sensor noise."""
        return replace(self.scene, sensor_snr=None).realizations()[1]

    @cached_property
    def extended(self) -> Rendering:
        """Two seconds of the scored realization, for a measure that needs more than a syllable."""
        return replace(self.scene, duration=2.0).realizations()[1]


@dataclass(frozen=True, eq=False)
class Cases:
    """One case for each of `layouts`, at `snr` dB, observed and scored for `seconds`. A case depends on no other."""

    device: Device
    corpus: Corpus
    layouts: tuple[Layout, ...]
    snr: float = -10.0
    seed: int = 0
    seconds: float = 0.5

    def __post_init__(self) -> None:
        if not 0.1 <= self.seconds <= 60:
            raise InputError(f"a case lasts 0.1 to 60 seconds, not {self.seconds}")
        if self.seed < 0:
            raise InputError(f"a seed is a whole number from 0 up, not {self.seed}")

    def __len__(self) -> int:
        return len(self.layouts)

    def __getitem__(self, index: int) -> Case:
        layout, device = self.layouts[index], self.device
        keep, noise = self.directions(index)
        lead_in = longest_bank(device) + len(device.secondary_path)
        scene = Scene(
            device,
            Source(self._sounds[layout.desired], keep, name=layout.desired),
            Source(self._sounds[layout.noise], noise, name=layout.noise),
            snr=self.snr,
            duration=self.seconds + lead_in / device.sample_rate,
            seed=[*self._seed(index), 1],
        )
        observed, scored = (_levelled(one, lead_in) for one in scene.realizations())
        return Case(layout, scene, lead_in, observed[lead_in:], scored)

    def directions(self, index: int) -> tuple[float, float]:
        """The azimuths of a case's desired source and of its noise."""
        layout, rng = self.layouts[index], np.random.default_rng(self._seed(index))
        keep = self._draw(rng) if layout.keep is None else layout.keep
        if layout.separation is not None:
            return keep, float(keep + rng.choice([-1, 1]) * layout.separation) % 360
        return keep, self._draw(rng, away_from=keep) if layout.noise_azimuth is None else layout.noise_azimuth

    def _draw(self, rng: Generator, away_from: float | None = None) -> float:
        if isinstance(self.device.field, FreeField):
            margin = 0 if away_from is None else MIN_SEPARATION
            return ((away_from or 0) + rng.uniform(margin, 360 - margin)) % 360
        azimuths = self.device.field.azimuths
        if away_from is not None:
            azimuths = azimuths[separation(azimuths, away_from) >= MIN_SEPARATION - 1e-6]
        if not len(azimuths):
            raise DeviceError(f"device {self.device.name!r} has no two directions 15° apart: measure more of them")
        return float(rng.choice(azimuths))

    def _seed(self, index: int) -> list[int]:
        shared = self.layouts[index].scene
        return [self.seed, index if shared is None else shared]

    @cached_property
    def _sounds(self) -> dict[str, Sound]:
        kinds = {kind for layout in self.layouts for kind in (layout.desired, layout.noise)}
        return {kind: sound_of(self.corpus, kind) for kind in sorted(kinds)}


def longest_bank(device: Device) -> int:
    """The most taps that a bank may have: those of hear-through."""
    return round(BEAMFORMER_LENGTH * device.filter_length)


def _levelled(sound: Rendering, first: int) -> Rendering:
    """With the desired sound scaled so that the SNR from sample `first` on is that of the whole."""
    desired_share, noise_share = (
        np.linalg.norm(part[-1, first:]) / np.linalg.norm(part[-1]) for part in (sound.desired, sound.noise)
    )
    desired = sound.desired * np.float32(noise_share / (desired_share or 1))
    return Rendering(desired, sound.noise, desired, sound.sample_rate)
