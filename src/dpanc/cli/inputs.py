"""The shared options as library objects. Commands import this inside their function, since it imports NumPy."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import dpanc
from dpanc.device import Device
from dpanc.dsp.arrays import Array
from dpanc.errors import InputError
from dpanc.formats.audio import Recording, open_recording
from dpanc.methods.base import Method
from dpanc.methods.registry import resolve_method

_CHANNEL_RANGE = re.compile(r"([0-9]{1,4})(?:(?:-|–|\.\.)([0-9]{1,4}))?")
_MAX_LISTED_CHANNELS = 1024


def load_device(source: str, taps: int | None = None) -> Device:
    """`--device`, with the filter length of `--taps`."""
    device = Device.load(source)
    return device if taps is None else device.with_filter_length(taps)


def choose_method(method: str, model: Path | None = None) -> Method:
    """`--method` and `--model`. A model implies the network."""
    if model is None:
        return resolve_method(method)
    if method not in ("solver", "network"):
        raise InputError(f"--model is for the network, not for {method}: drop one of the two options")
    return resolve_method(dpanc.Network(model=model))


def parse_channels(text: str) -> tuple[int, ...]:
    """Channel numbers in the order given: `0,2,4`, `0-5`, `5-0` or `0-2,6`."""
    channels: list[int] = []
    for item in re.sub(r" *(-|–|\.\.) *", r"\1", text).replace(",", " ").replace(";", " ").split() or [""]:
        if not (found := _CHANNEL_RANGE.fullmatch(item)) or len(channels) > _MAX_LISTED_CHANNELS:
            raise InputError(f"{text!r} is not a list of channels: count from 0, as in 0,2,4 or 0-5")
        first, last = int(found[1]), int(found[2] or found[1])
        channels += range(first, last + 1) if first <= last else range(first, last - 1, -1)
    if len(set(channels)) < len(channels):
        raise InputError(f"{text!r} names a channel twice: list each microphone once")
    return tuple(channels)


def open_references(
    path: Path,
    device: Device,
    *,
    channels: str | None = None,
    error_channel: int | None = None,
    start: float = 0.0,
    duration: float | None = None,
) -> Recording:
    """The device's K references in a file, then the error microphone if it is named.

    Without `channels`, the references are all of the file's channels but the error microphone.
    """
    whole, error = open_recording(path), () if error_channel is None else (error_channel,)
    if whole.lossy:
        raise InputError(
            f"{path} is in a lossy format, which changes the phase between channels and may reorder them: "
            "use the original recording, as WAV or FLAC"
        )
    if whole.sample_rate < 2 * device.band[1]:
        raise InputError(
            f"{path} is sampled at {whole.sample_rate} Hz, too low for the device's band up to {device.band[1]:g} Hz: "
            "record at a higher rate, or narrow the band in a device file"
        )
    if channels is None:
        references = tuple(channel for channel in whole.channels if channel not in error)
    else:
        references = parse_channels(channels)
    if error_channel in references:
        raise InputError(f"channel {error_channel} is both a reference and the error microphone: name it once")
    recording = open_recording(path, channels=references + error, start=start, duration=duration)
    if len(references) != device.channels:
        if not channels and whole.samples == device.channels:
            raise InputError(f"{path} looks transposed, with {len(references)} channels: save it as (time, channel)")
        source = "--channels names" if channels else f"{path} has"
        besides = " besides the error microphone" if error and not channels else ""
        one_more = len(references) == device.channels + 1 and not error
        other = "name the error microphone with --error-channel" if one_more else "use the device that recorded it"
        raise InputError(
            f"{source} {len(references)} channel(s){besides}, but device {device.name!r} has {device.channels} "
            f"references: pick and order them with --channels, or {other}"
        )
    return recording


def without_error(recording: Recording, device: Device) -> Recording:
    """The references alone, of what `open_references` gave."""
    return replace(recording, channels=recording.channels[: device.channels])


def split_error(
    blocks: Iterable[Array], recording: Recording, device: Device
) -> tuple[Iterator[Array], Iterator[Array] | None]:
    """The blocks of `open_references` as references and error microphone (None if absent), to be read in step."""
    if len(recording.channels) == device.channels:
        return iter(blocks), None
    waiting: deque[Array] = deque()

    def references() -> Iterator[Array]:
        for block in blocks:
            waiting.append(block[-1])
            yield block[:-1]

    def error() -> Iterator[Array]:
        while waiting:
            yield waiting.popleft()

    return references(), error()
