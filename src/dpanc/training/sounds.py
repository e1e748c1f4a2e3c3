"""The sounds of training: which kinds there are, and a stock of them for one epoch."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dpanc.device import Device
from dpanc.dsp.arrays import Array
from dpanc.errors import InputError
from dpanc.formats.files import PathLike
from dpanc.methods.network.features import OBSERVATION_SECONDS, analysis_rate, band_spectrum
from dpanc.simulation import SYNTHETIC, Corpus, OneOf, Recordings
from dpanc.simulation.layouts import GROUPS
from dpanc.simulation.sound import Sound
from dpanc.training.grid import Grid
from dpanc.training.recipe import SoundMix

SPLIT = (0.8, 0.1, 0.1)  # training, validation, and a part that is left for evaluation


@dataclass(frozen=True, eq=False)
class Stock:
    """P sounds: realization A as `observed` band spectra (P, bins), and B as `scored` magnitudes (P, F) on the grid."""

    observed: Array
    scored: Array


def open_corpus(folders: Sequence[PathLike], licences: Sequence[str] = ()) -> Corpus:
    """The clips in `folders` that have one of `licences`, if any are named. With no folder, synthetic sounds."""
    corpus = Corpus.open(*folders)
    if not licences:
        return corpus
    if not isinstance(corpus, Recordings):
        raise InputError("--licence chooses among recordings: give --recordings too")
    found = sorted({clip.licence for clip in corpus.clips} - {""})
    if missing := [licence for licence in licences if licence not in found]:
        raise InputError(f"no clip has the licence {missing[0]!r}: {corpus.name} states {', '.join(found) or 'none'}")
    return corpus.where(lambda clip: clip.licence in licences)


def split_sounds(corpus: Corpus) -> tuple[dict[str, Sound], dict[str, Sound]]:
    """Each kind of a `SoundMix`, for training and for validation. No source recording is in both."""
    training, validation, _ = corpus.split(*SPLIT)
    if not (_classes(training) and _classes(validation)):
        raise InputError(f"{corpus.name} has too few recordings to validate on other ones: give at least two of a kind")
    made_up = Corpus.open()
    kinds = {
        "gaussian": SYNTHETIC["gaussian"],
        "coloured": SYNTHETIC["gaussian"],
        "machine": made_up.sound("noise"),
        "signal": OneOf([made_up.sound(group) for group in GROUPS if group != "noise"]),
    }
    return kinds | {"recorded": OneOf(_classes(training))}, kinds | {"recorded": OneOf(_classes(validation))}


def _classes(corpus: Corpus) -> list[Sound]:
    return [corpus.sound(group, label) for group in GROUPS for label in corpus.labels(group)]


def describe(corpus: Corpus) -> tuple[str, str]:
    """A line on the corpus, and a digest of its clips. Neither holds a path, since models are passed around."""
    if not isinstance(corpus, Recordings):
        return corpus.name, ""
    licences = sorted({clip.licence or "licence unknown" for clip in corpus.clips})
    clips = sorted((clip.recording, clip.group, clip.label, clip.path.name) for clip in corpus.clips)
    return f"{len(clips)} clips ({', '.join(licences)})", hashlib.sha256(ascii(clips).encode()).hexdigest()[:16]


def draw_stock(
    mix: SoundMix,
    sounds: Mapping[str, Sound],
    device: Device,
    *,
    count: int,
    length: int,
    recolour_share: float,
    rng: np.random.Generator,
) -> Stock:
    """`count` sounds, observed for `length` samples at the analysis rate."""
    shares = mix.model_dump()
    kinds = rng.choice(list(shares), count, p=np.divide(list(shares.values()), sum(shares.values())))
    rate, grid = analysis_rate(device), Grid.of(device)
    scored_length = math.ceil(rate * max(OBSERVATION_SECONDS, 2 / grid.spacing))
    first, second = np.stack([sounds[kind].draw(scored_length, rate, rng) for kind in kinds], axis=1)
    observed = band_spectrum(first[:, (scored_length - length) // 2 :][:, :length], rate, device.band)
    scored = band_spectrum(second, rate, device.band)
    observed_hertz = np.arange(observed.shape[1]) * rate / length
    scored_hertz = np.arange(scored.shape[1]) * rate / scored_length
    recoloured = (kinds == "coloured") | ((kinds != "gaussian") & (rng.random(count) < recolour_share))
    for index in np.flatnonzero(recoloured):
        gains = _colouring(rng, scored_hertz, device.band)
        scored[index] *= gains
        observed[index] *= np.interp(observed_hertz, scored_hertz, gains)
    starts = np.searchsorted(grid.pooling(scored_hertz), np.arange(grid.band.stop - grid.band.start))
    power = np.add.reduceat(np.abs(scored) ** 2, np.minimum(starts, len(scored_hertz) - 1), axis=1)
    return Stock(observed, np.sqrt(power))


def _colouring(rng: np.random.Generator, frequencies: Array, band: tuple[float, float]) -> Array:
    """(F,) gains: a rise up to a random corner, a fall beyond it, and bumps about an octave wide."""
    lowest = max(band[0], band[1] / 500)
    corner = lowest * (0.6 * band[1] / lowest) ** rng.random()
    octaves = np.log2(np.maximum(frequencies, lowest / 2) / corner)
    slopes = rng.uniform(-2, 10) * np.minimum(octaves, 0) - rng.uniform(0, 10) * np.maximum(octaves, 0)
    bumps = np.interp(octaves, np.linspace(-8, 8, 25), rng.normal(0, rng.uniform(1, 5), 25))
    return np.asarray(10 ** ((slopes + bumps) / 20))
