"""Audio files as (channel, time) arrays, whole or in blocks. Full scale is ±1."""

import logging
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from types import MappingProxyType

import numpy as np
import soundfile
from numpy.typing import ArrayLike, DTypeLike

from dpanc.dsp.arrays import Array, real_array, require_channels
from dpanc.errors import FileError, InputError
from dpanc.formats.files import PathLike, written_whole

BLOCK_SAMPLES = 1 << 15
WAV_LIMIT_BYTES = (1 << 32) - (1 << 16)  # RIFF counts bytes in 32 bits, and the header needs some
_LARGEST_HEADER_BYTES = 1 << 16
_FORMATS = MappingProxyType({".wav": "WAV", ".rf64": "RF64", ".w64": "W64", ".caf": "CAF", ".flac": "FLAC"})

logger = logging.getLogger("dpanc")


@dataclass(frozen=True)
class Recording:
    """Some `channels` of an audio file, `samples` long from sample `first`. Nothing is read until it is asked for."""

    path: Path
    sample_rate: int
    channels: tuple[int, ...]
    first: int
    samples: int
    lossy: bool  # Ogg or MP3

    @property
    def seconds(self) -> float:
        return self.samples / self.sample_rate

    def middle(self, seconds: float) -> "Recording":
        """At most `seconds` from the middle of it."""
        samples = min(round(seconds * self.sample_rate), self.samples)
        return replace(self, first=self.first + (self.samples - samples) // 2, samples=samples)

    def blocks(self, size: int = BLOCK_SAMPLES, *, dtype: DTypeLike = np.float32) -> Iterator[Array]:
        """Finite (channel, n) blocks of `size` samples, the last one shorter."""
        end = self.first + self.samples
        with _reading(self.path) as file:
            if self.first:
                file.seek(self.first)
            for position in range(self.first, end, size):
                wanted = min(size, end - position)
                frames = file.read(wanted, dtype=np.dtype(dtype).name, always_2d=True)
                if len(frames) < wanted:
                    reached = (position + len(frames)) / self.sample_rate
                    raise FileError(f"{self.path} breaks off at {reached:.3f} s: copy it again, or use the part before")
                block = np.stack([frames[:, channel] for channel in self.channels])
                if file.subtype in ("FLOAT", "DOUBLE"):
                    self._require_finite(block, position)
                yield block

    def read(self) -> Array:
        """All of it, (channel, samples) in float64."""
        return np.concatenate(list(self.blocks(dtype=np.float64)), axis=1)

    def _require_finite(self, block: Array, position: int) -> None:
        if not np.isfinite(block).all():
            sample, row = np.argwhere(~np.isfinite(block.T))[0]
            raise FileError(
                f"{self.path} holds NaN or infinity in channel {self.channels[row]} at "
                f"{(position + sample) / self.sample_rate:.3f} s: repair it, or leave that part out"
            )


def open_recording(
    path: PathLike, *, channels: Sequence[int] | None = None, start: float = 0.0, duration: float | None = None
) -> Recording:
    """Pick and order `channels` (from 0), and at most `duration` seconds from `start`."""
    if not (math.isfinite(start) and start >= 0) or not (duration is None or duration > 0):
        raise InputError("the start must be zero or more seconds, and the duration more than zero")
    with _reading(path) as file:
        rate, available, length, container = file.samplerate, file.channels, file.frames, file.format
        size = Path(path).stat().st_size
    if container in ("WAV", "WAVEX") and size > (1 << 32) + 8:
        raise FileError(f"{path} is past the 4 GB that its WAV header can count: convert it to RF64 or W64")
    picked = tuple(range(available) if channels is None else channels)
    if (absent := [channel for channel in picked if not 0 <= channel < available]) or not picked:
        raise InputError(
            f"{path} has {available} channel(s), numbered 0 to {available - 1}: "
            f"choose among those, not {', '.join(map(str, absent)) or 'none'}"
        )
    if not length and size > _LARGEST_HEADER_BYTES:
        raise FileError(
            f"{path} has {size:,} bytes but its header counts no samples, as when a recorder is cut off: "
            "recover it with  sox --ignore-length IN.wav OUT.wav"
        )
    if not length:
        raise FileError(f"{path} holds no samples: record it again")
    first = round(min(start * rate, length))
    if first == length:
        raise InputError(f"{path} ends at {length / rate:g} s, before the start at {start:g} s: start earlier")
    samples = length - first if duration is None else max(round(min(duration * rate, length - first)), 1)
    return Recording(Path(path), rate, picked, first, samples, container in ("OGG", "MP3"))


@contextmanager
def _reading(path: PathLike) -> Iterator[soundfile.SoundFile]:
    try:
        if Path(path).is_fifo():  # opening one may wait for ever, and it cannot be read twice
            raise FileError(f"{path} is a pipe: save the audio to a file first")
        # Opened here so that a missing file gets the system's reason, and the content decides the format.
        with Path(path).open("rb") as raw, soundfile.SoundFile(os.dup(raw.fileno())) as file:
            yield file
    except OSError as failure:
        raise FileError(f"cannot read {path}: {failure.strerror}; check the path") from failure
    except soundfile.LibsndfileError as failure:
        reason = failure.error_string.rstrip(". ")
        raise FileError(f"cannot read {path} as audio ({reason}): save it again as WAV or FLAC") from failure


@contextmanager
def audio_writer(
    path: PathLike, sample_rate: int, *, channels: int, samples: int
) -> Iterator[Callable[[ArrayLike], None]]:
    """Give a function that appends (channel, n) or (n,) blocks. The file appears whole or not at all.

    Nothing is clipped or scaled. A WAV holds 32-bit floats, and is RF64 if about `samples` of them pass 4 GB.
    FLAC holds 24-bit integers, so a signal beyond ±1 is refused.
    """
    container = _FORMATS.get(Path(path).suffix.lower())
    if container is None:
        raise FileError(f"cannot write audio to {path}: end the name with one of {', '.join(_FORMATS)}")
    if container == "WAV" and 4 * channels * (samples + sample_rate) > WAV_LIMIT_BYTES:
        container = "RF64"
    subtype, peak = "PCM_24" if container == "FLAC" else "FLOAT", 0.0

    def write(signals: ArrayLike) -> None:
        nonlocal peak
        block = np.atleast_2d(real_array(signals, f"the audio for {path}", dimensions=(1, 2)))
        require_channels(block, channels, f"the audio for {path}")
        peak = max(peak, float(block.max(initial=0)), -float(block.min(initial=0)))
        if peak > (float(np.finfo(np.float32).max) if subtype == "FLOAT" else 1):
            raise FileError(
                f"{path} would clip, at {_dbfs(peak)}: lower the level, or write a .wav, which holds floats"
            )
        if container == "WAV" and 4 * channels * (file.frames + block.shape[1]) > WAV_LIMIT_BYTES:
            raise FileError(f"{path} has outgrown the 4 GB of a WAV file: end its name with .rf64")
        file.write(block.T)

    try:
        with (
            written_whole(path) as scratch,
            scratch.open("wb") as raw,
            soundfile.SoundFile(os.dup(raw.fileno()), "w", sample_rate, channels, subtype, format=container) as file,
        ):
            yield write
    except soundfile.LibsndfileError as failure:
        raise FileError(
            f"cannot write {path} ({failure.error_string.rstrip('. ')}): "
            f"check the free space, and that {container} holds {channels} channel(s) at {sample_rate} Hz"
        ) from failure
    if peak > 1:
        logger.warning("%s peaks at %s. The file holds it unclipped, but a converter would clip it", path, _dbfs(peak))


def write_audio(path: PathLike, signals: ArrayLike, sample_rate: int) -> None:
    """Write (channel, time) or (time,) samples, as `audio_writer` does."""
    sound = np.atleast_2d(real_array(signals, f"the audio for {path}", dimensions=(1, 2)))
    with audio_writer(path, sample_rate, channels=len(sound), samples=sound.shape[1]) as write:
        for start in range(0, sound.shape[1], BLOCK_SAMPLES):
            write(sound[:, start : start + BLOCK_SAMPLES])


def _dbfs(peak: float) -> str:
    return f"{20 * math.log10(peak):+.1f} dBFS"
