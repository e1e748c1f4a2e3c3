"""Collections of sounds by group and class, to draw scenes from."""

import hashlib
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path
from types import MappingProxyType

import numpy as np
from numpy.random import Generator

from dpanc.dsp.resample import resample
from dpanc.errors import DpancError, FileError, InputError
from dpanc.formats.audio import open_recording
from dpanc.formats.files import PathLike
from dpanc.simulation.layouts import GROUPS, Clip, find_clips
from dpanc.simulation.recorded import SHORTEST_SECONDS, Waveform, without_pauses
from dpanc.simulation.sound import OneOf, Sound, Take
from dpanc.simulation.synthetic import SYNTHETIC

_SECTION_SECONDS = 20.0  # a longer file is read one random section at a time
_CACHE_BYTES = 1 << 30  # if every clip filled a section; clips of a few seconds take a fraction of it
_SYNTHETIC_LABELS: Mapping[str, tuple[str, ...]] = MappingProxyType(
    {group: (group,) for group in GROUPS} | {"noise": ("coloured", "drill", "engine", "fan", "hammer", "wind")}
)

logger = logging.getLogger("dpanc")


class Corpus(ABC):
    """Sounds in the groups noise, alarm, horn, siren and speech."""

    name: str

    @staticmethod
    def open(*folders: PathLike) -> "Corpus":
        """The clips in `folders`, or the synthetic sounds if there is no folder."""
        return Recordings.open(*folders) if folders else SyntheticCorpus()

    @abstractmethod
    def labels(self, group: str) -> tuple[str, ...]:
        """The classes of a group, the largest first. There are none if the group is missing."""

    @abstractmethod
    def split(self, *shares: float) -> tuple["Corpus", ...]:
        """Parts of about these relative sizes that have no source recording in common."""

    @abstractmethod
    def _sound(self, group: str, label: str | None) -> Sound: ...

    def require(self, *groups: str) -> None:
        """Refuse to go on unless every one of `groups` has sounds."""
        if missing := [group for group in groups if not self.labels(group)]:
            raise InputError(
                f"{self.name} has no clips of {', '.join(missing)}: "
                f"add recordings in a folder named {missing[0]}, or a data set that has them"
            )

    def sound(self, group: str, label: str | None = None) -> Sound:
        """Any sound of a group, or of one class in it."""
        self.require(group)
        if label is not None and label not in self.labels(group):
            raise InputError(f"{self.name} has no {group} of class {label!r}: use {', '.join(self.labels(group))}")
        return self._sound(group, label)


class SyntheticCorpus(Corpus):
    """Every group, with no data. Each draw is a new source, so no two splits share one."""

    name = "synthetic sounds"

    def labels(self, group: str) -> tuple[str, ...]:
        return _SYNTHETIC_LABELS.get(group, ())

    def split(self, *shares: float) -> tuple[Corpus, ...]:
        return (self,) * len(shares)

    def _sound(self, group: str, label: str | None) -> Sound:
        return SYNTHETIC[label] if label else OneOf([SYNTHETIC[name] for name in self.labels(group)])


