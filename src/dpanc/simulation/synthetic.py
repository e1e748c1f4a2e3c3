"""Sounds that need no data. A voice draws its `character` (pitch, colour) once, and its waveform anew in each take."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType
from typing import TypeAlias

import numpy as np
from numpy.random import Generator
from scipy import fft

from dpanc.dsp.arrays import Array
from dpanc.errors import InputError
from dpanc.simulation.sound import Sound, Take, Tape, gate, noise_frame, shaped_noise

_TABLE = 4096  # samples in one period of a wavetable
_HIGHEST = 0.45  # of the sample rate: partials above it are left out, or they would alias
_VOWELS = (
    (730, 1090, 2440),
    (530, 1840, 2480),
    (270, 2290, 3010),
    (570, 840, 2410),
    (300, 870, 2240),
    (500, 1500, 2500),
)


@dataclass(frozen=True)
class Studio:
    """What a voice works with. `character` gives the same numbers in every take of a source, and `chance` does not."""

    rate: int
    length: int
    character: Generator
    chance: Generator

    def spread(self, low: float, high: float) -> float:
        """A trait between `low` and `high`, uniform in its logarithm."""
        return float(low * (high / low) ** self.character.random())

    def times(self) -> Iterator[Array]:
        """Seconds for each block, from a random moment."""
        first = np.arange(self.length) / self.rate + self.chance.uniform(0, 100)
        return (first + block * self.length / self.rate for block in itertools.count())

    def noise(self, colour: Callable[[Array], Array]) -> Iterator[Array]:
        """Blocks of unit-power noise whose amplitude spectrum is `colour(hertz)`."""
        n_fft = noise_frame(self.length)
        hertz = np.maximum(fft.rfftfreq(n_fft, 1 / self.rate), 20).astype(np.float32)
        return map(Tape(shaped_noise(self.chance, colour(hertz), n_fft)).read, itertools.repeat(self.length))

    def wander(self, per_second: float) -> Callable[[Array], Array]:
        """A slow random curve within ±1, as a function of seconds."""
        knots = self.chance.uniform(-1, 1, 512)
        return lambda seconds: _look_up(knots, seconds * (per_second / len(knots)))

    def partials(self, amplitudes: Array, highest_pitch: float) -> Callable[[Array], Array]:
        """An oscillator of unit power with harmonics of these `amplitudes`: it turns a pitch track into samples."""
        kept = amplitudes[: max(int(_HIGHEST * self.rate / highest_pitch), 1)]
        phases = np.exp(2j * np.pi * self.chance.random(len(kept)))
        table = fft.irfft(np.append(0, kept * phases / np.sqrt(2 * kept @ kept)), _TABLE, norm="forward")
        turned = 0.0

        def play(pitch: Array) -> Array:
            nonlocal turned
            turns = turned + np.cumsum(pitch) / self.rate
            turned = turns[-1] % 1
            return _look_up(table, turns)

        return play


Voice: TypeAlias = Callable[[Studio], Take]


@dataclass(frozen=True)
class Synthetic(Sound):
    """The sound of a `voice`."""

    voice: Voice

    def takes(self, sample_rate: int, rng: Generator, *, count: int, length: int) -> list[Take]:
        character, *chances = rng.integers(2**63, size=count + 1)
        seeded = np.random.default_rng
        return [self.voice(Studio(sample_rate, length, seeded(character), seeded(chance))) for chance in chances]


def _look_up(period: Array, turns: Array) -> Array:
    """A periodic table whose size is a power of two, read between its samples."""
    position = turns * len(period)
    whole = position.astype(np.intp)
    fraction = (position - whole).astype(np.float32)
    whole &= len(period) - 1
    values = np.append(period, period[0]).astype(np.float32)
    return np.asarray(values.take(whole) + fraction * np.diff(values).take(whole))


def _cycle(seconds: Array, per_second: float) -> Array:
    """How far through its current cycle a repeating event is, 0 to 1."""
    turns = seconds * per_second
    return np.asarray(turns - np.floor(turns), dtype=np.float32)


def _low_pass(corner: float, order: float = 1.0) -> Callable[[Array], Array]:
    return lambda hertz: (1 + (hertz / corner) ** 2) ** (-order / 2)


def _resonance(hertz: Array, centre: float, width: float) -> Array:
    return np.asarray(1 / np.sqrt(1 + (2 * (hertz - centre) / width) ** 2))


def _gaussian(studio: Studio) -> Take:
    while True:
        yield studio.chance.standard_normal(studio.length, dtype=np.float32)


def _sloped(exponent: float, studio: Studio) -> Take:
    return studio.noise(lambda hertz: hertz**-exponent)


def _coloured(studio: Studio) -> Take:
    """A random slope with three random resonances."""
    slope = _low_pass(studio.spread(50, 1000), studio.character.uniform(0, 1.5))
    peaks = [(studio.spread(80, 2400), studio.spread(0.1, 1), studio.spread(0.2, 5)) for _ in range(3)]
    return studio.noise(
        lambda hertz: slope(hertz) * (1 + sum(gain * _resonance(hertz, at, at * width) for at, width, gain in peaks))
    )


def _machine(
    pitches: tuple[float, float], corners: tuple[float, float], noisiness: tuple[float, float], studio: Studio
) -> Take:
    """Uneven harmonics of a wavering speed, over noise. Both fall off above a corner."""
    pitch, fall, share = studio.spread(*pitches), _low_pass(studio.spread(*corners)), studio.spread(*noisiness)
    amplitudes = fall(pitch * np.arange(1, 65)) ** 1.5 * studio.character.lognormal(0, 0.7, 64)
    tones, waver, unsteady = studio.partials(amplitudes, 1.03 * pitch), studio.wander(3), studio.spread(0.002, 0.03)
    for seconds, noise in zip(studio.times(), studio.noise(fall), strict=True):
        yield tones(pitch * (1 + unsteady * waver(seconds))) + share * noise


def _hammer(studio: Studio) -> Take:
    """Blows that ring out, 8 to 25 a second."""
    blows, decay = studio.spread(8, 25), studio.spread(2, 8)
    for seconds, noise in zip(studio.times(), _coloured(studio), strict=True):
        yield noise * (0.1 + np.exp(-decay * _cycle(seconds, blows)))


def _wind(studio: Studio) -> Take:
    """A low roar in gusts."""
    roar, gusts = _low_pass(studio.spread(100, 600), studio.spread(1, 2)), studio.wander(studio.spread(1, 4))
    for seconds, noise in zip(studio.times(), studio.noise(roar), strict=True):
        yield noise * (1 + 0.6 * gusts(seconds))


def _alarm(studio: Studio) -> Take:
    """Beeps of a nearly square wave."""
    pitch = min(studio.spread(600, 2200), 0.4 * studio.rate)
    beeps, duty = studio.spread(2.5, 7), studio.spread(0.45, 0.7)
    tones = studio.partials(np.array([1, 0.1, 0.3, 0.05, 0.15]), pitch)
    for seconds in studio.times():
        yield tones(np.full(len(seconds), pitch)) * gate(_cycle(seconds, beeps), 0, duty, 0.005 * beeps)


def _horn(studio: Studio) -> Take:
    """Long honks on two bright notes, about a third apart."""
    low, honks = studio.spread(300, 480), studio.spread(0.8, 1.8)
    notes = (low, low * studio.spread(1.18, 1.27))
    bright, waver = _low_pass(studio.spread(800, 2500)), studio.wander(8)
    reeds = [studio.partials(bright(note * np.arange(1, 25)), note) for note in notes]
    for seconds in studio.times():
        bend = 1 + 0.003 * waver(seconds)
        chord = reeds[0](notes[0] * bend) + reeds[1](notes[1] * bend)
        yield chord * gate(_cycle(seconds, honks), 0, 1 - 0.1 * honks, 0.02 * honks)


def _siren(studio: Studio) -> Take:
    """A sweep up and down, from a slow wail to a quick yelp."""
    low, span, sweeps = studio.spread(450, 750), studio.spread(1.5, 2.2), studio.spread(0.2, 4)
    low = min(low, 0.4 * studio.rate / span)
    tones = studio.partials(np.array([1, 0.25, 0.3, 0.1, 0.1]), low * span)
    for seconds in studio.times():
        yield tones(low * span ** (0.5 - 0.5 * np.cos(2 * np.pi * _cycle(seconds, sweeps))).astype(float))


def _speech(studio: Studio) -> Take:
    """Syllables with the pitch, formants, hisses and rhythm of speech, and no words."""
    usual, tract, chance = studio.spread(95, 230), studio.spread(0.9, 1.15), studio.chance
    while True:
        progress = np.linspace(0, 1, round(chance.uniform(0.12, 0.3) * studio.rate))
        pitch, glide = usual * chance.uniform(0.85, 1.2), chance.uniform(-0.15, 0.15)
        hertz = pitch * np.arange(1, 49)
        formants = tract * np.array(_VOWELS[chance.integers(len(_VOWELS))])
        shape = _low_pass(400)(hertz) * sum(_resonance(hertz, at, 80 + 0.05 * at) for at in formants)
        vowel = studio.partials(shape, 1.08 * pitch)(pitch * (1 + glide * (progress - 0.5)))
        yield (vowel + 0.03 * chance.standard_normal(len(vowel))) * gate(progress, 0, 1, 0.35) * chance.uniform(0.5, 1)
        hiss = np.diff(chance.standard_normal(round(chance.uniform(0.02, 0.1) * studio.rate)))
        yield hiss * np.hanning(len(hiss)) * (0.15 if chance.random() < 0.4 else 0.0)


def _tone(hertz: float, studio: Studio) -> Take:
    if not 0 < hertz < studio.rate / 2:
        raise InputError(f"a tone must lie between 0 and {studio.rate / 2:g} Hz, not at {hertz:g}")
    return (np.sqrt(2) * np.sin(2 * np.pi * _cycle(seconds, hertz)) for seconds in studio.times())


def tone(hertz: float) -> Sound:
    """A sine wave."""
    return Synthetic(partial(_tone, hertz))


SYNTHETIC: Mapping[str, Sound] = MappingProxyType(
    {
        "gaussian": Synthetic(_gaussian),
        "pink": Synthetic(partial(_sloped, 0.5)),
        "brown": Synthetic(partial(_sloped, 1.0)),
        "coloured": Synthetic(_coloured),
        "engine": Synthetic(partial(_machine, (25, 90), (120, 500), (0.2, 0.8))),
        "fan": Synthetic(partial(_machine, (90, 300), (200, 1000), (1, 4))),
        "drill": Synthetic(partial(_machine, (150, 450), (1500, 4000), (0.4, 1.5))),
        "hammer": Synthetic(_hammer),
        "wind": Synthetic(_wind),
        "alarm": Synthetic(_alarm),
        "horn": Synthetic(_horn),
        "siren": Synthetic(_siren),
        "speech": Synthetic(_speech),
    }
)
