"""What a user's files seem to hold, as keys of a device file."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from dpanc.device.containers import kind_of, read_variables
from dpanc.device.core import MAX_CHANNELS
from dpanc.device.positions import read_positions
from dpanc.device.sources import AZIMUTH_FIELD, azimuth_in_name, rows_of_ring
from dpanc.dsp.arrays import Array
from dpanc.errors import DeviceError, FileError
from dpanc.formats.tables import DecimalMark, read_table

_RATE_NAME = r"(^|[._])(fs|sr|srate|rate|sampl\w*(rate|freq\w*))$"
_DIRECTION_NAME = r"az|direction|angle|theta|phi|doa|source_?pos"
_LAST_NUMBER = re.compile(r"(.*?)([0-9]{1,3}(?:[.p][0-9]+)?)(\D*)")
_FEWEST_IN_SERIES = 3


@dataclass(frozen=True)
class Finding:
    """One file, or a series with an azimuth in each name.

    Attributes:
        keys: what the file tells of its table in a device file. A key that it needs but does not tell is None.
        channels: their names, or empty text.
        numbers: its single values, since those that differ between files may be time origins.
    """

    role: Literal["directions", "path", "positions"]
    path: Path
    summary: str
    keys: dict[str, Any]
    channels: tuple[str, ...] = ()
    numbers: Mapping[str, float] = field(default_factory=dict)


def survey(paths: Sequence[Path], decimal: DecimalMark | None = None) -> list[Finding]:
    """Look inside each file, or inside the first of each series."""
    series: dict[Any, list[Path]] = {}
    for path in dict.fromkeys(paths):
        parts = _LAST_NUMBER.fullmatch(path.stem)
        series.setdefault((path.parent, parts[1].rstrip("+-"), parts[3], path.suffix) if parts else path, []).append(
            path
        )
    findings = []
    for members in series.values():
        first = look_inside(members[0], decimal)
        if first.role == "path" and len(members) >= _FEWEST_IN_SERIES:
            findings.append(_as_series(first, members))
        else:
            findings += [first, *(look_inside(path, decimal) for path in members[1:])]
    return findings


def look_inside(path: Path, decimal: DecimalMark | None = None, *, may_be_positions: bool = True) -> Finding:
    """One file."""
    kind = kind_of(path)
    if kind == "SOFA":
        return _sofa(path)
    stated = {"decimal": decimal} if decimal and kind == "text" else {}
    if kind == "text" and may_be_positions and _holds_positions(path, decimal):
        found = read_positions(path, decimal)
        summary = f"positions of {len(found.values)} microphones, reaching {np.abs(found.values).max():g}"
        return Finding(
            "positions", path, f"{summary} {found.unit or '(no unit stated)'}", {"unit": found.unit} | stated
        )
    variables = read_variables(path, decimal)
    if kind in ("MAT", "NumPy"):
        return _named_arrays(path, variables)
    taps, channels = variables["data"].shape
    rate = f" at {variables['sample_rate']} Hz" if kind == "audio" else ""
    names = tuple(map(str, variables.get("names", [""] * channels)))
    keys = {} if rate else {"sample_rate": None} | stated
    return Finding("path", path, f"{kind}, {channels} channel(s) of {taps} taps{rate}", keys, names)


def _holds_positions(path: Path, decimal: DecimalMark | None) -> bool:
    try:
        table = read_table(path, decimal=decimal)
    except FileError:  # rows such as 200,0 are in doubt only if one column is possible
        table = read_table(path, decimal=decimal, columns_at_least=2)
        if len(table.values) > 16:
            raise
    rows, columns = table.values.shape
    if table.header:
        return rows <= MAX_CHANNELS and any(re.search(r"(?<![a-z])x(?![a-z])", cell.lower()) for cell in table.header)
    return bool(rows <= MAX_CHANNELS and 2 <= columns <= 4)


def _sofa(path: Path) -> Finding:
    from dpanc.formats.sofa import read_sofa

    seen = []

    def first_row(directions: Array) -> Array:
        seen.append(directions)
        return np.arange(1)

    found = read_sofa(path, first_row)
    directions, (_, receivers, taps) = seen[0], found.taps.shape
    summary = (
        f"SOFA, {len(directions)} measurement(s) by {receivers} channel(s) by {taps} taps at {found.sample_rate:g} Hz"
    )
    names = found.names or ("",) * receivers
    if not np.ptp(directions[:, 0]):
        return Finding("path", path, f"{summary}, from one direction", {}, names)
    lowest = float(directions[np.abs(directions[:, 1]).argmin(), 1])
    keys = {"elevation": round(lowest, 1)} if abs(lowest) > 1 else {}
    ring = rows_of_ring(directions, keys.get("elevation", 0), None, path)
    return Finding("directions", path, f"{summary}; {len(ring)} azimuths at elevation {lowest:z.0f}°", keys, names)


def _named_arrays(path: Path, variables: Mapping[str, Array]) -> Finding:
    numeric = {name: value.squeeze() for name, value in variables.items() if value.dtype.kind in "fiu"}
    arrays = {name: value for name, value in numeric.items() if value.ndim}
    if not arrays:
        raise DeviceError(f"{path} holds no array of real numbers: save the impulse responses in it")
    # Long side tables can outweigh the responses, but seldom outdo them in axes too.
    name = max(arrays, key=lambda name: (arrays[name].ndim, arrays[name].size))
    shape = arrays[name].shape
    if len(shape) > 3:
        raise DeviceError(f"{name} in {path} has shape {shape}: save it with three axes at most, one ear at a time")
    numbers = {name: float(value) for name, value in numeric.items() if not value.ndim}
    keys: dict[str, Any] = {"variable": name, "axes": None}
    keys["sample_rate"] = next((name for name in numbers if re.search(_RATE_NAME, name.lower())), None)
    angles = [other for other in arrays if other != name and re.search(_DIRECTION_NAME, other.lower())]
    angles = [other for other in angles if arrays[other].ndim <= 2 and max(arrays[other].shape) in shape]
    remaining, axes = sorted(range(len(shape)), key=lambda axis: shape[axis]), {}
    if angles and len(shape) > 1:
        axes[shape.index(max(arrays[angles[0]].shape))] = "direction"
    elif len(shape) == 3:
        axes[remaining[1]] = "direction"
    axes |= dict(zip((axis for axis in reversed(remaining) if axis not in axes), ("tap", "channel"), strict=False))
    keys["axes"] = [axes[axis] for axis in range(len(shape))]
    channels = dict(zip(keys["axes"], shape, strict=True)).get("channel", 1)
    texts = [other for other, value in variables.items() if value.dtype.kind == "U" and value.shape == (channels,)]
    texts = [other for other in texts if re.search("name|label", other.lower())]
    if texts:
        keys["names"] = min(texts, key=lambda other: ("chan" not in other.lower(), other))
    if directional := "direction" in keys["axes"]:
        keys |= {"azimuths": angles[0] if angles else None, "clockwise": None}
    if angles and directional and np.abs(arrays[angles[0]]).max() <= 2 * np.pi + 0.01:
        keys["radians"] = True
    rate = f" at {numbers[keys['sample_rate']]:g} Hz" if keys["sample_rate"] else ""
    others = [f"{other} {value.shape}" for other, value in arrays.items() if other != name and value.size >= 16]
    summary = f"{name} {shape}, taken as ({', '.join(keys['axes'])}){rate}" + f"; also {', '.join(others[:8])}" * bool(
        others
    )
    names = tuple(str(text).strip() for text in variables[keys["names"]]) if texts else ("",) * channels
    return Finding("directions" if directional else "path", path, summary, keys, names, numbers)


def _as_series(first: Finding, members: list[Path]) -> Finding:
    parts = [found for path in members if (found := _LAST_NUMBER.fullmatch(path.stem))]
    head = min((found[1] for found in parts), key=len)
    head = (
        head if all(found[1].startswith(head) for found in parts) else head[:-1]
    )  # a dash before every number is no minus sign
    values = [azimuth_in_name(found[1][len(head) :] + found[2]) for found in parts]
    keys = first.keys | {"clockwise": None}
    summary = f"{len(members)} files of {first.summary}"
    if Counter(np.diff(sorted(values))) == {1: len(values) - 1} and len(values) < 90:  # they count takes, not degrees
        ordered = [path for _, path in sorted(zip(values, members, strict=True))]
        return replace(first, role="directions", summary=summary, keys=keys | {"file": ordered, "azimuths": None})
    pattern = first.path.with_name(f"{head}{AZIMUTH_FIELD}{parts[0][3]}{first.path.suffix}")
    summary += f"; azimuths {min(values):g}° to {max(values):g}° from their names"
    return replace(first, role="directions", path=pattern, summary=summary, keys=keys)