@dataclass(frozen=True, repr=False)
class Recordings(Corpus):
    """Audio files, read when they are first drawn."""

    name: str
    clips: tuple[Clip, ...]

    @staticmethod
    def open(*folders: PathLike) -> "Recordings":
        """The clips in `folders`."""
        clips: dict[Path, Clip] = {}
        for folder in folders:
            if not (found := {clip.path: clip for clip in find_clips(Path(folder).absolute())}):
                raise FileError(f"{folder} holds no audio files: give a folder with WAV, FLAC, OGG or MP3 files")
            clips |= found
        return Recordings(", ".join(map(str, folders)), tuple(clips.values()))

    def where(self, wanted: Callable[[Clip], bool]) -> "Recordings":
        """The clips that pass a test, of their licence for instance."""
        return Recordings(self.name, tuple(filter(wanted, self.clips)))

    def without(self, other: "Recordings") -> "Recordings":
        """The clips that share no source recording with `other`."""
        taken = {clip.recording for clip in other.clips}
        return self.where(lambda clip: clip.recording not in taken)

    def labels(self, group: str) -> tuple[str, ...]:
        return tuple(self._classes.get(group, ()))

    def split(self, *shares: float) -> tuple["Recordings", ...]:
        """A hash of the recording decides, so its part does not change when other data sets are added.

        Only where that leaves a part without some group is a recording moved, if another part can spare one.
        """
        if not (shares and all(0 < share < np.inf for share in shares)):
            raise InputError(f"the shares of a split must be positive numbers, not {shares}")
        edges = np.cumsum(shares)[:-1] / sum(shares)
        names = sorted({clip.recording for clip in self.clips})
        hashes = [int.from_bytes(hashlib.sha256(name.encode(errors="replace")).digest()[:4]) / 2**32 for name in names]
        home = dict(zip(names, np.searchsorted(edges, hashes).tolist(), strict=True))
        for group in GROUPS:
            members = sorted({clip.recording for clip in self.clips if clip.group == group})
            parts = [[name for name in members if home[name] == part] for part in range(len(shares))]
            for index, part in enumerate(parts):
                donor = max(parts, key=len)
                if not part and len(donor) > (1 if index else 0):  # a lone recording goes to the first part
                    part.append(donor.pop())
                    home[part[0]] = index
        return tuple(
            Recordings(
                f"part {index + 1} of {len(shares)} of {self.name}",
                tuple(clip for clip in self.clips if home[clip.recording] == index),
            )
            for index in range(len(shares))
        )

    def _sound(self, group: str, label: str | None) -> Sound:
        classes = self._classes[group]
        paths = classes[label] if label else tuple(path for paths in classes.values() for path in paths)
        return Clips(f"{label or group} in {self.name}", paths)

    @cached_property
    def _classes(self) -> dict[str, dict[str, tuple[Path, ...]]]:
        found: dict[tuple[str, str], list[Path]] = {}
        for clip in self.clips:
            found.setdefault((clip.group, clip.label), []).append(clip.path)
        classes: dict[str, dict[str, tuple[Path, ...]]] = {}
        for (group, label), paths in sorted(found.items(), key=lambda item: (-len(item[1]), item[0])):
            classes.setdefault(group, {})[label] = tuple(paths)
        return classes

    def __repr__(self) -> str:
        return f"<Recordings: {len(self.clips)} clips in {self.name}>"


@dataclass(frozen=True)
class Clips(Sound):
    """Excerpts of one of these files. A file that cannot be used is named and skipped."""

    name: str
    paths: tuple[Path, ...]

    @property
    def files(self) -> tuple[Path, ...]:
        return self.paths

    def takes(self, sample_rate: int, rng: Generator, *, count: int, length: int) -> list[Take]:
        # A few fresh draws keep the chances even; the sweep after them finds the last usable file.
        *draws, start = rng.integers(len(self.paths), size=8).tolist()
        section = rng.random()
        for attempt in range(len(draws) + len(self.paths)):
            path = self.paths[draws[attempt] if attempt < len(draws) else (start + attempt) % len(self.paths)]
            version = _version(path)
            sections = _sections(path, version)
            for offset in range(sections):
                if waveform := _reader(sample_rate)(path, version, (int(section * sections) + offset) % sections):
                    return waveform.takes(sample_rate, rng, count=count, length=length)
        raise FileError(f"no clip of {self.name} can be read and has sound in it: add usable recordings")


def _version(path: Path) -> int:
    """Part of each cache key, so that a file that has changed is read again."""
    try:
        return path.stat().st_mtime_ns
    except (OSError, ValueError):
        return 0


@lru_cache(maxsize=1 << 17)
def _sections(path: Path, version: int) -> int:
    try:
        return int(np.ceil(open_recording(path).seconds / _SECTION_SECONDS))
    except (DpancError, ValueError) as failure:
        logger.warning("skipped a clip: %s", failure)
        return 0


@cache
def _reader(sample_rate: int) -> Callable[[Path, int, int], Waveform | None]:
    @lru_cache(maxsize=round(_CACHE_BYTES / (4 * _SECTION_SECONDS * sample_rate)))
    def read(path: Path, version: int, section: int) -> Waveform | None:
        try:
            seconds = open_recording(path).seconds / _sections(path, version)
            recording = open_recording(path, start=section * seconds, duration=seconds)
            channels = np.concatenate(list(recording.blocks()), axis=1)
        except DpancError as failure:
            logger.warning("skipped a clip: %s", failure)
            return None
        loudest = channels[channels.var(axis=1, dtype=float).argmax() if len(channels) > 1 else 0]
        samples = without_pauses(resample(loudest[None], recording.sample_rate, sample_rate)[0], sample_rate)
        if len(samples) < SHORTEST_SECONDS * sample_rate or np.ptp(loudest) == 0:
            logger.warning("skipped a clip: %s has next to no sound from %g s on", path, section * seconds)
            return None
        return Waveform(samples / np.abs(samples).max(), sample_rate)

    return read
