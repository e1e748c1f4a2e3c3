"""The DSP's half of a system: given banks run sample by sample, with cross-fades and protection."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from dpanc.device import Device
from dpanc.dsp.arrays import Array, real_array, require_channels
from dpanc.errors import InputError
from dpanc.streaming import kernel

FADE_SECONDS = 0.008
FAULT_SECONDS = 0.001
RELEASE_SECONDS = 0.05
_CREST_MARGIN = 1.5


@dataclass(frozen=True)
class Protection:
    """The constants of the sample kernel.

    Attributes:
        limit: the largest drive, in units of full scale.
        headroom: the largest drive, as a multiple of the references' recent peak.
        decay: for each sample, of that peak and of the limiter's gain reduction.
        fade: samples that a cross-fade takes.
        fault: lifeless samples in a row that count as a fault, and samples that the mute then takes.
    """

    limit: float
    headroom: float
    decay: float
    fade: int
    fault: int

    @classmethod
    def for_device(cls, device: Device, *, limit: float = 1.0) -> "Protection":
        """`headroom` is 1.5 times what it takes to cancel the worst direction and frequency, within the gain limit."""
        if not 1 / kernel.LARGEST_SAMPLE <= limit <= kernel.LARGEST_SAMPLE:
            raise InputError(f"the drive's limit must be from 1e-12 to 1e12, where 1 is full scale, not {limit}")
        frequencies = np.linspace(*device.band, 32)
        sizes = np.abs(device.responses(device.field.directions(30), frequencies))
        level = np.sort(sizes[:, :-1], axis=1)[:, -2 if device.channels > 2 else -1]
        reach = level * np.abs(device.secondary_response(frequencies))
        needed = np.max(sizes[:, -1] / np.maximum(reach, kernel.SMALLEST_LEVEL))
        headroom = min(_CREST_MARGIN * needed, 10 ** (device.gain_limit / 20))
        rate = device.sample_rate
        # Single precision, so that firmware can hold the very same numbers.
        limit, headroom, decay = np.array([limit, headroom, math.exp(-1 / (RELEASE_SECONDS * rate))], "f4").tolist()
        return cls(limit, headroom, decay, round(FADE_SECONDS * rate), fault_samples(rate))


def fault_samples(sample_rate: int) -> int:
    """Lifeless samples in a row that count as a fault."""
    return max(round(FAULT_SECONDS * sample_rate), 8)


def real_samples(block: ArrayLike) -> Array:
    """`block` as an array of floats. NaN and infinity pass: in a stream they are faults to ride out."""
    if isinstance(block, np.ndarray) and block.dtype.kind == "f":
        return block
    try:
        return np.asarray(block).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError) as failure:
        raise InputError("a block must be a rectangular array of real numbers") from failure


def checked_block(block: ArrayLike, channels: int) -> Array:
    """`block` as (K, n) floats."""
    references = real_samples(block)
    require_channels(references, channels, "the block")
    return references


class Runtime:
    """Runs the banks that it is given. It starts silent, and adds no delay.

    Args:
        length: the most taps on each channel; by default the device's filter length.
        limit: the largest drive, where 1 is full scale.
    """

    def __init__(self, device: Device, *, length: int | None = None, limit: float = 1.0) -> None:
        self.device = device
        self.protection = rules = Protection.for_device(device, limit=limit)
        channels, length = device.channels, length or device.filter_length
        self._settings = np.array([rules.limit, rules.headroom, rules.decay, rules.fade, rules.fault])
        self._state = np.zeros(kernel.LIMITED + 1)
        self._state[[kernel.FADED, kernel.GATE, kernel.OVERLOAD]] = rules.fade, 1, 1
        self._banks = np.zeros((2, channels, length), np.float32)
        self._history = np.zeros((channels, 2 * length), np.float32)
        self._watch = np.zeros((channels, 3))
        self.simulate_feedback(None)

    @property
    def limited_samples(self) -> int:
        """How many samples would have passed the limit."""
        return int(self._state[kernel.LIMITED])

    def load(self, taps: ArrayLike) -> None:
        """Cross-fade to (K, L) `taps` from the next sample on. During a fade, it starts from the present blend."""
        values = real_array(taps, "taps", dimensions=(2,))
        require_channels(values, self.device.channels, "taps")
        old, new = self._banks
        if not 0 < values.shape[1] <= new.shape[1] or np.abs(values).max() > kernel.LARGEST_SAMPLE:
            raise InputError(f"this runtime holds 1 to {new.shape[1]} taps a channel, none above 1e12: design again")
        old[:] = new + np.float32(1 - self._state[kernel.FADED] / self.protection.fade) * (old - new)
        new[:, : -values.shape[1]] = 0
        new[:, -values.shape[1] :] = values[:, ::-1]
        self._watch[:, kernel.USED] = new.any(axis=1)
        self._state[kernel.FADED] = 0

    def allow_gain(self, gain: float) -> None:
        """Scale the headroom, for a loudspeaker that needs `gain` times the drive that the device describes."""
        self._settings[kernel.HEADROOM] = min(self.protection.headroom * gain, 10 ** (self.device.gain_limit / 20))

    def simulate_feedback(self, paths: Array | None) -> None:
        """Let the drive reach the references through the true (K, N) `paths`, as it would through the air."""
        channels, modelled = self.device.channels, self.device.feedback_paths
        sets = [np.zeros((channels, 1)) if modelled is None else modelled, *([] if paths is None else [paths])]
        length = max(part.shape[1] for part in sets)
        padded = np.vstack([np.pad(part, ((0, 0), (0, length - part.shape[1]))) for part in sets])
        # A drive sample cannot reach the references that it was computed from.
        self._feedback = np.array(padded.T[1:], order="C")
        self._echoes = np.zeros((max(length - 1, 1), 2 * channels))

    def process(self, block: ArrayLike) -> Array:
        """The next (K, n) references give the next (n,) samples of the drive."""
        references = checked_block(block, self.device.channels)
        tape = np.empty((len(references) + 1, references.shape[1]))
        tape[:-1] = references
        self.run(tape, 0, tape.shape[1])
        return np.array(tape[-1])

    def run(self, tape: Array, start: int, stop: int) -> None:
        """`process` in place, on some columns of a float64 array: rows 0 to K − 1 are the references, K the drive."""
        memory = self._banks, self._history, self._watch, self._feedback, self._echoes
        kernel.run_samples(tape, start, stop, *memory, self._settings, self._state)
