"""From a device file to a `Device`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dpanc.device import conversion
from dpanc.device.core import Device, default_band, whole_rate
from dpanc.device.positions import Positions, read_positions
from dpanc.device.presets import PRESETS, split_rate
from dpanc.device.propagation import FreeField
from dpanc.device.schema import FORMAT_VERSION, DeviceFile, Geometry, SecondarySource, listed
from dpanc.device.sources import SourceReader, beside, join_padded, named_files
from dpanc.directions import separation
from dpanc.dsp.arrays import Array, real_array
from dpanc.dsp.delay import lagrange_delay
from dpanc.errors import DeviceError, FileError, InputError
from dpanc.formats.files import PathLike
from dpanc.formats.responses import Responses, require_size
from dpanc.formats.settings import read_settings

MAX_FITS = 256
_LARGEST_TAP = 1e12
_RATE_FOR_ALL_HEARING = 40_000
_SAMPLED_DEGREES = 2.5


def load_device(path: PathLike, sample_rate: int | None = None) -> Device:
    """The device in a file. At another `sample_rate` than its own, the filters keep their duration."""
    described = _described(Path(path))
    try:
        return build_device(described, Path(path), sample_rate)
    except InputError as failure:
        raise DeviceError(f"{path}: {failure}") from failure


def files_of(source: PathLike) -> tuple[Path, ...]:
    """A device file and every file that it names, so that no output replaces one. A preset has none."""
    name = split_rate(source)[0]
    if name in PRESETS:
        return ()
    path = Path(name)
    described = _described(path)
    sources = [*described.directional_sources(), *listed(described.secondary), *listed(described.feedback)]
    files = [file for table in sources for file in named_files(table, path.parent)[0]]
    if described.geometry and isinstance(described.geometry.positions, str):
        files.append(beside(path.parent, described.geometry.positions))
    return tuple(dict.fromkeys([path, *files]))


def _described(path: Path) -> DeviceFile:
    if not path.is_file():
        raise FileError(f"there is no device {str(path)!r}: give a preset ({', '.join(PRESETS)}) or a device file")
    if re.fullmatch(r"\.(sofa|mat|ita|np[yz]|wav|csv)", path.suffix.lower()):
        raise FileError(f"{path} is data, not a device file: make one with  dpanc device init {path}")
    return read_settings(path, DeviceFile, version=FORMAT_VERSION)


def build_device(described: DeviceFile, path: Path, sample_rate: int | None = None) -> Device:
    """The device that `described` gives when it is the file at `path`."""
    rate = whole_rate(sample_rate or described.sample_rate)
    reader, band = SourceReader(path.parent), described.band or default_band(rate)
    length = described.filter_length and max(round(described.filter_length * rate / described.sample_rate), 1)
    settings: dict[str, Any] = {
        "sample_rate": rate,
        "band": band,
        "filter_length": length,
        "gain_limit": described.gain_limit,
        "name": path.stem if described.name is None else described.name,
    }
    if described.geometry:
        device = _from_geometry(described.geometry, path.parent, settings)
    else:
        device = _from_parts(_read_directions(described, reader), described.channel_delays, settings)
    speed_of_sound = described.geometry.speed_of_sound if described.geometry else 343.0
    links = _links(described.channel_delays, device.channels)
    if isinstance(device.field, FreeField) and links.any():
        names = device.channel_names
        device = replace(_from_parts(_sampled(device.field, rate), list(links), settings), channel_names=names)
    fits = [_secondary(table, reader, rate, band[1], speed_of_sound) for table in listed(described.secondary)]
    if sum(fit.delays.size for fit in fits) > MAX_FITS:
        raise DeviceError(f"there are over {MAX_FITS} secondary paths, the limit: name fewer")
    tables = listed(described.feedback)
    feedback = [reader.read(table, expected_channels=device.channels // len(tables) or 1) for table in tables]
    if feedback and sum(part.delays.size for part in feedback) != device.channels:
        raise DeviceError(f"[feedback] must give one path for each of the {device.channels} references: check it")
    return Device.from_field(
        device.field,
        secondary_path=_loudspeaker_paths(fits, described.latency, rate, band[1]),
        feedback_paths=_loudspeaker_paths(feedback, described.latency + links, rate, band[1]),
        channel_names=described.channel_names or device.channel_names,
        **settings,
    )


def _from_geometry(geometry: Geometry, folder: Path, settings: dict[str, Any]) -> Device:
    if isinstance(geometry.positions, str):
        found = read_positions(beside(folder, geometry.positions), geometry.decimal)
    else:
        found = Positions(real_array(geometry.positions, "positions", dimensions=(2,)))
    if geometry.unit and found.unit and geometry.unit != found.unit:
        raise DeviceError(f"{geometry.positions} is in {found.unit}, but unit is {geometry.unit!r}: correct one")
    if geometry.error_position and len(geometry.error_position) != found.values.shape[1]:
        raise DeviceError(f"error_position must have {found.values.shape[1]} coordinates, as the positions do")
    return Device.from_geometry(
        found.values - (geometry.error_position or 0),
        unit=geometry.unit or found.unit,
        speed_of_sound=geometry.speed_of_sound,
        channel_names=found.names,
        **settings,
    )


def _sampled(field: FreeField, rate: int) -> list[Responses]:
    """Free air as if measured, since a geometry alone cannot hold a channel's delay."""
    azimuths = field.directions(_SAMPLED_DEGREES)
    delays = -field.leads(azimuths)
    return [Responses(np.ones((*delays.shape, 1)), rate, delays, np.c_[azimuths, 0 * azimuths, 0 * azimuths])]


