"""Named arrays with a versioned JSON header, in one .npz file. Nothing is pickled."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from dpanc.dsp.arrays import Array
from dpanc.errors import FileError
from dpanc.formats.files import PathLike, written_whole

MAX_UNPACKED_BYTES = 2 << 30


def write_archive(path: PathLike, kind: str, version: int, header: dict[str, Any], arrays: Mapping[str, Any]) -> None:
    """Write exactly to `path`, whatever its suffix."""
    text = json.dumps({"format": kind, "version": version, **header})
    with written_whole(path) as scratch, scratch.open("wb") as file:
        np.savez(file, header=np.array(text), **arrays)


@contextmanager
def read_archive(path: PathLike, kind: str, version: int) -> Iterator[tuple[dict[str, Any], dict[str, Array]]]:
    """Give the header and the arrays. Whatever goes wrong while the block unpacks them is a `FileError`."""
    try:
        with np.load(path, allow_pickle=False) as archive:
            if sum(member.file_size for member in archive.zip.infolist()) > MAX_UNPACKED_BYTES:
                raise FileError(f"{path} unpacks to over 2 GiB, the limit for a {kind}")
            arrays = dict(archive)
        header = json.loads(str(arrays.pop("header")))
        if header["format"] != kind:
            raise FileError(f"{path} is a {header['format']}, not a {kind}")
        if header["version"] > version:
            raise FileError(f"{path} has format version {header['version']}, newer than {version}: upgrade dpanc")
        yield header, arrays
    except FileError:
        raise
    except OSError as failure:
        raise FileError(f"cannot read {path}: {failure.strerror or failure}; check the path") from failure
    except Exception as failure:  # zipfile, zlib, NumPy and JSON each have errors of their own
        raise FileError(f"{path} is damaged or is not a {kind}: make it again") from failure
