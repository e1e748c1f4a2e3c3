from dataclasses import dataclass

import numpy as np
import pytest

import dpanc
from dpanc.simulation import Rendering
from dpanc.streaming.loop import ClosedLoop, Played


@pytest.fixture(scope="session")
def leaky_ring():
    return dpanc.Device.load("ring6-feedback")


@dataclass
class Trial:
    sound: Rendering
    played: Played
    controller: dpanc.Controller

    def _ratio(self, above, below, start, stop):
        part = slice(round(start * self.sound.sample_rate), stop and round(stop * self.sound.sample_rate))
        return 10 * np.log10(np.sum(above[part] ** 2.0) / np.sum(below[part] ** 2.0))

    def nr(self, start, stop=None):
        return self._ratio(self.sound.noise[-1], self.played.noise, start, stop)

    def rise(self, start, stop=None):
        return self._ratio(self.played.ear, self.sound.error, start, stop)

    def distortion(self, start, stop=None):
        desired = self.sound.desired[-1]
        return self._ratio(self.played.ear - self.played.noise - desired, desired, start, stop)


@pytest.fixture(scope="session")
def trial():
    """Run a controller that keeps 0° over a scene, in closed loop."""

    def run(scene, true=None, *, observe=True, **options):
        sound, controller = scene.render(), dpanc.Controller(scene.device, 0.0, **options)
        loop = ClosedLoop(controller, true or scene.true_device, observe=observe)
        return Trial(sound, loop.run(sound.mixture, sound.noise), controller)

    return run
