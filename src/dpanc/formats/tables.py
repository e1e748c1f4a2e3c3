"""Columns of numbers as people save them: with titles, a header, blank rows, any separator, or decimal commas."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np

from dpanc.dsp.arrays import Array
from dpanc.errors import FileError
from dpanc.formats.files import read_text
from dpanc.formats.responses import reading

DecimalMark: TypeAlias = Literal[".", ","]

_COMMENT = ("#", "%", "//")
_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?")
_STARTS_AS_NUMBER = re.compile(r"[-+($'=]*(?:[.,]?\d|nan\b|inf\b|n/?a\b|#)", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_WORD = re.compile(r"\b(?!nan\b|inf\b|(?<=#))[^\W\d]{3}", re.IGNORECASE)
_SUMMARY = re.compile(r'[\s",;|]*(?:totals?|sum|mean|average)\b', re.IGNORECASE)  # a spreadsheet's last rows
_DATE = re.compile(r"\d+([-/.])\d+\1\d+")
_LOOKALIKES = str.maketrans({"−": "-", "–": "-", "\xa0": " ", "\u202f": " ", "\u200b": "", "\ufeff": ""})


@dataclass(frozen=True, eq=False)
class Table:
    """(rows, C) `values`, the C `header` cells above them, and each row's text label. The last two may be empty."""

    values: Array
    header: tuple[str, ...]
    labels: tuple[str, ...]


def read_table(path: Path, *, decimal: DecimalMark | None = None, columns_at_least: int = 1) -> Table:
    """Read a text file of numbers. `decimal` is needed only where a comma could mean two things."""
    with reading(path, "text table"):
        numbered = enumerate(read_text(path).translate(_LOOKALIKES).splitlines(), start=1)
        lines = {number: line for number, line in numbered if line.strip(' \t,;|"')}
        body = {n: line.split(" #")[0] for n, line in lines.items() if not _is_comment(line)}
        while body and _SUMMARY.match(body[max(body)]):
            body.popitem()
        if not body:
            raise FileError(f"{path} holds no numbers: is it the right file?")
        separator = _separator(list(body.values()), decimal, columns_at_least, path)
        rows = {number: _cells(line, separator) for number, line in body.items()}
        last = rows[max(rows)]
        columns = [index for index, cell in enumerate(last) if _resembles_number(cell)]
        if not columns:
            raise _unreadable(path, max(rows), lines)
        first = _first_row(rows, columns, spaced=separator is None)
        if doubtful := _doubtful_title(rows, first, columns):
            raise _unreadable(path, doubtful, lines)
        data = {number: cells for number, cells in rows.items() if number >= first}
        for number, cells in data.items():
            extra = len(cells) > columns[-1] + 1 and _resembles_number(cells[columns[-1] + 1])
            if extra or len(cells) <= columns[-1] or not all(_NUMBER.fullmatch(cells[index]) for index in columns):
                raise _unreadable(path, max(rows) if extra else number, lines)
        values = _numbers([cells[index] for cells in data.values() for index in columns], decimal, path)
        above = [_cells(line.lstrip("#%/ "), separator) for number, line in lines.items() if number < first]
        label = next((index for index, cell in enumerate(last[: columns[0]]) if cell), None)
        return Table(
            values.reshape(len(data), -1),
            _header(above, columns),
            () if label is None else tuple(cells[label] for cells in data.values()),
        )


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith(_COMMENT) and not re.match(r"#(N/A|[A-Z/0]+[!?])", line)  # a spreadsheet's error


def _separator(lines: list[str], decimal: DecimalMark | None, columns_at_least: int, path: Path) -> str | None:
    """The character between cells, or None for spaces."""
    numeric = [line.strip() for line in lines if _resembles_number(line.strip()) and not _WORD.search(line)]
    last = next((line for line in [lines[-1].strip(), *numeric[::-1]] if re.search(r"[\s,;|]", line)), "")
    if found := next((mark for mark in ";\t|" if mark in last), None):
        return found
    if "," not in last or (re.search(r"\d,\d\S* +[-+]?\d", last) and last.count(",") <= len(last.split())):
        return None
    if (
        columns_at_least > 1
        or decimal == "."
        or not _NUMBER.fullmatch(last)
        or not all(map(_NUMBER.fullmatch, numeric))
    ):
        return ","
    if decimal or any(re.search(r"^-0,|,0\d|[eE]|^[^,]*$", line) for line in numeric):
        return None
    if not any(line.endswith(",") for line in numeric):
        raise FileError(f'{path}: {last!r} may be one number or two: state decimal = "," or decimal = "."')
    return ","


