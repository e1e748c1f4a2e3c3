import sys

import pytest

import dpanc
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
def echoing_ring():
    return dpanc.Device.load("ring6-feedback")


@pytest.fixture
def plug_in(monkeypatch):
    """Give a function that puts a `FakePortAudio` in the place of sounddevice."""

    def plug(*arguments, **options):
        monkeypatch.setitem(sys.modules, "sounddevice", card := FakePortAudio(*arguments, **options))
        return card

    return plug
