"""The responses that one table of a device file names: its files joined, and its directions and channels picked."""

import glob
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from dpanc.device.containers import kind_of, read_responses, require_rate
from dpanc.device.core import MAX_CHANNELS, MAX_DIRECTIONS
from dpanc.device.propagation import WIDEST_GAP
from dpanc.device.schema import DirectionalSource, LoudspeakerSource, Source, listed
from dpanc.dsp.arrays import Array, real_array
from dpanc.errors import DeviceError
from dpanc.formats.responses import Responses, require_size
from dpanc.formats.settings import suggestion

AZIMUTH_FIELD = "{azimuth}"
AZIMUTH_IN_NAME = r"[-+]?[0-9]{1,3}(?:[.p][0-9]+)?"
_ELEVATION_TOLERANCES = (0.1, 2.5)  # a nominal grid, then positions as a tracker logged them
_PER_TABLE = frozenset({"channels", "delay", "scale", "duration"})


def beside(folder: Path, name: str) -> Path:
    """A path in a device file, as written on any system."""
    if "\0" in name:
        raise DeviceError(f"{name!r} is not a file name: correct it")
    return folder / name.replace("\\", "/")


def named_files(source: Source, folder: Path) -> tuple[list[Path], list[float] | None]:
    """The files of a table, and their azimuths if their names hold them."""
    if not (isinstance(source.file, str) and AZIMUTH_FIELD in source.file):
        return [beside(folder, name) for name in listed(source.file)], None
    head, _, tail = str(beside(folder, source.file)).rpartition(AZIMUTH_FIELD)
    found = {}
    for name in sorted(glob.glob(f"{glob.escape(head)}[-+0-9]*{glob.escape(tail)}")):  # noqa: PTH207
        if not re.fullmatch(AZIMUTH_IN_NAME, field := name[len(head) : len(name) - len(tail)]):
            raise DeviceError(f"{name} fits {source.file}, but {field!r} is not an azimuth: rename it, as in 7.5")
        found[Path(name)] = azimuth_in_name(field)
    if not found:
        raise DeviceError(f"no file fits {head}{AZIMUTH_FIELD}{tail}: check the path")
    return list(found), list(found.values())


def azimuth_in_name(text: str) -> float:
    """Degrees from text that fits `AZIMUTH_IN_NAME`."""
    return float(text.replace("p", "."))


