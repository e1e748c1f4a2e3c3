"""The air around a controller: a sample-exact closed loop, in which the true device may differ from the described."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from dpanc.device import Device
from dpanc.dsp.arrays import Array, require_channels
from dpanc.dsp.fir import FirRuntime
from dpanc.errors import DeviceError
from dpanc.streaming.controller import Controller
from dpanc.streaming.runtime import Runtime, real_samples

_BLOCK_SECONDS = 0.032


@dataclass(frozen=True, eq=False)
class Played:
    """What a loop did, each (n,): the `drive`, the sound at the `ear`, and the part of that which is `noise`."""

    drive: Array
    ear: Array
    noise: Array | None


class ClosedLoop:
    """e = d + g * y at the ear and x + f * y at the references, with the `true` device's paths g and f.

    The feedback acts inside the controller's own sample kernel, so it can return after a single sample.

    Args:
        controller: a new one, which from here on is driven by this loop alone.
        true: by default, the device that the controller was given.
        observe: whether the controller hears the error microphone.
    """

    def __init__(self, controller: Controller, true: Device | None = None, *, observe: bool = True) -> None:
        described = controller.device
        true = true or described
        if (true.channels, true.sample_rate) != (described.channels, described.sample_rate):
            raise DeviceError(f"the true device, {true!r}, must have the channels and rate of {described!r}")
        self.controller, self._observe = controller, observe
        self._block = min(round(_BLOCK_SECONDS * described.sample_rate), controller.tracker.hop)
        self._speaker, self._shadow_speaker = (FirRuntime(true.secondary_path[None]) for _ in range(2))
        self._shadow, self._shadow_taps = Runtime(described, limit=controller.runtime.protection.limit), controller.taps
        self._shadow.allow_gain(np.inf)
        for runtime in (controller.runtime, self._shadow):
            runtime.simulate_feedback(true.feedback_paths)

    def run(self, sound: ArrayLike, noise: ArrayLike | None = None) -> Played:
        """Play the next (K + 1, n) `sound`: the references, then the error microphone, with control off.

        `noise` is the part of that sound which is noise, given in every call or in none. The same banks are run over
        it alone, which tells the noise at the ear from the desired sound.
        """
        mixture, part = self._checked(sound), None if noise is None else self._checked(noise)
        controller, samples = self.controller, mixture.shape[1]
        drive, ear, shadow_drive = np.empty((3, samples))
        start = 0
        while start < samples:
            # Banks change only between such blocks, so the shadow can change with them.
            stop = min(samples, start + (self._block if self._observe else controller.samples_to_next_bank))
            drive[start:stop] = controller.process(mixture[:-1, start:stop])
            ear[start:stop] = mixture[-1, start:stop] + self._speaker.process(drive[None, start:stop])
            if part is not None:
                if controller.taps is not self._shadow_taps:
                    self._shadow_taps = controller.taps
                    self._shadow.load(controller.taps)
                shadow_drive[start:stop] = self._shadow.process(part[:-1, start:stop])
            if self._observe:
                controller.observe(ear[start:stop])
            start = stop
        return Played(drive, ear, None if part is None else part[-1] + self._shadow_speaker.process(shadow_drive[None]))

    def _checked(self, sound: ArrayLike) -> Array:
        block = real_samples(sound)
        require_channels(block, self.controller.device.channels + 1, "the sound (references, then error microphone)")
        return block
