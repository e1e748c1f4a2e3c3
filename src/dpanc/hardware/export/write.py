"""Choosing a format, checking the bank, and writing all of its files or none."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from dpanc.bank import FilterBank
from dpanc.errors import FileError, InputError
from dpanc.formats.files import PathLike, refuse_overwrite, written_whole
from dpanc.hardware.export.cost import LEVELS_DB, Cost, drive_level, feedback_cost, fixed_cost, float_cost, scene_of
from dpanc.hardware.export.firmware import c_package, cmsis_package
from dpanc.hardware.export.package import Content, Package
from dpanc.hardware.export.stability import require_stable
from dpanc.hardware.export.tables import csv_package, mat_package, wav_package
from dpanc.hardware.frames import require_tap_range

FORMATS = ("c", "cmsis", "wav", "mat", "csv")


@dataclass(frozen=True)
class Export:
    """What was written, and what running it takes.

    Attributes:
        operations: multiply-accumulates for each sample.
        memory: bytes, by what they hold.
        costs: one for each number format and input level; none if the device has no secondary path.
        drive_level: dB by which the drive exceeds the loudest reference.
    """

    files: tuple[Path, ...]
    operations: int
    memory: Mapping[str, int]
    costs: tuple[Cost, ...]
    drive_level: float


def export(
    bank: FilterBank,
    format: str,
    path: PathLike,
    *,
    name: str = "bank",
    limit: float | None = None,
    spare: Iterable[PathLike] = (),
) -> Export:
    """Write `bank` in one of `FORMATS`, with its conventions and with vectors for checking firmware.

    Args:
        path: a folder for `c` and `cmsis`. Otherwise a file, whose companions take its stem.
        name: C files and identifiers start with dpanc_NAME.
        limit: the largest drive of the C runtime, where 1 is full scale and the default.
        spare: files that must not be overwritten.
    """
    if format not in FORMATS:
        raise InputError(f"there is no format {format!r}: choose from {', '.join(FORMATS)}")
    if limit is not None and format != "c":
        raise InputError(f"{format} has no limiter: export as c, or leave the limit out")
    if limit is not None and not 1e-6 <= limit <= 1e6:
        raise InputError(f"the limit is a level above zero, where 1 is full scale, and cannot be {limit:g}")
    require_tap_range(bank.taps)
    require_stable(bank, neutralised=format == "c")
    package = _package(bank, format, Path(path), name, limit or 1.0)
    scene, costs = scene_of(bank), []
    if len(bank.device.secondary_paths):
        costs = [float_cost(bank, scene)]
        costs += [fixed_cost(bank, scene, fixed, level) for fixed in package.fixed for level in LEVELS_DB]
        if format != "c" and bank.device.feedback_paths is not None:
            costs.append(feedback_cost(bank, scene, bank.device.feedback_paths))
    _write_all(package.files, tuple(spare))
    return Export(tuple(package.files), package.operations, package.memory, tuple(costs), drive_level(bank, scene))


def _package(bank: FilterBank, format: str, path: Path, name: str, limit: float) -> Package:
    if format in ("c", "cmsis"):
        if path.is_file() or path.suffix in (".c", ".h"):
            raise FileError(f"{format} is several files, so {path} must be a folder: give a folder's name")
        return c_package(bank, path, name, limit) if format == "c" else cmsis_package(bank, path, name)
    if path.suffix.lower() != f".{format}":
        raise FileError(f"cannot write {format} to {path}: give a file name that ends in .{format}")
    return {"wav": wav_package, "mat": mat_package, "csv": csv_package}[format](bank, path)


def _write_all(files: Mapping[Path, Content], spare: tuple[PathLike, ...]) -> None:
    with ExitStack() as staged:
        for path, content in files.items():
            refuse_overwrite(path, *spare)
            scratch = staged.enter_context(written_whole(path))
            scratch.touch()  # so that a failure names the file that the user asked for
            if callable(content):
                content(scratch)
            else:
                scratch.write_bytes(content.encode() if isinstance(content, str) else content)
