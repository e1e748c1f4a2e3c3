from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

import dpanc
from dpanc.simulation import Hardware, Room, Scene
from dpanc.streaming.loop import ClosedLoop


@pytest.fixture(scope="module")
def scene(ring):
    return Scene(ring, "speech@0", "gaussian@100", duration=5)


@pytest.fixture(scope="module")
def exact(scene, trial):
    return trial(scene)


def test_observing_costs_nothing_when_the_path_is_right(scene, exact, trial):
    blind = trial(scene, observe=False)
    assert exact.nr(1) > blind.nr(1) - 0.2
    assert exact.distortion(1) < blind.distortion(1) + 1


def test_tones_over_sensor_noise_do_not_mislead_the_correction(ring, trial):
    tones = Scene(ring, "tone:400@0", "tone:650@135", snr=0, duration=1.5)
    assert trial(tones).nr(1) > trial(tones, observe=False).nr(1) - 0.5


@pytest.mark.parametrize(("gain", "delay"), [(2, 0.25), (-2, 0.25), (2, -0.25), (-2, -0.25), (9, 0)])
def test_a_drifted_secondary_path_is_corrected(scene, exact, trial, gain, delay):
    drifted = replace(scene, hardware=Hardware(secondary_gain=gain, secondary_delay=delay / 8000))
    result = trial(drifted)
    assert result.nr(0.12, 0.25) < 12
    assert result.nr(4) > exact.nr(4) - 3
    found, true = (
        signal.freqz(path, worN=np.arange(100, 2400, 100), fs=8000)[1]
        for path in (result.controller.secondary_path, drifted.true_device.secondary_path)
    )
    assert np.abs(found / true - 1).max() < 0.06


@pytest.mark.parametrize(("gain", "delay"), [(-2, 0.25), (2, -0.25)])
def test_the_networks_taps_are_corrected_too(scene, trial, gain, delay):
    drifted = replace(scene, hardware=Hardware(secondary_gain=gain, secondary_delay=delay / 8000))
    assert trial(drifted, method="network").nr(4) > trial(scene, method="network").nr(4) - 3


@pytest.mark.parametrize("worn", [0, 1])
def test_of_several_described_fits_the_one_that_is_worn_is_found(ring, scene, exact, trial, worn, caplog):
    echo = np.pad(ring.secondary_path, (0, 60))
    fits = np.array([echo, 1.6 * echo + 0.3 * np.roll(echo, 50)])  # further off than the correction reaches
    either = replace(scene, device=replace(ring, secondary_paths=fits), duration=2)
    true = replace(ring, secondary_paths=fits[worn, None])
    assert trial(either, true, observe=False).nr(1.5) < 16
    assert trial(either, true).nr(1.5) > exact.nr(4) - 3
    assert not caplog.records


@pytest.mark.parametrize("block", [16, 100, 512])
@pytest.mark.parametrize("inverted_from", [0, 1])
def test_inverted_polarity_is_muted_within_a_quarter_second(ring, scene, block, inverted_from):
    sound = scene.render().mixture[:, :25600]
    controller, state, ear = dpanc.Controller(ring, 0), np.zeros(15), []
    for start in range(0, 25600, block):
        played, state = signal.lfilter(
            ring.secondary_path, 1, controller.process(sound[:6, start:][:, :block]), zi=state
        )
        ear.append(sound[6, start:][:block] + (-played if start >= 8000 * inverted_from else played))
        controller.observe(ear[-1])
    on, off = (np.sum(one[8000 * inverted_from :].reshape(-1, 200) ** 2, axis=1) for one in (np.hstack(ear), sound[6]))
    rise = 10 * np.log10(on / off)
    assert rise[:10].max() > 5
    assert np.abs(rise[10:]).max() < 1
    assert controller.muted and "polarity" in controller.notes[-1]


def test_control_resumes_once_the_fault_is_mended(ring, scene):
    sound, controller = scene.render(), dpanc.Controller(ring, 0)
    ClosedLoop(controller, replace(ring, secondary_paths=-ring.secondary_paths)).run(sound.mixture[:, :8000])
    assert controller.muted
    ear = ClosedLoop(controller).run(sound.mixture[:, 8000:]).ear
    assert not controller.muted
    assert np.std(ear[-8000:] - sound.desired[-1, -8000:]) < 0.1 * np.std(sound.noise[-1])


def test_an_unplugged_loudspeaker_is_not_driven_ever_harder(ring, scene, exact, trial):
    unplugged = trial(scene, replace(ring, secondary_paths=1e-4 * ring.secondary_paths))
    assert np.std(unplugged.played.drive[-8000:]) < 2.2 * np.std(exact.played.drive[-8000:])


@pytest.mark.parametrize(
    "changes",
    [{"snr": 30}, {"snr": 5}, {"noise": "hammer@140"}, {"noise": "pink@8"}, {"room": Room()}],
    ids=["quiet", "loud talker", "impulses", "beside the talker", "room"],
)
def test_a_sound_device_is_never_muted(scene, trial, changes, caplog):
    trial(replace(scene, duration=3, **changes))
    assert not caplog.records


def test_sound_that_reaches_the_ear_alone_does_not_mute(ring, scene, caplog):
    sound = scene.render().mixture[:, :16000].copy()
    sound[-1] += 3 * Scene(ring, "speech@0", duration=2, seed=1).render().error  # the wearer's own voice
    ClosedLoop(dpanc.Controller(ring, 0)).run(sound)
    assert not caplog.records


@pytest.mark.parametrize("fault", [np.nan, 0.0, 0.3, 1e30])
def test_a_faulty_error_microphone_is_ignored(ring, scene, fault):
    references = scene.render().references[:, :8192]
    controller, drive = dpanc.Controller(ring, 0), []
    for block in np.split(references, 128, axis=1):
        drive.append(controller.process(block))
        controller.observe(np.full(64, fault))
    np.testing.assert_array_equal(np.hstack(drive), dpanc.Controller(ring, 0).process(references))


def test_long_blocks_and_gaps_in_observing_still_correct_the_path(ring, scene):
    sound, controller, state = scene.render(), dpanc.Controller(ring, 0), np.zeros(15)
    for index, block in enumerate(np.split(sound.mixture, 10, axis=1)):
        played, state = signal.lfilter(1.3 * ring.secondary_path, 1, controller.process(block[:6]), zi=state)
        if index % 3:
            controller.observe(block[6] + played)
    assert controller.secondary_path.sum() == pytest.approx(1.3, abs=0.04)


def test_observing_out_of_turn_is_refused(ring):
    controller = dpanc.Controller(ring, 0)
    with pytest.raises(dpanc.DpancError, match="call process first"):
        controller.observe(np.zeros(64))
    controller.process(np.zeros((6, 64)))
    with pytest.raises(dpanc.DpancError, match=r"must be \(n,\)"):
        controller.observe(np.zeros((6, 64)))
