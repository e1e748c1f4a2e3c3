"""One file of any kind, read as a table of a device file describes it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from dpanc.device.schema import Axis, DirectionalSource, Source
from dpanc.dsp.arrays import Array, real_array
from dpanc.errors import DeviceError
from dpanc.formats.responses import Responses, reading, require_size
from dpanc.formats.settings import suggestion
from dpanc.formats.tables import DecimalMark, read_table
from dpanc.formats.variables import read_mat, read_numpy

_SUFFIXES = (
    ("SOFA", ".sofa"),
    ("MAT", ".mat .ita"),
    ("NumPy", ".npy .npz"),
    ("audio", ".wav .wave .flac .rf64 .w64 .aif .aiff .caf"),
)
_RESPONSE_RATES = (100, 10_000_000)


def kind_of(path: Path) -> str:
    """SOFA, MAT, NumPy or audio, by the end of the name. Anything else is text."""
    return next((kind for kind, suffixes in _SUFFIXES if path.suffix.lower() in suffixes.split()), "text")


def read_variables(path: Path, decimal: DecimalMark | None = None) -> dict[str, Array]:
    """What any file but SOFA holds, by name. Audio and tables give `data`, as (tap, channel)."""
    kind = kind_of(path)
    if kind == "text":
        table = read_table(path, decimal=decimal)
        data = table.values.T if len(table.values) == 1 else table.values  # one row is one path
        return {"data": data} | ({"names": np.array(table.header)} if len(table.header) == data.shape[1] > 1 else {})
    if kind == "audio":
        from dpanc.formats.audio import open_recording

        with reading(path, "audio"):
            recording = open_recording(path)
            require_size(path, recording.samples * len(recording.channels), taps=recording.samples)
            return {"data": recording.read().T, "sample_rate": np.array(recording.sample_rate)}
    return read_mat(path) if kind == "MAT" else read_numpy(path)


def read_responses(path: Path, source: Source, pick: Callable[[Array], Array] | None = None) -> Responses:
    """All that `source` describes in one file. Of a SOFA file, only the rows that `pick` gives are read."""
    variables: Mapping[str, Array] = {}
    if kind_of(path) == "SOFA":
        from dpanc.formats.sofa import read_sofa

        found = read_sofa(path, pick)
    else:
        variables = read_variables(path, source.decimal)
        found = _described(variables, path, source)
    if isinstance(source.sample_rate, float) and source.sample_rate != found.sample_rate:
        raise DeviceError(f"{path} is at {found.sample_rate:g} Hz, not {source.sample_rate:g}: drop its sample_rate")
    if source.names is None:
        return found
    names = _variable(variables, source.names, path).ravel() if isinstance(source.names, str) else source.names
    if len(names) != found.taps.shape[1]:
        raise DeviceError(f"{path} has {found.taps.shape[1]} channels, but {len(names)} names: check names and axes")
    return replace(found, names=tuple(str(name).strip() for name in names))


def require_rate(rate: float, origin: object) -> float:
    """A measurement's sample rate, which need not be whole."""
    if not _RESPONSE_RATES[0] <= rate <= _RESPONSE_RATES[1]:
        raise DeviceError(f"{origin} cannot have a sample rate of {rate:g}: state it in hertz, as in 48000")
    return rate


def _described(variables: Mapping[str, Array], path: Path, source: Source) -> Responses:
    fixed = kind_of(path) in ("audio", "text")
    if source.variable is None and not fixed and len(variables) != 1:
        raise DeviceError(f"say which variable of {path} holds the responses: {suggestion('', list(variables))}")
    name = next(iter(variables)) if fixed or source.variable is None else source.variable
    values = real_array(_variable(variables, name, path), f"{name} in {path}", dimensions=(1, 2, 3, 4))
    taps = _arranged(values, source.axes or (["tap", "channel"] if fixed else ["tap"]), f"{name} in {path}")
    require_size(path, taps.size, taps=taps.shape[-1])
    rate = "sample_rate" if kind_of(path) == "audio" else source.sample_rate
    if rate is None:
        raise DeviceError(f"{path} does not state its rate: add sample_rate to the table that names it")
    if isinstance(rate, str):
        rates = np.unique(real_array(_variable(variables, rate, path).ravel(), f"{rate} in {path}", dimensions=(1,)))
        if len(rates) != 1:
            raise DeviceError(f"{rate} in {path} is not one number: name the variable that holds the sample rate")
        rate = float(rates[0])
    directions = None
    if isinstance(source, DirectionalSource) and isinstance(source.azimuths, str):
        directions = _directions(_variable(variables, source.azimuths, path), len(taps), f"{source.azimuths} in {path}")
    names = tuple(map(str, variables["names"])) if fixed and "names" in variables and not source.axes else ()
    return Responses(taps, rate, np.zeros(taps.shape[:2]), directions, names)


def _variable(variables: Mapping[str, Array], name: str, path: Path) -> Array:
    if name not in variables:
        remedy = suggestion(name, list(variables)) if variables else "write the values themselves"
        raise DeviceError(f"{path} has no variable {name!r}: {remedy}")
    return variables[name]


def _arranged(values: Array, stated: list[Axis], origin: str) -> Array:
    """(measurement, channel, tap)."""
    axes = ["direction" if axis == "fit" else axis for axis in stated]
    values = values if values.ndim == len(axes) else np.atleast_1d(values.squeeze())
    if not values.size or values.ndim != len(set(axes)) or len(set(axes)) < len(axes) or "tap" not in axes:
        raise DeviceError(
            f"{origin} has shape {values.shape}: state its {values.ndim} axes in order, "
            'each once, from "direction", "channel" and "tap"'
        )
    axes += [axis for axis in ("direction", "channel") if axis not in axes]
    whole = values.reshape(values.shape + (1,) * (3 - values.ndim))
    return whole.transpose([axes.index(axis) for axis in ("direction", "channel", "tap")])


def _directions(values: Array, count: int, origin: str) -> Array:
    """(M, 3) from azimuths alone, or from rows or columns of azimuth, elevation and perhaps distance."""
    table = real_array(np.atleast_2d(values.squeeze()), origin, dimensions=(2,))
    table = table if len(table) == count else table.T
    if len(table) != count or table.shape[1] > 3:
        raise DeviceError(f"{origin} has shape {values.shape}, but there are {count} directions: check the axes")
    return np.pad(table.astype(float), ((0, 0), (0, 3 - table.shape[1])), constant_values=np.nan)
