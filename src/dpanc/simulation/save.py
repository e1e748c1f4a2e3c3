"""A rendered scene as a folder of WAV files, with the truth about it in scene.json."""

import itertools
import json
import math
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from string import ascii_lowercase
from typing import Any

import numpy as np

from dpanc.errors import FileError
from dpanc.formats.audio import audio_writer
from dpanc.formats.files import PathLike, read_text, refuse_overwrite, written_whole
from dpanc.simulation.scene import Scene
from dpanc.simulation.source import Source

FORMAT_VERSION = 1
SUMMARY = "scene.json"
_FORMAT = "dpanc simulated scene"
_PARTS = ("references", "error", "mixture", "desired", "noise", "direct")


def save_scene(
    scene: Scene,
    folder: PathLike,
    *,
    realizations: int = 1,
    advance: Callable[[float], None] = lambda samples: None,
) -> dict[str, Any]:
    """Write each part of `Rendering` as a WAV file, in `a/`, `b/`, … if there are several realizations.

    Only an earlier simulation's files are replaced, and never one that the scene plays. Returns the summary.
    """
    chunks = scene.chunks(count=realizations)
    places = [f"{letter}/" for letter in ascii_lowercase[:realizations]] if realizations > 1 else [""]
    channels = {"references": scene.device.channels, "error": 1}
    files = {
        f"{place}{part}.wav": (index, part)
        for index, place in enumerate(places)
        for part in _PARTS
        if part != "direct" or scene.room
    }
    earlier = _earlier_files(Path(folder))
    played = {file for source in scene.sources for file in source.sound.files}
    for name in {SUMMARY, *files, *earlier}:
        if (target := Path(folder, name)).exists():
            refuse_overwrite(target, *played)
            if name not in earlier:
                raise FileError(f"{target} exists, and is not from a simulation: choose another output folder")
    summary = _summary(scene) | {"files": list(files)}
    first = next(chunks)  # whatever is wrong with the sounds shows now, before a folder is made
    with ExitStack() as stack:
        stack.enter_context(written_whole(Path(folder, SUMMARY))).write_text(json.dumps(summary, indent=2) + "\n")
        writers = {
            (index, part): stack.enter_context(
                audio_writer(
                    Path(folder, name),
                    scene.device.sample_rate,
                    channels=channels.get(part, scene.device.channels + 1),
                    samples=scene.samples,
                )
            )
            for name, (index, part) in files.items()
        }
        for chunk in itertools.chain([first], chunks):
            for (index, part), write in writers.items():
                write(getattr(chunk[index], part))
            advance(len(chunk[0]))
    for name in earlier - {SUMMARY, *files}:  # they would pass for parts of this scene
        Path(folder, name).unlink(missing_ok=True)
    return summary


def _earlier_files(folder: Path) -> set[str]:
    """The files that the summary in `folder` claims, if `save_scene` wrote it."""
    possible = {f"{place}{part}.wav" for part in _PARTS for place in ("", *(f"{one}/" for one in ascii_lowercase))}
    try:
        summary = json.loads(read_text(folder / SUMMARY))
        return {SUMMARY, *possible.intersection(summary["files"])} if summary["format"] == _FORMAT else set()
    except (FileError, ValueError, KeyError, TypeError, RecursionError):
        return set()


def _summary(scene: Scene) -> dict[str, Any]:
    room = scene.room
    return {
        "format": _FORMAT,
        "version": FORMAT_VERSION,
        "device": scene.device.name,
        "sample_rate": scene.device.sample_rate,
        "error_channel": scene.device.channels,
        "duration": scene.samples / scene.device.sample_rate,
        "band": scene.band,
        "snr": scene.snr if scene.desired and scene.noise else None,
        "sensor_snr": scene.sensor_snr,
        "level": scene.level,
        "seed": np.asarray(scene.seed).tolist(),
        "room": room and {"size": room.size, "rt60": room.rt60, "position": room.listener.tolist()},
        "desired": [_described(source) for source in scene.desired],
        "noise": [_described(source) for source in scene.noise],
    }


def _described(source: Source) -> dict[str, Any]:
    return {
        "name": source.name,
        "azimuth": source.azimuth % 360,
        "level": source.level,
        "start": source.start,
        "stop": source.stop if math.isfinite(source.stop) else None,
        "speed": source.speed,
        "distance": source.distance,
    }