def _read_directions(described: DeviceFile, reader: SourceReader) -> list[Responses]:
    sources = described.directional_sources()
    parts = [reader.read(source) for source in sources]
    if parts[-1].taps.shape[1] != 1:
        raise DeviceError("[error] must name one channel: a device is one ear, so make a file for each")
    wanted = _azimuths(parts[-1])
    for source, part in zip(sources, parts, strict=True):
        apart = separation(_azimuths(part)[:, None], wanted)
        if len(apart) != len(wanted) or max(apart.min(axis=0).max(), apart.min(axis=1).max()) > 0.01:
            raise DeviceError(
                f"{source.file} and {sources[-1].file} hold different azimuths: pick the same with `rows`"
            )
    if len(wanted) < 2:
        raise DeviceError(
            f"{sources[-1].file} has one direction only ({wanted[0]:g}°), and telling directions apart needs at "
            "least two: add measurements, or use it as the [secondary] path"
        )
    return parts


def _azimuths(part: Responses) -> Array:
    assert part.directions is not None
    return part.directions[:, 0]


def _links(channel_delays: Sequence[float] | None, channels: int) -> Array:
    if channel_delays is not None and len(channel_delays) != channels:
        raise DeviceError(
            f"channel_delays has {len(channel_delays)} values: give one for each of {channels} references"
        )
    return np.zeros(channels) if channel_delays is None else np.array(channel_delays)


