import numpy as np
import pytest
from scipy import linalg

import dpanc
from dpanc.device.presets import ring as ring_of
from dpanc.directions import separation
from dpanc.errors import DeviceError
from dpanc.methods.solver.estimator import KEPT_DIRECTION_NOTE
from dpanc.metrics import by_direction


def trial(device, desired="gaussian@0", noise="pink@100", *, keep=0, error=False, weight=0.1, **scene):
    """A bank from one realization, and its scores on another."""
    seen, later = dpanc.Scene(device, desired, noise, **{"duration": 0.5} | scene).realizations(1)
    error = seen.error if error else None
    bank = dpanc.design(seen.references, device.sample_rate, device, keep=keep, error=error, weight=weight)
    return bank, dpanc.score(bank.taps, device, later.noise, later.direct)


def test_it_comes_near_the_dense_optimum_for_separated_signals(ring):
    device, taps = ring.with_filter_length(48), 48
    scene = dpanc.Scene(device, "gaussian@0", "gaussian@100", duration=3).render()

    def filtered(part):  # X̃ of (16)
        played = [np.convolve(channel, device.secondary_path)[: len(channel)] for channel in part[:-1].astype(float)]
        return np.hstack([linalg.toeplitz(row[taps:], row[taps:0:-1]) for row in played]) / np.linalg.norm(part[-1])

    noise, desired = filtered(scene.noise), filtered(scene.desired)
    ear = scene.noise[-1, taps:] / np.linalg.norm(scene.noise[-1])
    normal = noise.T @ noise + 0.1 * desired.T @ desired
    best = linalg.solve(normal + 1e-6 * np.eye(len(normal)), -noise.T @ ear, assume_a="pos")
    ours = trial(device, noise="gaussian@100")[0].taps.ravel()
    costs = [np.sum((ear + noise @ w) ** 2) + 0.1 * np.sum((desired @ w) ** 2) for w in (best, ours)]
    assert 0 < 10 * np.log10(costs[1] / costs[0]) < 3  # the optimum is free to boost sound above the band


@pytest.mark.parametrize(("microphones", "nr", "distortion"), [(2, 6, -9), (4, 24, -20), (6, 26, -23), (16, 27, -25)])
def test_any_microphone_count(microphones, nr, distortion):
    bank, scores = trial(ring_of(microphones))
    assert bank.taps.shape == (microphones, 256)
    assert scores.nr > nr
    assert scores.distortion < distortion


