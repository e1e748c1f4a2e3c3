"""Changing the sample rate of streams."""

from collections.abc import Iterable, Iterator

import numpy as np

from dpanc.dsp.arrays import Array


def resample_blocks(blocks: Iterable[Array], from_rate: float, to_rate: float) -> Iterator[Array]:
    """Resample (channel, time) blocks as one signal, all channels alike and with no shift in time."""
    if from_rate == to_rate:
        yield from blocks
        return
    import soxr

    stream, channels = None, 0
    for block in blocks:
        if stream is None:
            channels = len(block)
            stream = soxr.ResampleStream(from_rate, to_rate, channels, dtype="float32")
        yield stream.resample_chunk(np.ascontiguousarray(block.T, dtype=np.float32)).T
    if stream is not None:
        yield stream.resample_chunk(np.zeros((0, channels), np.float32), last=True).T


def resample(signals: Array, from_rate: float, to_rate: float) -> Array:
    """Resample a whole (channel, time) signal."""
    return np.concatenate(list(resample_blocks([signals], from_rate, to_rate)), axis=1)
