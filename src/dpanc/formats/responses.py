"""Impulse responses as a file holds them, and the limits on such files."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from dpanc.dsp.arrays import Array
from dpanc.errors import DpancError, FileError

MAX_FILE_BYTES = 8 << 30
MAX_VALUES = 1 << 27  # read at once: 1 GiB of float64
MAX_MEASUREMENTS = 1 << 20
MAX_TAPS = 1 << 20


@dataclass(frozen=True, eq=False)
class Responses:
    """M measurements by R channels.

    Attributes:
        taps: (M, R, N).
        delays: (M, R) seconds to add to each response's time axis.
        directions: (M, 3) azimuth and elevation in degrees and distance in metres. What is not stated is NaN, or None.
        names: of the channels; empty where none is stated.
    """

    taps: Array
    sample_rate: float
    delays: Array
    directions: Array | None = None
    names: tuple[str, ...] = ()


def require_size(path: Path | str, values: int, *, taps: int = 0) -> None:
    """Refuse data past the limits. Call it before allocating."""
    if taps > MAX_TAPS:
        raise FileError(f"{path} has responses of {taps:,} taps, over the limit of {MAX_TAPS:,}: shorten them")
    if values > MAX_VALUES:
        raise FileError(f"{path} holds {values:,} values, over the limit of {MAX_VALUES:,}: save only those needed")


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Whatever a library raises while the block reads `path` becomes a `FileError`."""
    try:
        size, ordinary = path.stat().st_size, path.is_file()
    except (OSError, ValueError) as failure:
        raise FileError(f"cannot read {path}: {getattr(failure, 'strerror', failure)}; check the path") from failure
    if not ordinary:
        raise FileError(f"cannot read {path}: it is not an ordinary file; give a file name")
    if size > MAX_FILE_BYTES:
        raise FileError(f"{path} is over the limit of {MAX_FILE_BYTES >> 30} GiB: save only the responses needed")
    try:
        with warnings.catch_warnings(action="ignore"):  # about parts that are not used, such as MATLAB's objects
            yield
    except DpancError:
        raise
    except PermissionError as failure:
        raise FileError(f"cannot read {path}: permission denied; check its permissions") from failure
    except Exception as failure:  # HDF5, zlib, SciPy and NumPy each have errors of their own
        raise FileError(f"{path} is damaged or is not a {kind} file: download or save it again") from failure
