import numpy as np
import pytest
from scipy import signal

import dpanc
from dpanc import metrics
from dpanc.errors import InputError
from dpanc.objective import SceneEstimate, objective

# One reference, and a loudspeaker that plays it at the ear unchanged.
WIRE = dpanc.Device.from_geometry([[0.1, 0]], secondary_path=[1.0], sample_rate=8000)


def tone(hertz, amplitude=1.0):
    return amplitude * np.sin(2 * np.pi * hertz * np.arange(8000) / 8000)


def test_three_metrics_worked_by_hand():
    # The noise at the ear becomes 1 − 0.9 = 0.1; the desired sound gains −0.9 × 0.5 of 2.
    noise, desired = np.array([tone(500), tone(500)]), np.array([tone(1000, 0.5), tone(1000, 2)])
    scores = dpanc.score(np.array([[-0.9]]), WIRE, noise, desired)
    assert scores.nr == pytest.approx(20, abs=0.01)
    assert scores.distortion == pytest.approx(20 * np.log10(0.45 / 2), abs=0.01)
    assert scores.snr_out == pytest.approx(20 * np.log10(1.55 / 0.1), abs=0.01)


def test_each_octave_is_scored_alone_and_sound_above_the_band_is_not():
    noise = np.array([tone(250) + tone(2000, 0.5), tone(250) + tone(2000) + tone(3500, 10)])
    spectra = metrics.measure(np.array([[-0.9]]), WIRE, noise, noise)
    octaves = spectra.by_octave()
    assert octaves[250].nr == pytest.approx(20, abs=0.05)
    assert octaves[2000].nr == pytest.approx(-20 * np.log10(0.55), abs=0.05)
    assert spectra.scores().nr == pytest.approx(10 * np.log10(2 / (0.1**2 + 0.55**2)), abs=0.05)


def test_objective_worked_by_hand():
    noise, desired = np.array([[1.0, 2], [1, 1]]), np.array([[1.0, 0], [2, 0]])
    value = objective(np.array([[-0.5, -0.25]]), np.ones(2), noise, desired, weight=0.4)
    assert value == pytest.approx((0.5**2 + 0.5**2) / 2 + 0.4 * 0.5**2 / 4)


def test_the_ear_hears_two_convolutions(ring):
    rng = np.random.default_rng(0)
    taps, sound = rng.standard_normal((6, 20)), rng.standard_normal((7, 300))
    drive = sum(signal.lfilter(row, 1, channel) for row, channel in zip(taps, sound, strict=False))
    assert np.allclose(metrics.at_ear(taps, ring, sound), sound[-1] + signal.lfilter(ring.secondary_path, 1, drive))


def test_predictions_agree_with_rendered_sound(ring):
    taps = dpanc.design_fixed(ring, keep=0, noise_from="60..120").taps
    scene = dpanc.Scene(ring, "gaussian@20", "gaussian@140", duration=8, sensor_snr=None).render()
    heard = dpanc.score(taps, ring, scene.noise, scene.desired)
    frequencies = np.linspace(20, 2500, 600)
    noise, desired = (np.einsum("kf,lf->fkl", a, a.conj()) for a in ring.responses([140, 20], frequencies))
    predicted = metrics.predict(taps, ring, SceneEstimate(frequencies, noise, desired)).scores()
    nr, distortion = metrics.by_direction(taps, ring, [140, 20])
    assert [predicted.nr, nr[0]] == pytest.approx([heard.nr] * 2, abs=0.3)
    assert [predicted.distortion, distortion[1]] == pytest.approx([heard.distortion] * 2, abs=0.3)


@pytest.mark.parametrize(
    ("noise", "message"),
    [(np.ones((900, 2)), "transposed"), (np.ones((2, 10)), "at least"), (np.full((2, 900), np.nan), "NaN")],
)
def test_bad_components_are_refused(noise, message):
    with pytest.raises(InputError, match=message):
        dpanc.score(np.ones((1, 1)), WIRE, noise, np.ones((2, 900)))
