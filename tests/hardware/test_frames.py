import struct
import zlib

import numpy as np
import pytest

from dpanc import Device, DpancError, FilterBank
from dpanc.hardware.frames import SYNC, Frame, decode_frames, frame_size

from .c_rig import Firmware

RNG = np.random.default_rng(0)
FIRST, SECOND = RNG.normal(size=(2, 2, 5)).astype("f4") / 20
SOUND = RNG.normal(size=(2, 400)) / 10


@pytest.fixture(scope="module")
def firmware(tmp_path_factory):
    device = Device.from_geometry([[0.1, 0], [-0.1, 0]], secondary_path=[0, 1], sample_rate=8000)
    return Firmware(FilterBank(FIRST, device), tmp_path_factory.mktemp("firmware"))


def sealed(body):
    return SYNC + body + struct.pack("<I", zlib.crc32(body))


def test_the_layout_is_as_documented():
    data = Frame(np.array([[1.0], [-2.0]]), 8000, sequence=2**32 + 7, clock=258).encode()
    fields = "ffffffff44504e43 07000000 0100 0200 02010000 01000000 401f0000 0000803f 000000c0"
    assert data == sealed(bytes.fromhex(fields)[8:]) and data[:8] == bytes.fromhex(fields)[:8]
    assert len(data) == frame_size(2, 1)
    (frame,) = decode_frames(b"noise" + data + b"more")
    assert (frame.taps.tolist(), frame.sample_rate, frame.sequence, frame.clock) == ([[1], [-2]], 8000, 7, 258)


@pytest.mark.parametrize("tap", [np.nan, np.inf, -1e30])
def test_a_tap_out_of_range_is_not_sent(tap):
    with pytest.raises(DpancError, match="beyond"):
        Frame(np.array([[tap]]), 8000).encode()


def test_every_flipped_bit_and_every_tear_leaves_the_last_bank(firmware):
    good = Frame(SECOND, 8000).encode()
    damaged = [good[:cut] for cut in range(len(good))]
    damaged += [(int.from_bytes(good) ^ 1 << bit).to_bytes(len(good)) for bit in range(8 * len(good))]
    stream = b"".join(damaged)
    assert list(decode_frames(stream)) == []
    played = firmware.play(SOUND[:, :200], stream, SOUND[:, 200:])
    assert played.accepted == 0 and played.rejected > 8 * (len(good) - len(SYNC))
    np.testing.assert_array_equal(played.drive, firmware.play(SOUND).drive)


def test_the_frame_after_a_torn_one_is_taken(firmware):
    torn, good = Frame(FIRST, 8000).encode(), Frame(SECOND, 8000).encode()
    streams = [torn[:cut] + good for cut in range(len(torn))]
    assert [len(list(decode_frames(stream))) for stream in streams] == [1] * len(torn)
    assert firmware.play(*(event for stream in streams for event in (SOUND[:, :1], stream))).accepted == len(torn)


@pytest.mark.parametrize(
    ("version", "channels", "length", "rate", "tap"),
    [(2, 2, 5, 8000, 1), (1, 1, 5, 8000, 1), (1, 2, 6, 8000, 1), (1, 2, 0, 8000, 1), (1, 2, 5, 16000, 1)]
    + [(1, 2, 5, 8000, tap) for tap in (np.nan, np.inf, 1e13)],
)
def test_a_frame_that_does_not_fit_is_rejected_despite_its_checksum(firmware, version, channels, length, rate, tap):
    header = struct.pack("<IHHIII", 0, version, channels, 0, length, rate)
    played = firmware.play(SOUND[:, :9], sealed(header + np.full(channels * length, tap, "f4").tobytes()), SOUND[:, 9:])
    assert (played.accepted, played.rejected) == (0, 1)
    np.testing.assert_array_equal(played.drive, firmware.play(SOUND).drive)


def test_a_bank_that_waits_to_be_taken_is_not_written_over(firmware):
    good, other = Frame(SECOND, 8000).encode(), Frame(-SECOND, 8000).encode()
    played = firmware.play(SOUND[:, :9], good + other, SOUND[:, 9:])
    assert (played.accepted, played.rejected) == (1, 1)
    np.testing.assert_array_equal(played.drive, firmware.play(SOUND[:, :9], good, SOUND[:, 9:]).drive)


def test_fuzzed_streams_give_the_same_frames_in_python_and_c(firmware):
    rng = np.random.default_rng(1)
    pieces = []
    for index in range(4000):
        data = bytearray(Frame(rng.normal(size=(2, rng.integers(1, 6))), 8000, index).encode())
        at, size = rng.integers(len(data)), rng.integers(1, 12)
        damage = [b"", rng.bytes(size), b"\xff" * size, SYNC][rng.integers(4)]
        match rng.integers(4):
            case 0:
                data[at : at + size] = damage
            case 1:
                data[at:at] = damage
            case 2:  # a wild header or tap under a right checksum
                word = 8 + 4 * rng.integers((len(data) - 12) // 4)
                data = sealed(data[8:word] + rng.bytes(4) + data[word + 4 : -4])
        pieces.append(bytes(data))
    decoded = decode_frames(b"".join(pieces))
    fitting = [frame for frame in decoded if frame.sample_rate == 8000 and frame.taps.shape <= (2, 5)]
    sound = rng.normal(size=(len(pieces), 2, 1))
    played = firmware.play(*(event for pair in zip(sound, pieces, strict=True) for event in pair))
    assert 1000 < played.accepted == len(fitting) < 3000
    assert (np.abs(played.drive) <= 1).all()


def test_a_header_cannot_make_the_reader_allocate_or_rescan():
    boast = SYNC + struct.pack("<IHHIII", 0, 1, 65535, 0, 2**32 - 1, 8000)
    assert list(decode_frames(boast * 20_000)) == []
