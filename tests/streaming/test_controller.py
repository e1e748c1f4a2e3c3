import gc
import tracemalloc

import numpy as np
import pytest

import dpanc
from dpanc.simulation import Scene, Source, as_sound
from dpanc.streaming.loop import ClosedLoop

METHODS = ["solver", "network"]


@pytest.fixture(scope="module")
def references(ring):
    return Scene(ring, "speech@0", "engine@110", duration=1.2).render().references


@pytest.mark.parametrize("method", METHODS)
def test_the_drive_does_not_depend_on_how_the_input_is_cut(ring, references, method):
    faulty = references.copy()
    faulty[1, 5000] = np.nan
    whole = dpanc.Controller(ring, 0, method).process(faulty)
    assert whole.shape == (9600,) and whole[-1000:].all()
    rng = np.random.default_rng(0)
    for cuts in (np.arange(64, 9600, 64), np.arange(1, 1500), np.sort(rng.integers(0, 9601, 40).repeat(2))):
        controller = dpanc.Controller(ring, 0, method)
        drive = np.concatenate([controller.process(block) for block in np.split(faulty, cuts, axis=1)])
        np.testing.assert_array_equal(drive, whole)


@pytest.mark.parametrize("method", METHODS)
def test_later_samples_do_not_change_the_drive(ring, references, method):
    changed = references.copy()
    changed[:, 5001:] = references[::-1, 5001:]
    first, second = (dpanc.Controller(ring, 0, method).process(sound) for sound in (references, changed))
    np.testing.assert_array_equal(first[:5001], second[:5001])
    assert first[5001] != second[5001]


def test_the_input_is_left_as_it_was(leaky_ring, references):
    block = references.astype(float)
    dpanc.Controller(leaky_ring, 0).process(block)
    np.testing.assert_array_equal(block, references)


@pytest.mark.parametrize(("method", "nr", "distortion"), [("solver", 25, -20), ("network", 20, -10)])
def test_it_cancels_a_moving_noise_and_keeps_the_talker(ring, trial, method, nr, distortion):
    result = trial(Scene(ring, "speech@0", "pink@70,speed=20", duration=3), method=method)
    assert result.nr(1) > nr - 1
    assert result.distortion(1) < distortion


@pytest.mark.parametrize(("sound", "azimuth"), [("gaussian", 90), ("engine", 200), ("drill", 45)])
def test_20_db_are_back_within_300_ms_of_a_start_or_a_jump(ring, trial, sound, azimuth):
    noises = [f"{sound}@{azimuth},start=0.8,stop=1.63", f"{sound}@{azimuth + 90},start=1.63"]
    result = trial(Scene(ring, "speech@0", noises, duration=2.3))
    for change in (0.8, 1.63):
        assert result.nr(change, change + 0.03) < 15
        assert min(result.nr(change + after, change + after + 0.05) for after in np.arange(0.25, 0.6, 0.05)) > 20


def test_the_kept_direction_can_change_and_nothing_clicks(ring):
    scene = Scene(ring, "tone:400@0", "tone:650@135", snr=0, duration=2, sensor_snr=60)
    sound, controller = scene.render().mixture, dpanc.Controller(ring, keep=0)
    loop = ClosedLoop(controller)
    before = loop.run(sound[:, :8000]).ear
    controller.keep = 135
    after = loop.run(sound[:, 8000:]).ear
    off, first, second = (np.abs(np.fft.rfft(ear[-4000:]))[[200, 325]] for ear in (sound[-1], before, after))
    assert first[0] / off[0] > 0.8 and first[1] / off[1] < 0.1
    assert second[0] / off[0] < 0.1 and second[1] / off[1] > 0.8
    # A switch between banks with no fade would spread sound of about −25 dB across the spectrum.
    frames = np.lib.stride_tricks.sliding_window_view(np.append(before, after), 256)[::32] * np.hanning(256)
    power = np.abs(np.fft.rfft(frames)) ** 2
    assert power[:, 48:].sum(axis=1).max() < 1e-4 * power.sum(axis=1).mean()