class SourceReader:
    """Reads tables whose paths are relative to `folder`. Files that several tables share are read once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._read: dict[str, Responses] = {}

    def read(self, source: Source, *, expected_channels: int = 1) -> Responses:
        """The channels of `source`; it may name none only if there are `expected_channels`. Azimuths ascend."""
        key = source.model_dump_json(exclude=set(_PER_TABLE))
        if key not in self._read:
            self._read[key] = self._all_channels(source)
        found, origin = self._read[key], listed(source.file)[0] if source.file else "taps"
        require_rate(found.sample_rate, origin)
        picked = _channel_indices(found, listed(source.channels), expected_channels, origin)
        delay, scale = (_for_each_channel(source, name, len(picked)) for name in ("delay", "scale"))
        taps = _cut(found.taps[:, picked], source.duration, found.sample_rate) * scale[:, None]
        names = tuple(found.names[index] for index in picked) if found.names else ()
        return replace(found, taps=taps, delays=found.delays[:, picked] + delay, names=names)

    def _all_channels(self, source: Source) -> Responses:
        if isinstance(source, LoudspeakerSource) and source.taps is not None:
            if source.file or not isinstance(source.sample_rate, float):
                raise DeviceError("taps need a sample_rate beside them in their table, and no file")
            taps = np.atleast_2d(real_array(source.taps, "taps", dimensions=(1, 2)))[None]
            if not taps.size:
                raise DeviceError("taps is empty: write the impulse response there")
            return Responses(taps, source.sample_rate, np.zeros(taps.shape[:2]))
        paths, in_names = named_files(source, self._folder)
        if not 1 <= len(paths) <= MAX_DIRECTIONS:
            raise DeviceError(f"each table must name a file, and at most {MAX_DIRECTIONS}: set its `file`")
        stated = getattr(source, "azimuths", None)
        azimuths = stated if isinstance(stated, list) else in_names
        if len(paths) == 1 and kind_of(paths[0]) == "SOFA" and azimuths is None:
            found = read_responses(paths[0], source, lambda all_ways: _rows(all_ways, len(all_ways), source, paths[0]))
        else:
            found = _joined(paths, source)
            if azimuths is not None:
                if len(azimuths) != len(found.taps):
                    raise DeviceError(
                        f"{paths[0]}: there are {len(azimuths)} azimuths for {len(found.taps)} sets of responses: "
                        "give one for each, and check the axes"
                    )
                found = replace(found, directions=np.c_[azimuths, np.full((len(azimuths), 2), np.nan)])
            found = _take(found, _rows(found.directions, len(found.taps), source, paths[0]))
        if not isinstance(source, DirectionalSource) or found.directions is None:
            return found
        turned = _degrees(found.directions, source)
        turned[:, 0] = (-turned[:, 0] if source.clockwise else turned[:, 0]) % 360 % 360
        return _take(replace(found, directions=turned), np.argsort(turned[:, 0]))


def _joined(paths: list[Path], source: Source) -> Responses:
    """Several files as more measurements. Shorter responses are padded."""
    parts = [first := read_responses(paths[0], source)]
    for path in paths[1:]:
        require_size(path, len(paths) * parts[-1].taps.size)
        parts.append(part := read_responses(path, source))
        if (part.sample_rate, part.taps.shape[1]) != (first.sample_rate, first.taps.shape[1]):
            raise DeviceError(
                f"{path} has {part.taps.shape[1]} channels at {part.sample_rate:g} Hz, but {paths[0]} has "
                f"{first.taps.shape[1]} at {first.sample_rate:g} Hz: save them alike"
            )
    directions = [part.directions for part in parts if part.directions is not None]
    return replace(
        first,
        taps=join_padded([part.taps for part in parts], axis=0),
        delays=np.concatenate([part.delays for part in parts]),
        directions=np.concatenate(directions) if len(directions) == len(parts) else None,
    )


def join_padded(parts: list[Array], *, axis: int) -> Array:
    """Concatenate (M, R, N) responses whose N differ."""
    length = max(part.shape[-1] for part in parts)
    require_size("the device", sum(part[..., 0].size for part in parts) * length)
    return np.concatenate([np.pad(part, ((0, 0), (0, 0), (0, length - part.shape[-1]))) for part in parts], axis=axis)


def _take(found: Responses, rows: Array) -> Responses:
    directions = None if found.directions is None else found.directions[rows]
    return replace(found, taps=found.taps[rows], delays=found.delays[rows], directions=directions)


def _degrees(directions: Array, source: DirectionalSource) -> Array:
    return np.asarray(directions * ((180 / np.pi, 180 / np.pi, 1) if source.radians else 1.0))


def _rows(directions: Array | None, count: int, source: Source, path: Path) -> Array:
    """The ascending rows to use."""
    rows = np.arange(count) if source.rows is None else np.unique(source.rows)
    if rows[-1] >= count:
        raise DeviceError(f"{path} has {count} measurements, numbered from 0, so no row {rows[-1]}: correct `rows`")
    if not isinstance(source, DirectionalSource):
        if source.rows is None and directions is not None and np.ptp(directions[:, 0]) > 0:
            raise DeviceError(f"{path} holds several directions: pick the loudspeaker's measurement with `rows`")
        return rows
    if directions is None:
        raise DeviceError(f"{path} states no directions: add azimuths, or put {AZIMUTH_FIELD} in the file's name")
    directions = _degrees(directions[rows], source)
    if source.radians is None and len(rows) > 2 and 0 < np.abs(directions[:, 0]).max() <= 2 * np.pi + 0.01:
        raise DeviceError(f"the azimuths of {path} look like radians: state radians = true or false")
    return np.asarray(rows[rows_of_ring(directions, source.elevation, None if source.rows else source.distance, path)])


def rows_of_ring(directions: Array, elevation: float, distance: float | None, path: Path) -> Array:
    """The ascending rows of (M, 3) directions that lie at one elevation, at the distance nearest that stated or else
    the farthest, with each azimuth once."""
    azimuths, above, distances = np.nan_to_num(directions - (0, elevation, 0)).T  # what is not stated fits
    off = np.abs(above)
    for tolerance in _ELEVATION_TOLERANCES:
        ring = np.sort(azimuths[near := off <= tolerance] % 360)
        if len(ring) and np.diff(ring, append=ring[0] + 360).max() <= WIDEST_GAP:
            break
    if not near.any():
        nearest = directions[off.argmin(), 1]
        raise DeviceError(
            f"{path} has no direction at elevation {elevation:g}°: set elevation = {nearest:.1f}, its nearest"
        )
    offered = distances[near]
    chosen = offered.max() if distance is None else offered[np.abs(offered - distance).argmin()]
    rows = np.flatnonzero(near)
    keys = azimuths[rows].round(2) % 360
    if len(np.unique(keys)) < len(keys):  # sources on a room's walls differ in distance too, yet are one ring
        rows = rows[np.abs(offered - chosen) <= 0.02 * abs(chosen)]
    rows = rows[np.argsort(off[rows], kind="stable")]
    _, first, counts = np.unique(azimuths[rows].round(2) % 360, return_index=True, return_counts=True)
    # A turntable ends where it began. Any other repeat is a second measurement, and only the user can choose.
    exact = np.unique(np.c_[azimuths[rows].round(2) % 360, above[rows].round(2)], axis=0)
    if len(rows) - len(exact) > (len(exact) > 2):
        again = azimuths[rows[first[counts.argmax()]]]
        raise DeviceError(f"{path} has {again:g}° and others more than once: pick one measurement of each with `rows`")
    if len(first) > MAX_DIRECTIONS:
        raise DeviceError(f"{path} has {len(first)} azimuths, over the limit of {MAX_DIRECTIONS}: pick with `rows`")
    return np.sort(rows[first])


def _channel_indices(found: Responses, wanted: list[int | str], expected: int, origin: str) -> list[int]:
    count = found.taps.shape[1]
    offered = suggestion("", list(found.names) or [str(index) for index in range(min(count, 41))])
    if not wanted and count != expected and origin != "taps":
        raise DeviceError(f"{origin} has {count} channels: say which with `channels`; {offered}")
    if len(wanted) > MAX_CHANNELS:
        raise DeviceError(f"{len(wanted)} channels are over the limit of {MAX_CHANNELS}: name fewer")
    lowered, indices = [name.lower() for name in found.names], []
    for channel in wanted:
        if isinstance(channel, int) and channel >= count:
            raise DeviceError(f"{origin} has {count} channel(s), numbered from 0, so no channel {channel}: {offered}")
        if isinstance(channel, str) and lowered.count(channel.lower()) != 1:
            named = found.names and channel.lower() not in lowered
            remedy = suggestion(channel, list(found.names)) if named else "give its number, from 0 and with no quotes"
            raise DeviceError(f"{origin} has no one channel named {channel!r}: {remedy}")
        indices.append(channel if isinstance(channel, int) else lowered.index(channel.lower()))
    if len(set(indices)) < len(indices):
        raise DeviceError(f"a channel of {origin} is named twice: list each once")
    return indices or list(range(count))


def _for_each_channel(source: Source, key: str, channels: int) -> Array:
    values = getattr(source, key)
    if isinstance(values, list) and len(values) != channels:
        raise DeviceError(f"{key} has {len(values)} values for {channels} channel(s): give one, or one for each")
    return np.broadcast_to(np.array(values, dtype=float), channels)


def _cut(taps: Array, duration: float | None, rate: float) -> Array:
    """The first `duration` seconds, the last tenth of them fading out."""
    if duration is None or duration * rate >= taps.shape[-1]:
        return taps
    length = max(round(duration * rate), 1)
    return np.asarray(
        taps[..., :length] * np.sin(np.pi / 2 * np.minimum(np.arange(length, 0, -1) * 10 / length, 1)) ** 2
    )
