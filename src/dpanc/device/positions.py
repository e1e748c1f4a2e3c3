"""Microphone positions from a text table."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np

from dpanc.device.core import Unit
from dpanc.dsp.arrays import Array
from dpanc.errors import DeviceError
from dpanc.formats.tables import DecimalMark, read_table

_UNIT_WORDS = (("mm", "mm|millimet(re|er)s?"), ("cm", "cm|centimet(re|er)s?"), ("m", "m|met(re|er)s?"))
_OTHER_COORDINATES = r"az|azi|azimuth|angle|deg|degrees?|radius|theta|phi|inch|inches|ft|feet"


@dataclass(frozen=True, eq=False)
class Positions:
    """(K, 2 or 3) `values`, with the unit and the microphones' names if the table states them."""

    values: Array
    unit: Unit | None = None
    names: tuple[str, ...] = ()


def read_positions(path: Path, decimal: DecimalMark | None = None) -> Positions:
    """A row for each microphone. A header may name the columns x, y and z, in any order and among others."""
    table = read_table(path, decimal=decimal, columns_at_least=2)
    words = [re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell).lower()) for cell in table.header]
    named = [[index for index, found in enumerate(words) if axis in found] for axis in "xyz"]
    columns = [indices[0] for indices in named if indices]
    if named[0] and named[1] and max(map(len, named)) == 1 and len(set(columns)) == len(columns):
        words = [words[index] for index in columns]
    else:
        columns = _unnamed_columns(table.values, path)
    if any(re.fullmatch(_OTHER_COORDINATES, word) for found in words for word in found):
        raise DeviceError(f"{path} has the columns {', '.join(table.header)}: give x, y and z, in m, cm or mm")
    units = {
        unit for unit, spelling in _UNIT_WORDS for found in words for word in found if re.fullmatch(spelling, word)
    }
    if len(units) > 1:
        raise DeviceError(f"{path} mixes {' and '.join(sorted(units))}: use one unit for x, y and z")
    distinct = len(set(table.labels)) == len(table.values) and all(table.labels)
    return Positions(table.values[:, columns], cast(Unit | None, min(units, default=None)), table.labels * distinct)


def _unnamed_columns(values: Array, path: Path) -> list[int]:
    count, width = values.shape
    counts_rows = count > 1 and values[0, 0] in (0, 1) and (np.diff(values[:, 0]) == 1).all()
    if width == 4 and counts_rows:
        return [1, 2, 3]
    if width == 3 and counts_rows:
        raise DeviceError(f"{path}: its first column may be x or a microphone's number: add a header, as in n,x,y")
    if width not in (2, 3):
        raise DeviceError(f"{path} has {width} column(s): give a row for each microphone, under a header x,y or x,y,z")
    return list(range(width))
