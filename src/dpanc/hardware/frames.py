"""Banks as checksummed frames, for a byte stream from a host to a DSP.

docs/hardware.md has the layout: the sync, a header, the taps, and a CRC-32 of all that follows the sync.

No tap within `MAX_TAP` ends in the byte FF, so the sync cannot occur inside a frame, and a reader finds the next
frame however the last one was torn.
"""

import re
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np

from dpanc.dsp.arrays import Array
from dpanc.errors import InputError

SYNC = b"\xff\xff\xff\xffDPNC"
VERSION = 1
MAX_TAP = 1e12
_HEADER = struct.Struct("<IHHIII")  # sequence, version, channels, clock, length, rate
_CHECKSUM = struct.Struct("<I")


@dataclass(frozen=True, eq=False)
class Frame:
    """(K, L) `taps` at `sample_rate`: bank number `sequence`, made after `clock` samples."""

    taps: Array
    sample_rate: int
    sequence: int = 0
    clock: int = 0

    def encode(self) -> bytes:
        """The frame's bytes."""
        require_tap_range(self.taps)
        channels, length = self.taps.shape
        header = _HEADER.pack(self.sequence % 2**32, VERSION, channels, self.clock % 2**32, length, self.sample_rate)
        body = header + self.taps.astype("<f4").tobytes()
        return SYNC + body + _CHECKSUM.pack(zlib.crc32(body))


def require_tap_range(taps: Array) -> None:
    """Refuse taps that no device can need, and that would overflow single precision."""
    if not np.abs(taps).max() <= MAX_TAP:
        raise InputError(f"a tap is beyond ±{MAX_TAP:.3g}: check the units of the device's responses")


def frame_size(channels: int, length: int) -> int:
    """Bytes in the frame of a (channels, length) bank."""
    return len(SYNC) + _HEADER.size + 4 * channels * length + _CHECKSUM.size


def decode_frames(data: bytes) -> Iterator[Frame]:
    """Every sound frame in `data`. Torn and corrupt ones, and bytes between frames, are passed over."""
    starts = (found.end() for found in re.finditer(re.escape(SYNC), data))
    for start, following in pairwise(chain(starts, [len(data)])):
        piece = data[start:following]
        if len(piece) < _HEADER.size:
            continue
        sequence, version, channels, clock, length, rate = _HEADER.unpack_from(piece)
        end = _HEADER.size + 4 * channels * length
        if version != VERSION or not channels * length:
            continue
        if piece[end : end + _CHECKSUM.size] == _CHECKSUM.pack(zlib.crc32(piece[:end])):
            taps = np.frombuffer(piece[_HEADER.size : end], "<f4").reshape(channels, length)
            if (np.abs(taps) <= MAX_TAP).all():
                yield Frame(taps, rate, sequence, clock)