def _cells(line: str, separator: str | None) -> list[str]:
    if separator is None:
        return [cell.strip('"') for cell in re.findall(r'"[^"]*"|\S+(?: [(\[]\w+[)\]])?', line)]
    cells = (
        next(csv.reader([line], delimiter=separator, skipinitialspace=True)) if '"' in line else line.split(separator)
    )
    return [cell.strip() for cell in cells]


def _resembles_number(cell: str) -> bool:
    return bool(_STARTS_AS_NUMBER.match(cell)) and not _DATE.match(cell)


def _first_row(rows: dict[int, list[str]], columns: list[int], *, spaced: bool) -> int:
    """The number of the first line that is plainly data. Between spaces, a title may start with a number too."""
    width = len(rows[max(rows)])
    for number, cells in rows.items():
        fits = len(cells) == width if spaced else len(cells) > columns[-1]
        if fits and all(_NUMBER.fullmatch(cells[index]) for index in columns):
            return number
    return max(rows)


def _doubtful_title(rows: dict[int, list[str]], first: int, columns: list[int]) -> int | None:
    """The line above the data, if it may be data with a slip of the hand: that must not be dropped as a title."""
    above = max((number for number in rows if number < first), default=None)
    if above is None:
        return None
    cells = rows[above]
    own, text = [cells[index] for index in columns if index < len(cells)], " ".join(cells[columns[0] :])
    shaped = len(cells) == len(rows[first]) and any(map(_NUMBER.fullmatch, own))
    worded = _WORD.search(text) and not shaped and (len(own) < len(columns) or len(re.findall(r"\d+", text)) == 1)
    from_pandas = cells == ["", *map(str, range(len(cells) - 1))] and rows[max(rows)][0] == str(len(rows) - 2)
    return above if any(map(_resembles_number, own)) and not worded and not from_pandas else None


def _header(rows_above: list[list[str]], columns: list[int]) -> tuple[str, ...]:
    """The nearest full row above the numbers. A row of units beneath it joins it."""
    full = [[cells[index] for index in columns] for cells in rows_above if len(cells) > columns[-1]]
    named = [cells for cells in full if any(re.search(r"\w", cell) for cell in cells)]
    if len(named) > 1 and all(re.fullmatch(r"[(\[]?(|[mc]?m|m?s)[)\]]?", cell) for cell in named[-1]):
        return tuple(f"{name} {unit}".strip() for name, unit in zip(*named[-2:], strict=True))
    return tuple(named[-1]) if named else ()


def _numbers(cells: list[str], decimal: DecimalMark | None, path: Path) -> Array:
    with_comma = [cell for cell in cells if "," in cell]
    with_point = next((cell for cell in cells if "." in cell), None)
    if with_comma and with_point and not decimal:
        raise FileError(f"{path} has both {with_comma[0]} and {with_point}: use one decimal mark throughout")
    if with_comma and not decimal and all(map(_THOUSANDS.fullmatch, with_comma)):
        raise FileError(f'{path}: {with_comma[0]} may be thousands or a decimal: state decimal = "," or decimal = "."')
    grouping = {".": ",", ",": ".", None: ""}[decimal]
    if grouping and (odd := [cell for cell in cells if grouping in cell and not _THOUSANDS.fullmatch(cell)]):
        raise FileError(f'{path} holds {odd[0]}, but decimal = "{decimal}" is stated: correct one of the two')
    values = np.array([cell.replace(grouping, "").replace(",", ".") for cell in cells], dtype=float)
    if not np.isfinite(values).all():
        raise FileError(f"{path} holds {cells[np.isinf(values).argmax()][:40]}, which is too large: correct it")
    return values


def _unreadable(path: Path, number: int, lines: dict[int, str]) -> FileError:
    return FileError(
        f"{path}, line {number}: {lines[number].strip()[:60]!r} is not a full row of numbers like the others: "
        "correct it, or put # before it"
    )
