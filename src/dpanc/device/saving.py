"""From a `Device` to a device file."""

from pathlib import Path
from typing import Any

import numpy as np
import tomlkit

from dpanc.device.core import Device
from dpanc.device.schema import FORMAT_VERSION
from dpanc.dsp.arrays import Array
from dpanc.errors import FileError
from dpanc.formats.files import PathLike, written_whole


def save_device(device: Device, path: PathLike) -> None:
    """Write a file that gives an equal device. Measured responses go beside it, in NAME.responses.npz."""
    if Path(path).suffix.lower() != ".toml":
        raise FileError(f"cannot write a device to {path}: end the name with .toml")
    settings, arrays = device.unpacked()
    speed_of_sound = settings.pop("speed_of_sound", None)
    document: dict[str, Any] = {"version": FORMAT_VERSION} | {k: v for k, v in settings.items() if v is not None}
    data = Path(path).with_suffix(".responses.npz")
    measured = "positions" not in arrays
    if measured:
        shared = {"file": data.name, "sample_rate": device.sample_rate}
        every = list(range(device.channels))
        document["responses"] = shared | {"azimuths": "azimuths", "radians": False}
        document["references"] = {"variable": "references", "axes": ["direction", "channel", "tap"], "channels": every}
        document["error"] = {"variable": "error", "axes": ["direction", "tap"]}
    else:
        document["geometry"] = {"positions": _rows(arrays["positions"]), "unit": "m", "speed_of_sound": speed_of_sound}
    for table, name, axis in (("secondary", "secondary_path", "fit"), ("feedback", "feedback_paths", "channel")):
        if len(arrays.get(name, ())):
            stored = {"file": data.name, "variable": name, "axes": [axis, "tap"]}
            document[table] = {"sample_rate": device.sample_rate} | (
                stored if measured else {"taps": _rows(arrays[name])}
            )
    with written_whole(path) as scratch:
        scratch.write_text(tomlkit.dumps(document), encoding="utf-8")
        if measured:
            with written_whole(data) as data_scratch:
                np.savez(data_scratch, **dict[str, Any](arrays))


def _rows(values: Array) -> Any:
    return tomlkit.item(values.tolist()).multiline(True)
