"""What every export format gives, and the statement and test signal that they share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np

from dpanc.bank import FilterBank
from dpanc.dsp.arrays import Array
from dpanc.dsp.fir import filter_blocks
from dpanc.hardware.export.fixed_point import FixedBank

FULL_SCALE = 2**15
_QUIET = 32

Content: TypeAlias = str | bytes | Callable[[Path], None]


@dataclass(frozen=True, eq=False)
class Package:
    """One format's files, not yet written, and what running them takes.

    Attributes:
        files: text, bytes, or a function that writes to the path it is given.
        operations: multiply-accumulates for each sample.
        memory: bytes, by what they hold.
        fixed: the integer banks among the files.
    """

    files: Mapping[Path, Content]
    operations: int
    memory: Mapping[str, int]
    fixed: tuple[FixedBank, ...] = ()


def about(bank: FilterBank) -> list[str]:
    """The conventions that an export states, as lines that each stay one line."""
    device, (channels, length) = bank.device, bank.taps.shape
    lines = [
        f"Made by dpanc for the device {device.name}, by the method {bank.method}.",
        f"Kept directions: {', '.join(map(str, bank.keep)) or 'none'} (degrees counter-clockwise from straight ahead).",
        f"Rate: {bank.sample_rate} Hz. Do not resample the taps: for another rate, design at that rate.",
        f"Size: {channels} channels of {length} taps. Signals are in units of full scale, as the device was measured.",
        "Sign: drive[n] = sum over k and l of taps[k][l] times reference[k][n - l]. Play the drive as it is:",
        "  the taps already carry the minus sign.",
        "Channel order:",
        *(f"  {index}: {name}" for index, name in enumerate(device.channel_names)),
    ]
    if device.feedback_paths is not None:
        lines.append("Feedback: the loudspeaker's sound must be subtracted from the references. Only format c does so.")
    return ["".join(letter if letter.isprintable() else " " for letter in line) for line in lines]


def check_input(channels: int, length: int) -> Array:
    """(channels, N) Q15 noise, over twice as long as `length` taps: quiet, and at full scale for its last quarter."""
    samples = 2 * length + 512
    noise = np.random.default_rng(0).integers(-FULL_SCALE, FULL_SCALE, (channels, samples))
    noise[:, : 3 * samples // 4] //= _QUIET
    return noise | 1  # never zero, which a simulated loop takes for a dead microphone


def convolved(taps: Array, references: Array) -> Array:
    """(N,) Σ_k w_k * x_k from rest, for (K, N) references."""
    return np.concatenate(list(filter_blocks(taps, [references])))