def _from_parts(parts: list[Responses], channel_delays: list[float] | None, settings: dict[str, Any]) -> Device:
    """Only the delays between paths matter, so all are moved alike until the first has just room to ring."""
    rate, channels = settings["sample_rate"], sum(part.taps.shape[1] for part in parts) - 1
    parts = _delayed(parts, np.append(_links(channel_delays, channels), 0))
    parts = _delayed(parts, -min(part.delays.min() for part in parts))
    parts = _delayed(parts, max(conversion.lead_needed(part.sample_rate, rate, part.delays) for part in parts) / rate)
    for part in parts:
        if part.sample_rate < min(rate, _RATE_FOR_ALL_HEARING):
            raise DeviceError(
                f"responses at {part.sample_rate:g} Hz tell nothing above {part.sample_rate / 2:g} Hz, where filters "
                f"at {rate} Hz could boost sound: use a rate of {part.sample_rate:g} Hz at most, or the original files"
            )
        _require_convertible(part, rate, settings["band"][1])
    taps = [conversion.resample_responses(part.taps, part.sample_rate, rate, part.delays) for part in parts]
    responses = join_padded(taps, axis=1)
    names = [name for part in parts for name in part.names or [""] * part.taps.shape[1]][:-1]
    if silent := [index for index in range(channels + 1) if not responses[:, index].any()]:
        which = "the error microphone" if silent[0] == channels else f"reference {silent[0]}"
        raise DeviceError(f"the responses of {which} are all zeros: pick another channel")
    if copies := [index for index in range(channels) if np.array_equal(responses[:, index], responses[:, -1])]:
        raise DeviceError(
            f"reference {copies[0]} has the very responses of the error microphone: a device needs a second microphone"
        )
    return Device.from_responses(
        _azimuths(parts[-1]),
        references=responses[:, :-1],
        error=responses[:, -1],
        channel_names=names if all(names) and len(set(names)) == channels else None,
        **settings,
    )


def _delayed(parts: list[Responses], seconds: Array | float) -> list[Responses]:
    """The parts with more delay: one for all, or one for each of their channels in turn."""
    if not isinstance(seconds, np.ndarray):
        return [replace(part, delays=part.delays + seconds) for part in parts]
    shares = np.split(seconds, np.cumsum([part.taps.shape[1] for part in parts])[:-1])
    return [replace(part, delays=part.delays + share) for part, share in zip(parts, shares, strict=True)]


def _require_convertible(part: Responses, rate: int, top: float) -> None:
    if part.sample_rate < rate and top > conversion.PASSBAND * part.sample_rate / 2:
        raise DeviceError(
            f"responses at {part.sample_rate:g} Hz are good up to {conversion.PASSBAND * part.sample_rate / 2:g} Hz, "
            f"but the band reaches {top:g} Hz: lower the band, or measure at a higher rate"
        )
    if not (np.abs(part.delays).max() <= 10 and max(part.taps.max(), -part.taps.min()) < _LARGEST_TAP):
        raise DeviceError("a response is delayed by over 10 s, or is over 1e12 high: check the file and its scale")
    length = conversion.resampled_length(part.taps.shape[-1], part.sample_rate, rate, np.abs(part.delays))
    require_size("the resampled device", length * part.delays.size, taps=length)


def _secondary(table: SecondarySource, reader: SourceReader, rate: int, top: float, speed: float) -> Responses:
    if table.distance is not None:
        air = lagrange_delay(table.distance / speed * rate)
        table = table.model_copy(update={"taps": air.tolist(), "sample_rate": float(rate)})
    found = reader.read(table)
    if not table.minimum_phase:
        return found
    _require_convertible(found, rate, top)
    taps = conversion.minimum_phase(found.taps, found.sample_rate, rate, top)
    return Responses(taps, rate, np.zeros(taps.shape[:2]) + table.delay)


def _loudspeaker_paths(parts: list[Responses], seconds: Array | float, rate: int, top: float) -> Array | None:
    """(paths, N) at the device's rate. These are in the loop, so their time axis is kept as it is."""
    paths = []
    for part in _delayed(parts, seconds) if parts else []:
        _require_convertible(part, rate, top)
        if (np.abs(part.taps).argmax(axis=-1) / part.sample_rate + part.delays).min() < -1 / rate:
            raise DeviceError("a loudspeaker's path would peak before the drive that causes it: raise its `delay`")
        causal = conversion.causal_responses(part.taps, part.sample_rate, rate, part.delays, top)
        paths.append(causal.reshape(1, part.delays.size, -1))
    return join_padded(paths, axis=1)[0] if paths else None
