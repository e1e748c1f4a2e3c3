from dataclasses import replace

import numpy as np
import pytest

import dpanc
from dpanc.methods.base import WholeObservationMethod
from dpanc.simulation import Hardware, Outage, Scene
from dpanc.streaming.loop import ClosedLoop


def test_the_loop_matches_one_stepped_by_hand(leaky_ring):
    paths = np.pad(1.1 * leaky_ring.feedback_paths, ((0, 0), (0, 5)))
    paths[0, 1], paths[5, 20] = 0.01, -0.02  # a return after one sample, and one beyond the model's length
    true = replace(leaky_ring, feedback_paths=paths, secondary_paths=np.array([[0.1, 0.6, 0.3]]))
    sound = Scene(leaky_ring, "speech@0", "pink@100", duration=0.3).render().mixture
    played = ClosedLoop(dpanc.Controller(leaky_ring, 0), true, observe=False).run(sound)

    controller, air, drive = dpanc.Controller(leaky_ring, 0), np.pad(sound.astype(float), ((0, 0), (0, 21))), []
    for n in range(sound.shape[1]):
        drive.append(controller.process(air[:6, n : n + 1])[0])
        air[:6, n : n + 21] += paths * drive[-1]
        air[6, n : n + 3] += true.secondary_path * drive[-1]
    assert np.std(drive[-1000:]) > 0.01
    np.testing.assert_allclose(played.drive, drive, atol=1e-6)
    np.testing.assert_allclose(played.ear, air[6, :-21], atol=1e-6)


@pytest.mark.parametrize("observe", [True, False])
def test_the_noise_at_the_ear_is_told_from_the_desired_sound(ring, observe):
    sound = Scene(ring, noise="pink@100,speed=90", duration=1).render()
    loop = ClosedLoop(dpanc.Controller(ring, 0), observe=observe)
    for block in np.split(sound.mixture, [1000, 1001, 5555], axis=1):
        played = loop.run(block, 0.25 * block)
        np.testing.assert_allclose(played.noise, 0.25 * played.ear, atol=1e-7)


@pytest.mark.parametrize("noise", ["pink@45", "engine@200"])
def test_known_feedback_costs_under_1_db_and_an_error_of_1_db_does_not_howl(ring, leaky_ring, trial, noise):
    scene = Scene(ring, "speech@0", noise, duration=2)
    without, leaky = trial(scene), replace(scene, device=leaky_ring)
    assert trial(leaky).nr(0.5) > without.nr(0.5) - 1
    for errors in ([1] * 6, [-1] * 6, [1, -1] * 3, [-1, -1, 1, 1, 1, -1]):
        true = replace(ring, feedback_paths=leaky_ring.feedback_paths * 10 ** (np.array(errors)[:, None] / 20))
        result = trial(leaky, true, observe=False)
        assert np.abs(result.played.drive).max() < 1.5 * np.abs(without.played.drive).max()
        assert result.nr(0.5) > 10


class Howler(WholeObservationMethod):
    """A gain of 1.5 round the loop, and of under 1 for sound from outside."""

    tracks = True

    def design(self, observation):
        return dpanc.FilterBank(0.75 * np.eye(6, 1), observation.device)


def test_a_howl_through_paths_that_the_device_does_not_describe_is_muted(ring, trial):
    scene = Scene(ring, "speech@0", "pink@280", duration=1)
    true = replace(ring, feedback_paths=np.tile([0, 0, 0, 0, 0, 2.0], (6, 1)))
    assert trial(scene, true, method=Howler(), observe=False).rise(0.25) > 10
    assert trial(scene, true, method=Howler()).rise(0.25) < 1.5


def test_a_microphone_that_dies_in_a_loop_with_feedback_stays_left_out(leaky_ring, trial):
    outage = Hardware(outages=[Outage(0.5, channels=[3])])
    result = trial(Scene(leaky_ring, "speech@0", "pink@100", duration=2.5, hardware=outage))
    assert result.nr(0.8) > 22


def test_a_true_device_of_another_shape_is_refused(ring):
    other = dpanc.Device.from_geometry([[0.1, 0]], secondary_path=[1.0], sample_rate=8000)
    with pytest.raises(dpanc.DpancError, match="channels and rate"):
        ClosedLoop(dpanc.Controller(ring, 0), other)
