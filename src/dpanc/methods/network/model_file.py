"""A trained model: one ONNX file, with a JSON record of its device, λ and recipe in its metadata."""

import json
import math
import zlib
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from dpanc.device import Device
from dpanc.dsp.arrays import Array
from dpanc.errors import DeviceError, FileError
from dpanc.formats.files import PathLike
from dpanc.methods.network.features import keep_freed_memory
from dpanc.methods.network.fingerprint import difference

METADATA_KEY = "dpanc"
FORMAT_VERSION = 1
MAX_BYTES = 1 << 30
INPUTS = ("spectrogram", "direction")


class TrainedModel:
    """A model that is ready to run, on one thread. Get one from `load_model`.

    Attributes:
        weight: λ.
        recipe: the name of its recipe.
        corpus: a line on the sounds that it was trained on.
        guards_level: whether its loss held down the level outside the band, which the paper's does not.
        record: all of its metadata; docs/training.md lists the keys.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        keep_freed_memory()
        try:
            self._session = open_session(content := path.read_bytes())
            self.record: dict[str, Any] = json.loads(self._session.get_modelmeta().custom_metadata_map[METADATA_KEY])
            if (version := self.record["version"]) > FORMAT_VERSION:
                raise FileError(f"{path} has format version {version}, newer than {FORMAT_VERSION}: upgrade dpanc")
            self.weight = float(self.record["weight"])
            self.recipe, self.corpus = str(self.record["recipe"]["name"]), str(self.record["corpus"])
            self.guards_level = bool(self.record["recipe"]["loss"]["boost"])
            self._device_name = str(self.record["device"]["name"])
            intact = zlib.crc32(content[: self.record["graph_bytes"]]) == self.record["graph_crc32"]
            if not (intact and 0 <= self.weight < math.inf):
                raise self.damaged()
        except FileError:
            raise
        except OSError as failure:
            raise FileError(f"cannot read {path}: {failure.strerror}; check the path") from failure
        except Exception as failure:  # ONNX Runtime's errors share no base class
            raise self.damaged() from failure

    def damaged(self) -> FileError:
        return FileError(f"{self.path} is damaged or was not made by dpanc train: copy or train it again")

    def fits(self, device: Device) -> bool:
        """A model fits a device when rate, channels, taps, band and responses agree."""
        return _difference(self, device) is None

    def require_fits(self, device: Device) -> None:
        """Refuse a device that the model does not fit, and say why."""
        if found := _difference(self, device):
            raise DeviceError(
                f"model {self.path.name} was trained for {self._device_name!r} and does not fit {device.name!r} "
                f"({found}): use the solver, or adapt the model with  dpanc train --device ... --init {self.path}"
            )

    def spectra(self, spectrogram: Array, direction: Array) -> Array:
        """The filters' spectra (K, bins), from the STFT (2K, 129, T) and [cos θ, sin θ], both in single precision."""
        channels, inputs = len(spectrogram) // 2, (spectrogram[None], direction[None])
        try:
            (found,) = self._session.run(None, dict(zip(INPUTS, inputs, strict=True)))
            real, imaginary = found.reshape(channels, 2, self.record["device"]["filter_length"] // 2 + 1).swapaxes(0, 1)
        except Exception as failure:
            raise self.damaged() from failure
        if not np.isfinite(found).all():
            raise self.damaged()
        return np.asarray(real + 1j * imaginary)


def open_session(content: bytes) -> Any:
    """A quiet ONNX Runtime session on one thread."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    onnxruntime.disable_telemetry_events()
    return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"], enable_fallback=False)


def load_model(path: PathLike) -> TrainedModel:
    """Read a model. The last few stay loaded for as long as their files do not change."""
    try:
        status = Path(path).stat()
    except OSError as failure:
        raise FileError(f"cannot read {path}: {failure.strerror}; check the path") from failure
    if status.st_size > MAX_BYTES or not Path(path).is_file():
        raise FileError(f"{path} is not an ordinary file of at most 1 GiB: give a model's .onnx file")
    return _loaded(Path(path), status.st_ino, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=16)
def _loaded(path: Path, *_stamp: int) -> TrainedModel:
    return TrainedModel(path)


@lru_cache(maxsize=32)
def _difference(model: TrainedModel, device: Device) -> str | None:
    try:
        return difference(model.record["device"], device)
    except (LookupError, TypeError, ValueError) as failure:
        raise model.damaged() from failure