@pytest.mark.parametrize("rate", [16000, 48000])
def test_other_rates_do_as_well(ring, rate):
    bank, scores = trial(ring_of(6, rate))
    assert bank.taps.shape == (6, 256 * rate // 8000)
    assert scores.nr == pytest.approx(trial(ring)[1].nr, abs=1)


@pytest.mark.parametrize("gain", [1e-6, 1e4])
def test_the_level_does_not_matter(ring, gain):
    sound = dpanc.Scene(ring, "siren@0", "fan@100", duration=0.5).render().references.astype(float)
    first, second = (dpanc.design(sound * scale, 8000, ring, keep=0).taps for scale in (1, gain))
    assert np.linalg.norm(first - second) < 1e-4 * np.linalg.norm(first)


def test_turning_the_scene_turns_the_channels(ring):
    sound = dpanc.Scene(ring, "siren@10", "fan@100", duration=0.5).render().references
    first, turned = (dpanc.design(np.roll(sound, n, axis=0), 8000, ring, keep=10 + 60 * n).taps for n in (0, 1))
    assert np.linalg.norm(np.roll(first, 1, axis=0) - turned) < 0.01 * np.linalg.norm(first)


def test_blocks_give_the_same_bank(ring):
    sound = dpanc.Scene(ring, "siren@0", "fan@100", duration=1).render().references
    whole, cut = (dpanc.design(x, 8000, ring, keep=0).taps for x in (sound, iter(np.split(sound, [3, 700, 701], 1))))
    assert np.linalg.norm(whole - cut) < 0.01 * np.linalg.norm(whole)


def test_more_weight_keeps_more_and_cancels_less(ring):
    scores = [trial(ring, noise="pink@40", weight=weight)[1] for weight in (0, 0.03, 0.3, 3)]
    assert np.all(np.diff([one.nr for one in scores]) < 0)
    assert np.all(np.diff([one.distortion for one in scores]) < 0)


def test_expected_figures_are_near_the_real_ones(ring):
    bank, scores = trial(ring)
    assert bank.expected.nr == pytest.approx(scores.nr, abs=2)
    assert bank.expected.distortion == pytest.approx(scores.distortion, abs=2)


@pytest.mark.parametrize("azimuths", [[200], [70, 250], [60, 170, 290]])
def test_it_finds_how_many_noises_there_are(ring, azimuths):
    bank, scores = trial(
        ring, noise=[f"{kind}@{at}" for kind, at in zip(["engine", "pink", "fan"], azimuths, strict=False)]
    )
    assert sorted(bank.scene.noise_directions) == pytest.approx(azimuths, abs=1)
    assert scores.nr > 22


def test_uneven_microphones_and_a_wrong_angle(ring):
    gains = 10 ** (np.array([1, -1, 0.5, -0.7, 0.9, -0.7, 0])[:, None] / 20)
    seen, later = dpanc.Scene(ring, "gaussian@0", "pink@100", duration=0.5).realizations(1)
    bank = dpanc.design(seen.references * gains[:-1], 8000, ring, keep=4)
    scores = dpanc.score(bank.taps, ring, later.noise * gains, later.desired * gains)
    assert scores.nr > 25
    assert scores.distortion < -22


@pytest.mark.parametrize("azimuth", [-7, 9, 11])
@pytest.mark.parametrize("noise", ["engine@100", ()])
def test_a_talker_beside_a_silent_kept_direction_stays(ring, azimuth, noise):
    assert trial(ring, f"speech@{azimuth}", noise, snr=0)[1].distortion < -22


def test_a_noise_beside_a_talker_is_cancelled(ring):
    assert trial(ring, "speech@0", "pink@9")[1].nr > 20


@pytest.mark.parametrize(("desired", "keep"), [(["speech@0", "siren@90"], [0, 90]), ("speech@9", "350..10")])
def test_several_directions_or_a_sector_stay(ring, desired, keep):
    bank, scores = trial(ring, desired, "pink@200", keep=keep)
    assert separation(bank.scene.noise_directions, 200).max() < 1
    assert scores.nr > 25
    assert scores.distortion < -22


def test_a_kept_direction_is_protected_while_it_is_silent(ring):
    bank = dpanc.design(dpanc.Scene(ring, noise="pink@100", duration=0.5).render().references, 8000, ring, keep=0)
    talker = dpanc.Scene(ring, "speech@0", "pink@100", duration=1).render()
    assert dpanc.score(bank.taps, ring, talker.noise, talker.desired).distortion < -22


def test_the_error_microphone_helps_in_a_room(ring):
    without, heard = (trial(ring, room=dpanc.Room(), duration=3, error=error)[1] for error in (False, True))
    assert without.nr > 2
    assert heard.nr > 14
    assert max(without.distortion, heard.distortion) < -9


def test_the_error_microphone_does_no_harm_in_a_long_free_field_recording(ring):
    without, heard = (trial(ring, "speech@0", duration=20, error=error)[1] for error in (False, True))
    assert heard.nr > without.nr - 0.3
    assert heard.distortion < without.distortion + 1


def test_noisy_microphones_are_not_taken_for_a_room(ring):
    without, heard = (trial(ring, "speech@0", duration=4, sensor_snr=15, error=error)[1] for error in (False, True))
    assert heard.distortion < without.distortion + 1


def test_a_noise_from_the_kept_direction_is_left_and_reported(ring):
    bank, scores = trial(ring, noise="engine@0")
    assert KEPT_DIRECTION_NOTE in bank.notes
    assert abs(scores.nr) < 0.5


def test_a_fixed_bank_cancels_its_sectors(ring):
    sector, all_round = (dpanc.design_fixed(ring, keep=0, noise_from=given) for given in ("80..100", None))
    nr, distortion = by_direction(sector.taps, ring, [90, 0])
    assert nr[0] > 18
    assert distortion[1] < -15
    assert by_direction(all_round.taps, ring, np.arange(60, 301, 20))[0].min() > 1


def test_a_device_too_large_to_solve_is_refused_at_once():
    with pytest.raises(DeviceError, match="too large"):
        dpanc.design(np.ones((64, 8000)), 8000, ring_of(64).with_filter_length(60000), keep=0)
