"""Changing the sample rate of streams."""

from collections.abc import Iterable, Iterator

import numpy as np

from dpanc.dsp.arrays import Array


def resample_blocks(
    blocks: Iterable[Array], from_rate: float, to_rate: float, *, quality: str = "HQ"
) -> Iterator[Array]:
    """Resample (channel, time) blocks as one signal, all channels alike and with no shift in time.

    `quality` is soxr's. "LQ" holds less sound back, and passes a narrower band.
    """
    if from_rate == to_rate:
        yield from blocks
        return
    import soxr

    streams: list[soxr.ResampleStream] = []  # one for each channel, since soxr would want the channels interleaved
    for block in blocks:
        streams = streams or [soxr.ResampleStream(from_rate, to_rate, 1, "float32", quality) for _ in block]
        rows = np.ascontiguousarray(block, dtype=np.float32)
        yield np.stack([stream.resample_chunk(row) for stream, row in zip(streams, rows, strict=True)])
    if streams:
        yield np.stack([stream.resample_chunk(np.zeros(0, np.float32), last=True) for stream in streams])


def resample(signals: Array, from_rate: float, to_rate: float) -> Array:
    """Resample a whole (channel, time) signal."""
    return np.concatenate(list(resample_blocks([signals], from_rate, to_rate)), axis=1)
