"""The named arrays in MAT (v4 to v7.3) and NumPy files. Nothing is unpickled."""

import math
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from dpanc.dsp.arrays import Array
from dpanc.formats.responses import reading, require_size

_MAT_HEADER_BYTES = 128
_MAT_COMPRESSED = 15


def read_mat(path: Path) -> dict[str, Array]:
    """Numbers and text by name, with axes of length 1 dropped. A field is `outer.inner`, and a cell `outer.0`."""
    import pymatreader

    with reading(path, "MAT"):
        require_size(path, _unpacked_bytes(path) // 8)
        contents = {name: value for name, value in pymatreader.read_mat(path).items() if name[0] not in "_#"}
        return dict(_flattened("", contents))


def read_numpy(path: Path) -> dict[str, Array]:
    """The arrays of an .npz file by name, or that of an .npy file as `array`."""
    with reading(path, "NumPy"):
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            require_size(path, loaded.size)
            return {"array": np.array(loaded)}
        with loaded:
            require_size(path, sum(member.file_size for member in loaded.zip.infolist()) // 8)
            return {name: loaded[name] for name in loaded if _is_plain(loaded.zip, name, path)}


def _is_plain(archive: Any, name: str, path: Path) -> bool:
    """Whether a member is an array that needs no unpickling. Its header may promise more than the limit."""
    with archive.open(f"{name}.npy") as member:
        old = np.lib.format.read_magic(member) == (1, 0)
        shape, _, dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(member)
    require_size(path, math.prod(shape) * dtype.itemsize // 8)
    return not dtype.hasobject


def _unpacked_bytes(path: Path) -> int:
    """What a MAT file's headers say that it unpacks to."""
    with path.open("rb") as file:
        order = {b"\x00\x01IM": "<", b"\x01\x00MI": ">"}.get(mark := file.read(_MAT_HEADER_BYTES)[-4:])
        if mark == b"\x00\x02IM":
            return _hdf5_bytes(path)
        total = 0
        while order and len(tag := file.read(8)) == 8:
            kind, stored = struct.unpack(f"{order}II", tag)
            end = file.tell() + stored
            if kind == _MAT_COMPRESSED:
                tag = zlib.decompressobj().decompress(file.read(1024), 8)
            total += struct.unpack(f"{order}II", tag)[1]
            file.seek(end)
    return max(total, path.stat().st_size)


def _hdf5_bytes(path: Path) -> int:
    import h5py

    sizes: list[int] = []
    with h5py.File(path, "r") as file:
        file.visititems(lambda _, item: sizes.append(getattr(item, "nbytes", 0)))
    return sum(sizes)


def _flattened(name: str, value: Any) -> Iterator[tuple[str, Array]]:
    if isinstance(value, list) and value and all(isinstance(item, str | int | float) for item in value):
        value = np.array(value)
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flattened(f"{name}.{key}" if name else str(key), item)
    elif isinstance(value, np.ndarray | np.generic | str | int | float):
        array = np.asarray(value)
        if array.size and array.dtype.kind in "fiucU":
            yield name, array
