"""SOFA (AES69) files of impulse responses or transfer functions, of any version."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from dpanc.dsp.arrays import Array
from dpanc.errors import FileError
from dpanc.formats.responses import MAX_MEASUREMENTS, MAX_TAPS, Responses, reading, require_size

_UNFILLED = 9e36  # netCDF gives 9.97e36 for values that were never written


def read_sofa(path: Path, pick: Callable[[Array], Array] | None = None) -> Responses:
    """Read the measurements whose ascending rows `pick` chooses from all (M, 3) directions; by default, every one."""
    with reading(path, "SOFA"), h5py.File(path, "r", locking=False) as file:
        data = _data(file, path)
        count, receivers, length = data.shape[:3]
        directions = _directions(file, count)
        rows = np.arange(count) if pick is None else pick(directions)
        require_size(path, len(rows) * receivers * length, taps=length)
        values = _rows(data, rows, path)
        if "Data.IR" in file:
            taps, rate = values, _sample_rate(file, path)
            delays = _variable(file, "Data.Delay") if "Data.Delay" in file else np.zeros((1, 1))
            delays = delays.reshape(count if len(delays) == count and delays.ndim > 1 else 1, -1)
            delays = np.broadcast_to(delays, (count, receivers))[rows]
        else:
            # Mesh2HRTF's phases rise with delay. Taken as they stand, its responses would run backwards in time.
            unit = -1j if _text(file.attrs.get("ApplicationName")).lower().startswith("mesh2hrtf") else 1j
            taps, rate, early = _impulse_responses(values + unit * _rows(file["Data.Imag"], rows, path), file, path)
            delays = np.full(taps.shape[:2], -early)
        return Responses(taps, rate, delays / rate, directions[rows], _receiver_names(file, receivers))


def _data(file: Any, path: Path) -> Any:
    if "Data.IR" not in file and "Data.Real" not in file:
        raise FileError(f"{path} has neither Data.IR nor Data.Real: convert it to impulse responses (data type FIR)")
    data = file["Data.IR" if "Data.IR" in file else "Data.Real"]
    if data.ndim < 3 or not data.size or np.prod(data.shape[3:]) > 1:
        raise FileError(f"{path} has data of shape {data.shape}: save it as (measurement, receiver, tap), one emitter")
    if len(data) > MAX_MEASUREMENTS:
        raise FileError(f"{path} has {len(data):,} measurements, over the limit of {MAX_MEASUREMENTS:,}: save fewer")
    return data


def _rows(data: Any, rows: Array, path: Path) -> Array:
    values = np.asarray(data[rows], dtype=float).reshape(len(rows), *data.shape[1:3])
    if not -_UNFILLED < values.min() <= values.max() < _UNFILLED:
        raise FileError(f"{path} holds fill values or NaN where its responses should be: use a file that was completed")
    return values


def _variable(file: Any, name: str) -> Array:
    stored = file[name]
    require_size(file.filename, 16 * stored.size)
    values = np.atleast_1d(np.asarray(stored[()], dtype=float))
    if not (np.abs(values) < _UNFILLED).all():
        raise FileError(f"{file.filename} holds fill values or NaN in {name}: use a file that was completed")
    return values


def _sample_rate(file: Any, path: Path) -> float:
    rates = _variable(file, "Data.SamplingRate") if "Data.SamplingRate" in file else np.zeros(1)
    if rates.min() <= 0 or rates.min() != rates.max():
        raise FileError(f"{path} does not state one sample rate: set its Data.SamplingRate")
    return float(rates.flat[0])


def _impulse_responses(spectra: Array, file: Any, path: Path) -> tuple[Array, float, int]:
    """Taps, their rate, and how many of them come before time zero."""
    hertz = _variable(file, "N")
    step = (hertz[-1] - hertz[0]) / max(len(hertz) - 1, 1)
    first = round(hertz[0] / step) if step > 0 else -1
    if not 0 <= first <= MAX_TAPS or np.abs(hertz / step - first - np.arange(len(hertz))).max() > 0.01:
        raise FileError(f"{path} has frequencies that are not multiples of one step: convert it to impulse responses")
    length = 2 * (first + len(hertz) - 1)
    require_size(path, length * spectra[..., 0].size, taps=length)
    lowest = spectra[..., :1]  # below the first frequency, the level is held and the phase falls to zero
    below = np.abs(lowest) * np.exp(1j * np.angle(lowest) * np.arange(first) / max(first, 1))
    taps = np.fft.irfft(np.concatenate([below, spectra], axis=-1), length)
    # A response relative to the centre of the head starts before time zero, and so wraps round. Cut where it is quiet.
    smoothing = np.hanning(min(length // 16, 64) + 3)
    power = np.convolve(np.pad(np.sum(taps**2, axis=(0, 1)), len(smoothing), "wrap"), smoothing, "same")
    early = int(power[len(smoothing) + length :: -1][: length // 2].argmin())
    return np.roll(taps, early, axis=-1), float(length * step), early


def _directions(file: Any, count: int) -> Array:
    """Where each source lies as the listener sees it."""
    source = _points(file, "SourcePosition", count, default=(1, 0, 0))
    moves = np.ptp(source, axis=0).any()
    # In these conventions the source's position is the direction. A listener's pose beside it is a tracker's log.
    if not (moves and _text(file.attrs.get("SOFAConventions")).startswith("SimpleFreeField")):
        ahead = _points(file, "ListenerView", count, default=(1, 0, 0))
        left = np.cross(_points(file, "ListenerUp", count, default=(0, 0, 1)), ahead)
        axes = np.stack([ahead, left, np.cross(ahead, left)], axis=1)
        lengths = np.linalg.norm(axes, axis=-1, keepdims=True)
        axes = np.where(lengths.all(axis=1, keepdims=True), axes / lengths, np.eye(3))
        source = np.einsum("mij,mj->mi", axes, source - _points(file, "ListenerPosition", count, default=(0, 0, 0)))
    x, y, z = source.T
    angles = np.rad2deg([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))]).round(6)
    return np.stack([angles[0] % 360, angles[1], np.linalg.norm(source, axis=1)], axis=1)


def _points(file: Any, name: str, count: int, *, default: tuple[int, int, int]) -> Array:
    """A variable of positions as (M, 3) Cartesian ones."""
    if name not in file:
        return np.broadcast_to(default, (count, 3))
    points = _variable(file, name).reshape(-1, 3)
    shares_type = name == "ListenerUp" and "ListenerView" in file
    described = file["ListenerView" if shares_type else name].attrs
    kind, units = (_text(described.get(key)).lower() for key in ("Type", "Units"))
    if kind.startswith("spherical") or (not kind and units.startswith("deg")):
        azimuth, elevation = (points if units.startswith("rad") else np.deg2rad(points)).T[:2]
        towards = [np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)]
        points = (np.stack(towards) * np.where(points[:, 2] > 0, points[:, 2], 1)).T
    return np.broadcast_to(points, (count, 3))


def _receiver_names(file: Any, receivers: int) -> tuple[str, ...]:
    if "ReceiverDescriptions" in file and len(file["ReceiverDescriptions"]) == receivers:
        require_size(file.filename, 1024 * file["ReceiverDescriptions"].size)
        rows = (np.atleast_1d(row) for row in file["ReceiverDescriptions"])
        return tuple(_text(row[:, 0] if row.ndim > 1 else row) for row in rows)
    description = _text(file.attrs.get("ReceiverDescription"))
    for separator in (r"\s*[,;\n]\s*", r"\s{2,}", r"\s+"):
        if len(names := [name for name in re.split(separator, description) if name]) == receivers:
            return tuple(names)
    return ("left", "right") if receivers == 2 and "HR" in _text(file.attrs.get("SOFAConventions")) else ()


def _text(attribute: Any) -> str:
    parts = [part.decode(errors="replace") if isinstance(part, bytes) else part for part in np.ravel(attribute)]
    return "".join(part for part in parts if isinstance(part, str)).strip()
