"""A user's recording as checked blocks at the device's rate."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from dpanc.analysis.health import ChannelHealth
from dpanc.device import Device
from dpanc.device.core import SAMPLE_RATES
from dpanc.dsp.arrays import Array, real_array, require_channels
from dpanc.dsp.resample import resample_blocks
from dpanc.errors import InputError

_BLOCK = 1 << 15


def checked_blocks(
    references: Any, sample_rate: float, device: Device, *, error: Any = None, health: ChannelHealth
) -> Iterator[Array]:
    """Finite (K, n) blocks, or (K + 1, n) with the error microphone last. `health` sees them before resampling."""
    if not isinstance(device, Device):
        raise InputError(f"{device!r} is not a Device: make one with Device.load")
    if not SAMPLE_RATES[0] <= sample_rate <= SAMPLE_RATES[1]:
        raise InputError(f"the sample rate must be {SAMPLE_RATES[0]} to {SAMPLE_RATES[1]} Hz, not {sample_rate}")
    blocks = _references(references, device.channels)
    watched = _watched(blocks if error is None else _with_error(blocks, error), health)
    return resample_blocks(watched, sample_rate, device.sample_rate)


def _as_blocks(signal: Any, dimensions: int) -> Iterable[Any]:
    nested_numbers = isinstance(signal, list | tuple) and len(signal) > 0 and np.ndim(signal[0]) < dimensions
    return [signal] if nested_numbers or hasattr(signal, "__array__") or not isinstance(signal, Iterable) else signal


def _references(references: Any, channels: int) -> Iterator[Array]:
    for given in _as_blocks(references, 2):
        block = real_array(given, "the recording", dimensions=(2,))
        require_channels(block, channels, "the recording")
        for start in range(0, block.shape[1], _BLOCK):
            yield np.ascontiguousarray(block[:, start : start + _BLOCK])


def _watched(blocks: Iterator[Array], health: ChannelHealth) -> Iterator[Array]:
    for block in blocks:
        health.feed(block)
        yield block


def _with_error(blocks: Iterator[Array], error: Any) -> Iterator[Array]:
    pieces = (real_array(piece, "the error microphone", dimensions=(1,)) for piece in _as_blocks(error, 1))
    waiting: Array = np.zeros(0, np.float32)
    for block in blocks:
        while len(waiting) < block.shape[1]:
            if (piece := next(pieces, None)) is None:
                raise InputError("the error microphone is shorter than the references: record them together")
            waiting = np.concatenate([waiting, piece]) if len(waiting) else piece
        yield np.vstack([block, waiting[: block.shape[1]]])
        waiting = waiting[block.shape[1] :]
    if len(waiting) or any(len(piece) for piece in pieces):
        raise InputError("the error microphone is longer than the references: record them together")
