"""How the real hardware differs from its description."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dpanc.device import Device
from dpanc.dsp.arrays import Array
from dpanc.dsp.delay import delay_path
from dpanc.errors import InputError

MAX_GAIN_DB = 60.0
MAX_DELAY_SECONDS = 0.05


@dataclass(frozen=True)
class Outage:
    """Reference `channels` (all of them if none is named) that give zeros from `start` to `stop` seconds."""

    start: float = 0.0
    stop: float = math.inf
    channels: Sequence[int] = ()

    def __post_init__(self) -> None:
        if not 0 <= self.start < self.stop:
            raise InputError(
                f"an outage must start at 0 s or later and stop after that, not {self.start} to {self.stop}"
            )


@dataclass(frozen=True)
class Hardware:
    """Errors that a method is not told about. The error microphone stands for the ear, and has none.

    Attributes:
        gains: dB for each reference.
        delays: seconds by which each reference is late.
        outages: dead microphones and dropouts.
        device: the true device, when it is another than the described one: another fitting, say.
        secondary_gain: dB on the loudspeaker's path to the ear.
        secondary_delay: seconds added to that path.
        secondary_inverted: whether that path has the wrong polarity.
        feedback_gain: dB on the loudspeaker's paths to the references.
    """

    gains: Sequence[float] = ()
    delays: Sequence[float] = ()
    outages: Sequence[Outage] = ()
    device: Device | None = None
    secondary_gain: float = 0.0
    secondary_delay: float = 0.0
    secondary_inverted: bool = False
    feedback_gain: float = 0.0

    def __post_init__(self) -> None:
        if not all(abs(gain) <= MAX_GAIN_DB for gain in (*self.gains, self.secondary_gain, self.feedback_gain)):
            raise InputError(f"a gain error is in dB, within ±{MAX_GAIN_DB:g}")
        if not all(abs(delay) <= MAX_DELAY_SECONDS for delay in (*self.delays, self.secondary_delay)):
            raise InputError(f"a delay error is in seconds, within ±{MAX_DELAY_SECONDS:g}: write 20 µs as 20e-6")

    def require_device(self, described: Device) -> None:
        """Refuse errors that do not fit the device."""
        channels, true = described.channels, self.device or described
        if (true.channels, true.sample_rate) != (channels, described.sample_rate):
            raise InputError(
                f"the true device must have the channels and rate of the described one: {true}, {described}"
            )
        for name, values in (("gains", self.gains), ("delays", self.delays)):
            if len(values) not in (0, channels):
                raise InputError(f"give {channels} {name}, one for each reference, not {len(values)}")
        if not all(0 <= channel < channels for outage in self.outages for channel in outage.channels):
            raise InputError(f"an outage names a channel that the device lacks: use 0 to {channels - 1}")
        if self.feedback_gain and true.feedback_paths is None:
            raise InputError(f"device {true.name!r} has no feedback paths for feedback_gain to change: add them")

    def microphone_errors(self, channels: int) -> tuple[Array, Array]:
        """Linear gains and seconds of delay, each (K + 1,)."""
        decibels, delays = np.zeros((2, channels + 1))
        decibels[: len(self.gains)], delays[: len(self.delays)] = self.gains, self.delays
        return 10 ** (decibels / 20), delays

    def true_device(self, described: Device) -> Device:
        """The device whose secondary and feedback paths the loudspeaker really has."""
        true = self.device or described
        rate, secondary, feedback = true.sample_rate, true.secondary_paths, true.feedback_paths
        highest = true.band[1] / rate
        secondary = secondary * 10 ** (self.secondary_gain / 20) * (-1 if self.secondary_inverted else 1)
        if self.secondary_delay:
            secondary = delay_path(secondary, self.secondary_delay * rate, highest=highest)
        if feedback is not None:
            gains, delays = self.microphone_errors(true.channels)
            feedback = feedback * gains[:-1, None] * 10 ** (self.feedback_gain / 20)
            if delays.any():
                rows = [delay_path(feedback[k], delay * rate, highest=highest) for k, delay in enumerate(delays[:-1])]
                feedback = np.stack([np.pad(row, (0, max(map(len, rows)) - len(row))) for row in rows])
        return replace(true, secondary_paths=secondary, feedback_paths=feedback)

    def alive(self, device: Device, first: int, length: int) -> Array | None:
        """(K, length), False where a reference gives zeros, from sample `first` on. None if that is nowhere."""
        alive = None
        for outage in self.outages:
            start, stop = (
                round(min(max(at * device.sample_rate - first, 0), length)) for at in (outage.start, outage.stop)
            )
            if start < stop:
                alive = np.ones((device.channels, length), bool) if alive is None else alive
                alive[list(outage.channels) or slice(None), start:stop] = False
        return alive
