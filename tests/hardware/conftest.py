import sys
from dataclasses import replace

import numpy as np
import pytest

import dpanc
from dpanc.device.presets import RING_SPEAKER_AZIMUTH, RING_SPEAKER_DISTANCE
from dpanc.dsp.delay import lagrange_delay
from dpanc.simulation import Scene

from .fake_card import FakePortAudio


@pytest.fixture(scope="session")
def street(ring):
    return Scene(ring, desired="gaussian@0", noise="gaussian@90", snr=-10, duration=2)


@pytest.fixture(scope="session")
def solved(ring, street):
    """The solver's bank for `street`."""
    return dpanc.design(street.render(0).references, 8000, ring, keep=0)


@pytest.fixture(scope="session")
def echoing_ring(ring):
    """The ring, with feedback that falls as 1/r."""
    angle = np.deg2rad(RING_SPEAKER_AZIMUTH)
    speaker = RING_SPEAKER_DISTANCE * np.array([np.cos(angle), np.sin(angle), 0])
    distances = np.linalg.norm(ring.field.positions - speaker, axis=1)
    paths = [lagrange_delay(metres / 343 * 8000) * RING_SPEAKER_DISTANCE / metres for metres in distances]
    return replace(ring, feedback_paths=np.array([np.pad(path, (0, 12 - len(path))) for path in paths]))


@pytest.fixture
def plug_in(monkeypatch):
    """Give a function that puts a `FakePortAudio` in the place of sounddevice."""

    def plug(*arguments, **options):
        monkeypatch.setitem(sys.modules, "sounddevice", card := FakePortAudio(*arguments, **options))
        return card

    return plug
