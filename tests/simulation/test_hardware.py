from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

from dpanc import Device
from dpanc.device.presets import ring as make_ring
from dpanc.dsp.delay import delay_path
from dpanc.errors import InputError
from dpanc.simulation import Hardware, Outage, Scene

BAND = np.linspace(20, 2500, 100)


def response(taps, hertz=BAND, rate=8000):
    return signal.freqz(taps, worN=hertz, fs=rate)[1]


def test_gains_and_delays_change_the_references_only(ring):
    scene = Scene(ring, "gaussian@20", duration=1)
    errors = Hardware(gains=[6, 0, 0, 0, 0, 0], delays=[0, 3 / 8000, 0, 0, 0, 0])
    perfect, real = scene.render().desired, replace(scene, hardware=errors).render().desired
    # The delay widens the scene's margins, which shifts the waveform as a whole.
    shift = signal.correlate(perfect[-1], real[-1]).argmax() - 7999
    perfect = np.roll(perfect, -shift, axis=1)
    assert real[0, 50:-50] == pytest.approx(10 ** (6 / 20) * perfect[0, 50:-50], abs=5e-4)
    assert real[1, 50:-50] == pytest.approx(perfect[1, 47:-53], abs=5e-4)
    assert real[2:, 50:-50] == pytest.approx(perfect[2:, 50:-50], abs=5e-4)


def test_outages_give_exact_zeros_across_chunks(ring):
    outages = [Outage(4.0, 4.2), Outage(start=6, channels=[2])]
    mixture = Scene(ring, "gaussian@0", "fan@90", hardware=Hardware(outages=outages), duration=9).render().mixture
    silent = np.zeros((7, 72000), bool)
    silent[:6, 32000:33600] = silent[2, 48000:] = True
    assert np.array_equal(mixture == 0, silent)


def test_the_true_device_makes_the_sound(ring):
    other = Device.from_geometry(-ring.field.positions, sample_rate=8000, secondary_path=[0, 0, 1])
    scene = Scene(ring, "gaussian@0", hardware=Hardware(device=other), duration=0.5)
    assert np.array_equal(scene.render().mixture, Scene(other, "gaussian@0", duration=0.5).render().mixture)
    assert (scene.device, scene.true_device) == (ring, other)


@pytest.mark.parametrize("rate", [8000, 48000])
@pytest.mark.parametrize("samples", [0.25, -0.25, 3.5])
def test_the_secondary_path_drifts_as_told(rate, samples):
    device = make_ring(6, rate)
    errors = Hardware(secondary_gain=2, secondary_delay=samples / rate, secondary_inverted=True)
    drifted = errors.true_device(device).secondary_path
    wanted = (
        -(10 ** (2 / 20)) * np.exp(-2j * np.pi * BAND * samples / rate) * response(device.secondary_path, rate=rate)
    )
    assert np.mean(np.abs(response(drifted, rate=rate) / wanted - 1) ** 2) < 10 ** (-50 / 10)
    assert np.abs(np.fft.rfft(drifted, 1024)).max() < 1.2 * 10 ** (2 / 20)  # and with no boost above the band


def test_a_whole_delay_is_a_shift():
    assert delay_path(np.array([1.0, -2.0]), 3, highest=0.3)[:6] == pytest.approx([0, 0, 0, 1, -2, 0], abs=1e-9)


def test_a_path_cannot_come_before_its_input(ring):
    with pytest.raises(InputError, match="before its input"):
        Hardware(secondary_delay=-5e-4).true_device(ring)


def test_feedback_passes_through_the_microphones_errors(ring):
    device = replace(ring, feedback_paths=np.tile([0, 0, 0, 0, 0.3], (6, 1)))
    errors = Hardware(gains=[3, 0, 0, 0, 0, 0], delays=[0, 1 / 8000, 0, 0, 0, 0], feedback_gain=1)
    paths = errors.true_device(device).feedback_paths / (0.3 * 10 ** (1 / 20))
    assert paths[:3, 4:6] == pytest.approx(np.array([[10 ** (3 / 20), 0], [0, 1], [1, 0]]), abs=1e-9)
