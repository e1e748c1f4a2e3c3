"""One scene, played through a `Controller` by each entrant in turn."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from dpanc.device import Device
from dpanc.dsp.arrays import Array
from dpanc.experiments.cases import sound_of
from dpanc.experiments.conditions import redesigned
from dpanc.experiments.entrants import Entrant
from dpanc.methods.fxlms import Fxlms
from dpanc.simulation import Corpus, Hardware, Scene, Source
from dpanc.streaming.controller import Controller
from dpanc.streaming.loop import ClosedLoop
from dpanc.streaming.tracker import DEFAULT_INTERVAL, INTERVALS

SECONDS, CHANGE, FRAME = 5.0, 2.0, 0.025
FRAMES = round(SECONDS / FRAME)
FXLMS_INTERVAL = INTERVALS[0]

logger = logging.getLogger("dpanc")


@dataclass(frozen=True)
class Condition:
    """Speech and one `noise`, at −10 dB SNR. At `CHANGE` the noise `starts`, or `jumps` by so many degrees."""

    name: str
    noise: str = "noise"
    speed: float = 0.0
    starts: bool = False
    jumps: float = 0.0
    device: str = "ring6"
    hardware: Hardware = Hardware()  # noqa: RUF009 (it is frozen)

    def scene(self, corpus: Corpus, seed: Sequence[int]) -> Scene:
        """Conditions share their sounds and directions for one `seed`."""
        rng = np.random.default_rng(seed)
        keep = rng.uniform(0, 360)
        noise = Source(sound_of(corpus, self.noise), keep + rng.uniform(30, 190), speed=self.speed)
        noises = [replace(noise, start=CHANGE if self.starts else 0.0)]
        if self.jumps:
            noises = [replace(noise, stop=CHANGE), replace(noise, azimuth=noise.azimuth + self.jumps, start=CHANGE)]
        talker = Source(sound_of(corpus, "speech"), keep)
        return Scene(Device.load(self.device), talker, noises, duration=SECONDS, hardware=self.hardware, seed=seed)


def frame_powers(entrants: Sequence[Entrant], corpus: Corpus, task: tuple[Condition, Sequence[int]]) -> Array:
    """Powers at the ear in the scene of a condition and a seed, (entrants, 3, 2, frames); NaN where a method failed.

    The three pairs are the noise off and on, the desired sound and its change, and all sound off and on.
    """
    condition, seed = task
    scene = condition.scene(corpus, seed)
    sound, powers = scene.render(), np.full((len(entrants), 3, 2, FRAMES), np.nan)
    for entrant, row in zip(entrants, powers, strict=True):
        try:
            with _without_warnings():
                played = ClosedLoop(_controller(entrant, scene), scene.true_device).run(sound.mixture, sound.noise)
        except Exception as failure:  # a user's method may raise anything
            logger.warning("%s failed in %r: %r", entrant.label, condition.name, failure)
            continue
        change = played.ear - played.noise - sound.desired[-1]
        pairs = [(sound.noise[-1], played.noise), (sound.desired[-1], change), (sound.error, played.ear)]
        row[:] = np.square(np.array(pairs)).reshape(3, 2, FRAMES, -1).sum(axis=-1)
    return powers


def _controller(entrant: Entrant, scene: Scene) -> Controller:
    method, interval = entrant.resolved(), DEFAULT_INTERVAL
    if isinstance(method, Fxlms):
        interval = FXLMS_INTERVAL
    elif not method.tracks:
        method, interval = redesigned.Redesigned(method), redesigned.SECONDS
    return Controller(scene.device, scene.desired[0].azimuth, method, entrant.weight, interval=interval)


@contextmanager
def _without_warnings() -> Iterator[None]:
    """The faults that a controller warns of are those that the condition put there."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    logger.addFilter(drop)
    try:
        yield
    finally:
        logger.removeFilter(drop)
