import numpy as np
import pytest

from dpanc import Device
from dpanc.dsp.spectra import decibels
from dpanc.errors import DeviceError

HERTZ = np.linspace(20, 2500, 64)


def measured(ring, azimuths, starts=0.0):
    """The ring as if measured. Each direction's recording may start at its own time."""
    times = np.arange(128) - 48 + (ring.field.leads(azimuths) * 8000 - np.reshape(starts, (-1, 1)))[..., None]
    taps = np.sinc(times) * np.exp(-((times / 9) ** 2))
    return Device.from_responses(azimuths, references=taps[:, :-1], error=taps[:, -1], sample_rate=8000)


def relative(responses):
    return responses / responses[:, -1:]


@pytest.mark.parametrize(
    ("azimuths", "limit"),
    [(np.arange(0, 360, 15.0), -55), (np.cumsum([10.0, 20, 30] * 6), -35)],
    ids=["even", "uneven"],
)
def test_between_measurements_it_follows_the_geometry(ring, azimuths, limit):
    device = measured(ring, azimuths, np.random.default_rng(0).uniform(0, 20, len(azimuths)))
    between = np.arange(-180, 400, 3.3)
    wrong = relative(device.responses(between, HERTZ)) - ring.responses(between, HERTZ)
    assert decibels(np.mean(np.abs(wrong) ** 2)) < limit


def test_it_is_exact_at_the_measurements_and_continuous_there(ring):
    device = measured(ring, azimuths := np.arange(0, 360, 30.0))
    exact = np.fft.rfft(device.field.impulse_responses)
    hertz = np.fft.rfftfreq(128, 1 / 8000)
    assert np.allclose(device.responses(azimuths - 360, hertz), exact, atol=1e-12)
    assert all(np.allclose(device.responses(azimuths + step, hertz), exact, atol=1e-3) for step in (-1e-3, 1e-3))


def test_a_wide_gap_is_named_and_left_out_of_the_directions(ring):
    device = measured(ring, np.array([340.0, 0, 20, 187]))
    assert device.field.directions(10).tolist() == [0, 10, 20, 187, 340, 350]
    assert np.isfinite(device.responses(device.field.directions(1), HERTZ)).all()
    with pytest.raises(DeviceError, match="90° lies in the gap from 20° to 187°"):
        device.responses([10, 90], HERTZ)