def test_a_noise_from_the_kept_direction_is_reported(ring, trial):
    assert not trial(Scene(ring, "speech@0", "pink@120", duration=1)).controller.notes
    assert "kept direction" in " ".join(trial(Scene(ring, "speech@0", "pink@0", duration=1)).controller.notes)


def test_the_drive_never_passes_the_limit(ring, references):
    controller = dpanc.Controller(ring, 0, limit=0.5)
    assert np.abs(controller.process(100 * references)).max() == 0.5
    assert "its limit" in controller.notes[-1]
    controller.process(references)
    assert not controller.notes


def test_it_runs_at_another_rate_and_size(trial):
    device = dpanc.Device.from_geometry(
        [[0.2, 0.1], [-0.15, 0.2], [-0.2, -0.15], [0.1, -0.2]], secondary_path=[0, 0, 0, 0.5], sample_rate=22050
    )
    assert trial(Scene(device, "speech@0", "pink@130", duration=1)).nr(0.5) > 20


@pytest.mark.parametrize(
    ("block", "message"),
    [
        (np.zeros((64, 6)), "transposed"),
        (np.zeros(64), "6 channels"),
        (np.zeros((6, 4), complex), "real"),
        ("x", "real"),
    ],
)
def test_a_wrong_block_is_refused(ring, block, message):
    with pytest.raises(dpanc.DpancError, match=message):
        dpanc.Controller(ring, 0).process(block)


def test_wrong_settings_are_refused(ring):
    silent = dpanc.Device.from_geometry(ring.field.positions, sample_rate=8000)
    for arguments, options, message in (
        (("ring6", 0), {}, "not a Device"),
        ((silent, 0), {}, "no secondary path"),
        ((ring, 0, "wiener"), {}, "cannot follow"),
        ((ring, [0, 90], "network"), {}, "one angle"),
        ((ring, 0), {"weight": -1}, "weight"),
        ((ring, 0), {"interval": 0}, "interval"),
    ):
        with pytest.raises(dpanc.DpancError, match=message):
            dpanc.Controller(*arguments, **options)
    controller = dpanc.Controller(ring, 30)
    with pytest.raises(dpanc.DpancError, match="not a direction"):
        controller.keep = "left"
    assert controller.keep == (dpanc.Sector(30),)


@pytest.mark.slow
def test_an_hour_of_changing_scenes_takes_constant_memory_and_stays_finite(ring, caplog):
    caplog.set_level("ERROR", "dpanc")  # pytest would keep every warning
    rng = np.random.default_rng(0)
    kinds = ["engine", "pink", "drill", "fan", "hammer", "wind"]
    noises = [
        Source(as_sound(kind), rng.uniform(30, 330), rng.uniform(-20, 0), start, start + rng.uniform(5, 15), speed)
        for start, kind, speed in zip(range(0, 120, 10), kinds * 2, [0, 0, 20] * 4, strict=True)
    ]
    sound = Scene(ring, "speech@0", noises, duration=120).render().mixture
    controller = dpanc.Controller(ring, 0, interval=0.128)
    loop, held, falls = ClosedLoop(controller), [], []
    for lap in range(30):
        controller.keep = 60 * (lap % 6)
        turned = sound[[*np.roll(range(6), lap), 6]] * rng.uniform(0.1, 3)
        failing = lap // 5  # the same in the last laps, which then fill no new cache
        turned[failing, 100_000 : rng.integers(100_001, 120_000)] = rng.choice([0, np.nan])
        if lap == 28:
            tracemalloc.start()
        played = loop.run(turned)
        assert np.isfinite(played.drive).all()
        falls.append(10 * np.log10(np.sum(turned[-1] ** 2) / np.sum(played.ear**2)))
        del played, turned
        gc.collect()
        held.append((len(gc.get_objects()), tracemalloc.get_traced_memory()[0]))
    tracemalloc.stop()
    assert held[-1][0] - held[2][0] < 500
    assert held[-1][1] - held[-2][1] < 50_000
    assert min(falls) > max(max(falls) - 1, 5)
