"""The two inputs of `dpanc run`, a recording and a scene, in one form. The command imports this when it runs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from dpanc.analysis.health import ChannelHealth
from dpanc.analysis.intake import checked_blocks
from dpanc.cli.inputs import load_device, open_references, split_error
from dpanc.device import Device
from dpanc.device.file import files_of
from dpanc.directions import Sector
from dpanc.dsp.arrays import Array
from dpanc.errors import InputError
from dpanc.simulation import Scene, Source


@dataclass(frozen=True, eq=False)
class Stream:
    """`blocks` for `Timeline.play`, at the device's rate, read from `files`.

    Attributes:
        with_ear: False if the error microphone's row holds zeros for want of a recording.
        keep: the default directions.
        notes: gives what reading found, once it is over.
    """

    blocks: Iterator[Array]
    seconds: float
    device: Device
    true_device: Device
    files: Sequence[Path]
    with_ear: bool
    keep: Sequence[Sector] = ()
    noises: Sequence[Source] = ()
    notes: Callable[[], Sequence[str]] = tuple


def recording_stream(
    path: Path,
    device: str | None,
    taps: int | None,
    channels: str | None,
    error_channel: int | None,
    start: float,
    duration: float | None,
) -> Stream:
    """A recording, by the command's options."""
    if device is None:
        raise InputError("name the device that made the recording, as in --device ring6")
    ear = load_device(device, taps)
    recording = open_references(
        path, ear, channels=channels, error_channel=error_channel, start=start, duration=duration
    )
    if recording.seconds * ear.sample_rate < 2:
        raise InputError(f"{path} gives only {recording.seconds:g} s: use a longer part of it")
    references, error = split_error(recording.blocks(), recording, ear)
    health = ChannelHealth(ear.channels)
    blocks = checked_blocks(references, recording.sample_rate, ear, error=error, health=health)
    padded = (np.pad(block, ((0, ear.channels + 1 - len(block)), (0, 0)))[None] for block in blocks)
    files = (path, *files_of(device))
    return Stream(
        padded, recording.seconds, ear, ear, files, error is not None, notes=lambda: health.notes(ear.channel_names)
    )


def scene_stream(path: Path, device: str | None, taps: int | None, duration: float | None) -> Stream:
    """A scene file. A desired source that moves is kept along its whole way."""
    from dpanc.simulation.scene_file import files_of_scene

    scene = Scene.load(path, None if device is None else Device.load(device))
    if taps is not None:
        scene = replace(scene, device=scene.device.with_filter_length(taps))
    if duration is not None and not duration > 0:
        raise InputError("the duration must be more than zero seconds")
    rate = scene.device.sample_rate
    samples = scene.samples if duration is None else max(round(min(duration * rate, scene.samples)), 1)

    def blocks() -> Iterator[Array]:
        left = samples
        for block in scene.blocks():
            yield np.stack([block.mixture[:, :left], block.noise[:, :left]])
            if (left := left - len(block)) <= 0:
                return

    turns = [one.speed * max(min(one.stop, samples / rate) - one.start, 0) for one in scene.desired]
    keep = [
        Sector(one.azimuth + min(turn, 0), min(abs(turn), 360)) for one, turn in zip(scene.desired, turns, strict=True)
    ]
    files = (*files_of_scene(path), *(files_of(device) if device else ()))
    return Stream(blocks(), samples / rate, scene.device, scene.true_device, files, True, keep, scene.noise)
