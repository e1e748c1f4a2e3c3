import random
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy import signal
from scipy.io import savemat

from dpanc import Device, DpancError
from dpanc.device.file import files_of
from dpanc.device.sources import rows_of_ring
from dpanc.dsp.spectra import decibels, frequency_response
from dpanc.hardware.check import held_out_error, leads

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
HERTZ = np.linspace(20, 2500, 64)
AZIMUTHS = np.arange(-135, 181, 45.0)
TAPS = np.random.default_rng(0).uniform(-1, 1, (8, 3, 20)).astype(np.float32)
EXPECTED = Device.from_responses(AZIMUTHS, references=TAPS[:, :2], error=TAPS[:, 2], sample_rate=8000).field
GEOMETRY = "sample_rate = 8000\n[geometry]\npositions = [[0.2, 0], [0, 0.2]]\n"
PICKED = "\n[references]\nchannels = [0, 1]\n[error]\nchannel = 2\n"
NUMPY = """sample_rate = 8000
[responses]
file = "a.npz"
variable = "ir"
axes = ["direction", "channel", "tap"]
sample_rate = 8000
azimuths = "az"
"""


@pytest.fixture
def load(tmp_path):
    np.savez(tmp_path / "a.npz", ir=TAPS, az=AZIMUTHS, rad=np.deg2rad(AZIMUTHS))

    def load(text, rate=""):
        (tmp_path / "my.toml").write_text(text, encoding="utf-8")
        return Device.load(f"{tmp_path / 'my.toml'}{rate}")

    return load


def delay(seconds):
    return np.exp(-2j * np.pi * np.multiply.outer(seconds, HERTZ))


def assert_expected(device):
    assert np.array_equal(device.field.azimuths, EXPECTED.azimuths)
    assert np.array_equal(device.field.impulse_responses, EXPECTED.impulse_responses)


def test_a_geometry_in_millimetres_from_another_origin(load, tmp_path, ring):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/mics.csv").write_text("name;x (mm);y (mm)\nfront;210,5;0\nleft;10,5;200\n")
    device = load(
        "sample_rate = 8000\n[geometry]\npositions = 'data\\mics.csv'\nerror_position = [10.5, 0]\n"
        "[secondary]\ndistance = 0.06"
    )
    assert device.field.positions.tolist() == [[0.2, 0, 0], [0, 0.2, 0]]
    assert (device.name, device.channel_names) == ("my", ("front", "left"))
    assert np.allclose(device.secondary_path, ring.secondary_path[:4])
    assert files_of(tmp_path / "my.toml") == (tmp_path / "my.toml", tmp_path / "data/mics.csv")


def test_numpy_in_degrees_or_radians(load):
    assert_expected(load(NUMPY + PICKED))
    assert np.allclose(load(NUMPY.replace('"az"', '"rad"\nradians = true') + PICKED).field.azimuths, EXPECTED.azimuths)


def test_one_wav_for_each_direction(load, tmp_path):
    for azimuth, taps in zip(AZIMUTHS, TAPS, strict=True):
        soundfile.write(tmp_path / f"ir[1]_{azimuth:g}.wav", taps.T, 8000, "FLOAT")
    assert_expected(load('sample_rate = 8000\n[responses]\nfile = "ir[1]_{azimuth}.wav"' + PICKED))


def test_one_mat_for_each_microphone_clockwise_out_of_a_sphere(load, tmp_path):
    directions = np.hstack([[-AZIMUTHS, 0 * AZIMUTHS], [AZIMUTHS, 0 * AZIMUTHS + 30]])
    for channel in range(3):
        taps = np.vstack([TAPS[:, channel], TAPS[:, 0] + 1]).T
        savemat(tmp_path / f"{channel}.mat", {"s": {"h": taps, "where": directions, "fs": 8000}})
    shared = (
        'variable = "s.h"\naxes = ["tap", "direction"]\nsample_rate = "s.fs"\nazimuths = "s.where"\nclockwise = true'
    )
    tables = '[[references]]\nfile = "0.mat"\n[[references]]\nfile = "1.mat"\n[error]\nfile = "2.mat"'
    assert_expected(load(f"sample_rate = 8000\n[responses]\n{shared}\n{tables}"))


@pytest.mark.parametrize(
    "field", [GEOMETRY, NUMPY.replace("8000\naz", "16000\naz") + PICKED], ids=["geometry", "measured"]
)
@pytest.mark.parametrize("rate", ["", "@16k"])
def test_latency_and_links_delay_the_paths_that_they_lie_in(load, field, rate):
    paths = "[secondary]\ntaps = [0, 0, 1]\nsample_rate = 8000\n"
    paths += "[feedback]\ntaps = [[0, 0, 1], [0, 0, 2]]\nsample_rate = 8000"
    plain, late = load(field + paths), load(f"latency = 40e-6\nchannel_delays = [0, 1.03e-3]\n{field}{paths}", rate)
    assert late.filter_length == (512 if rate else 256)
    assert np.allclose(late.secondary_response(HERTZ), delay(290e-6), atol=0.01)
    feedback = frequency_response(late.feedback_paths, HERTZ, late.sample_rate)
    assert np.allclose(feedback, [[1], [2]] * delay([290e-6, 1320e-6]), atol=0.01)
    change = late.responses(AZIMUTHS, HERTZ) / plain.responses(AZIMUTHS, HERTZ)
    assert np.allclose(change / change[:, -1:], delay([0, 1.03e-3, 0]), atol=0.01)


def test_several_secondary_paths_from_columns_and_rows(load, tmp_path):
    (tmp_path / "g.csv").write_text("n;normal;loose\n0;0,5;0,25\n1;-1;-0,5\n")
    (tmp_path / "h.txt").write_text("1, 2, 3\n")
    device = load(
        GEOMETRY + '[[secondary]]\nfile = "g.csv"\nsample_rate = 8000\nchannels = ["normal", 2]\n'
        '[[secondary]]\nfile = "h.txt"\nsample_rate = 8000\nscale = -0.5'
    )
    assert device.secondary_paths.tolist() == [[0.5, -1, 0], [0.25, -0.5, 0], [-0.5, -1, -1.5]]


def test_a_preset_at_another_rate_is_the_same_hardware(ring):
    fast = Device.load("ring6@48000")
    assert (fast.sample_rate, fast.filter_length, files_of("ring6@48000")) == (48_000, 1536, ())
    assert np.array_equal(fast.field.positions, ring.field.positions)
    assert np.allclose(fast.secondary_response(HERTZ), delay(0.06 / 343), atol=1e-3)


def test_a_secondary_path_from_a_lower_rate_is_not_taken_for_silent_above_its_top(load):
    device = load(GEOMETRY + "[secondary]\ntaps = [0, 1]\nsample_rate = 8000", "@44100")
    assert np.allclose(abs(device.secondary_response(np.linspace(20, 17_000, 99))), 1, atol=0.5)


def test_the_rings_feedback_falls_with_distance_and_arrives_later(ring):
    device = Device.load("ring6-feedback@48000")
    metres = np.hypot(*(ring.field.positions[:, :2] + [0.06 * 3**0.5 / 2, 0.03]).T)
    wanted = 0.06 / metres[:, None] * delay(metres / 343)
    assert np.allclose(frequency_response(device.feedback_paths, HERTZ, 48_000), wanted, atol=1e-3)


def test_saved_devices_come_back_equal(tmp_path, ring):
    paths = {"secondary_path": TAPS[0], "feedback_paths": TAPS[1, :2], "name": 'a "b"\n', "band": (50, 3900)}
    for index, device in enumerate(
        [
            ring,
            replace(ring, secondary_paths=np.zeros((0, 1))),
            Device.from_geometry([[3, 0, 1], [0, 4, 0]], unit="m", sample_rate=8000, speed_of_sound=340, **paths),
            Device.from_responses(
                AZIMUTHS + 1 / 3, references=TAPS[:, :2], error=TAPS[:, 2], sample_rate=8000, **paths
            ),
            Device.from_responses([0, 2, 4], references=TAPS[:3, :1], error=TAPS[:3, 2], sample_rate=44_100),
        ]
    ):
        device.save(tmp_path / f"{index}.toml")
        assert Device.load(tmp_path / f"{index}.toml") == device


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GEOMETRY.replace("0.2", "200"), "looks like millimetres"),
        (GEOMETRY.replace("positions", "position"), "did you mean 'positions'"),
        ("latency = 125\n" + GEOMETRY, "write seconds"),
        ("channel_delays = [0]\n" + GEOMETRY, "one for each of 2"),
        ("sample_rate = 8000", "no microphones"),
        (GEOMETRY + "[secondary]\ntaps = [1]", "need a sample_rate"),
        (GEOMETRY + "[secondary]\ntaps = [1]\nsample_rate = 48", "in hertz"),
        (GEOMETRY + "[secondary]\ntaps = [1]\nsample_rate = 4000", "good up to 1600 Hz"),
        (GEOMETRY + "[secondary]\ntaps = [0, 1]\nsample_rate = 8000\ndelay = -1e-3", "peak before the drive"),
        (GEOMETRY + "[secondary]\nfile = 'none.wav'", "cannot read"),
        (GEOMETRY + "[feedback]\ntaps = [1]\nsample_rate = 8000", "one path for each of the 2"),
        (NUMPY + PICKED.replace("[0, 1]", "[1, 2]"), "the very responses of the error microphone"),
        (NUMPY + PICKED.replace("= 2", "= 3"), "numbered from 0, so no channel 3"),
        (NUMPY + PICKED.replace("channel = 2", ""), "say which with `channels`"),
        (NUMPY + PICKED.replace("2", '"?"'), "still open"),
        (NUMPY.replace('"ir"', '"IR"') + PICKED, "did you mean 'ir'"),
        (NUMPY.replace('"direction", ', "") + PICKED, "state its 3 axes"),
        (NUMPY.replace('"az"', '"rad"') + PICKED, "look like radians"),
        (NUMPY.replace('"az"', "[0, 90]") + PICKED, "2 azimuths for 8 sets"),
        (NUMPY.replace("8000", "16000", 1) + PICKED, "tell nothing above 4000 Hz"),
        (NUMPY + "rows = [0]" + PICKED, "one direction only"),
        (NUMPY + PICKED + "rows = [0, 1]", "different azimuths"),
    ],
)
def test_a_mistake_is_named(load, text, message):
    with pytest.raises(DpancError, match=message):
        load(text)


def test_the_ring_is_picked_once_at_one_distance():
    turn = np.c_[np.arange(0, 361, 30), np.zeros(13), np.ones(13)]
    both = np.vstack([turn, turn * (1, 1, 2)])
    assert rows_of_ring(both, 0, None, Path()).tolist() == list(range(13, 25))
    assert rows_of_ring(both, 0, 1.1, Path()).tolist() == list(range(12))
    with pytest.raises(DpancError, match="more than once"):
        rows_of_ring(np.vstack([turn, turn]), 0, None, Path())


def test_any_values_give_a_device_or_our_error(load):
    keys = "file variable axes sample_rate names rows channels delay scale duration azimuths elevation distance taps"
    values = ["0", "1", "-1", "1e-300", "1e300", "1e6", "0.04", "[]", "[0]", "[[]]", "[[1], []]", "[1e308, 1]", "true"]
    values += ['""', '"az"', '"ir"', '"a.npz"', '"my.toml"', '"."', '["tap"]', '"{azimuth}"', '"\\u0000"', "[1, 0]"]
    paths = "[secondary]\ntaps = [1, 0.5]\nsample_rate = 8000\nminimum_phase = true\n"
    rng, loaded = random.Random(0), 0
    for _ in range(400):
        lines = ("latency = 0\nband = [20, 2500]\n" + rng.choice([GEOMETRY, NUMPY + PICKED]) + paths).splitlines()
        place = rng.randrange(len(lines))
        replaces = " = " in lines[place] and rng.random() < 0.5
        key = lines[place].split(" = ")[0] if replaces else rng.choice(keys.split())
        lines[place + 1 - replaces : place + 1] = [f"{key} = {rng.choice(values)}"]
        try:
            assert np.isfinite(load("\n".join(lines)).secondary_paths).all()
            loaded += 1
        except DpancError:
            pass
    assert loaded > 10


@pytest.fixture(scope="module")
def examples(data, tmp_path_factory):
    folder = Path(shutil.copytree(EXAMPLES, tmp_path_factory.mktemp("own") / "examples"))
    for path in (data / "paths").glob("*/*"):
        (folder / path.name).symlink_to(path)
    return folder


def test_the_hearpiece_agrees_with_a_polyphase_resampler(examples):
    import h5py

    device = Device.load(examples / "hearpiece.toml")
    with h5py.File(examples / "HRIR_KEMAR_DV0001_3.sofa") as file:
        padded = np.pad(file["Data.IR"][:48][:, [4, 5, 8, 9, 1]], ((0, 0), (0, 0), (441, 441)))
    wanted = frequency_response(signal.resample_poly(padded, 80, 441, axis=-1) * 441 / 80, HERTZ, 8000)
    got = device.responses(np.arange(48) * 7.5, HERTZ) * delay((80 - 16) / 8000)
    assert decibels(np.sum(abs(got - wanted) ** 2), np.sum(abs(wanted) ** 2)) < -55
    assert held_out_error(device) < -27


def test_the_other_examples(examples):
    assert Device.load(examples / "hearpiece-one-ear.toml").channel_names == ("Entrance-R", "Concha-R")
    assert Device.load(examples / "hearpiece-three-fits.toml").secondary_paths.shape[0] == 3
    aid = Device.load(examples / "olhead.toml")
    left, right = np.sum(abs(aid.responses([90, 270], HERTZ)[:, -1]) ** 2, axis=1)
    assert (len(aid.field.azimuths), right > 2 * left) == (48, True)
    assert 0 < leads(aid, np.array([0.0, 180])).max(axis=1).min() < 100e-6


@pytest.mark.parametrize(
    "name", ["MIT_KEMAR_normal_pinna", "3DTI_HRTF_IRC1008_128s_48000Hz", "HRTF_FourPointHorPlane_r100cm"]
)
def test_published_heads_hear_the_left_first_on_the_left(load, data, name):
    path = (data / f"paths/sofa/{name}.sofa").as_posix()
    device = load(
        f"sample_rate = 8000\n[responses]\nfile = '{path}'\n[references]\nchannel = 'left'\n[error]\nchannel = 1"
    )
    assert np.allclose(leads(device, np.array([0.0, 90, 270]))[:, 0], [0, 700e-6, -700e-6], atol=130e-6)


def test_a_published_column_serves_as_a_path(load, data):
    path = data / "paths/earphone_secondary_path_8k.txt"
    device = load(GEOMETRY + f"[secondary]\nfile = '{path.as_posix()}'\nsample_rate = 8000")
    assert np.array_equal(device.secondary_path, np.loadtxt(path))


def test_published_audio_serves_as_a_path(load, data):
    for path in (data / "wav").iterdir():
        wanted, rate = soundfile.read(path, always_2d=True)
        device = load(GEOMETRY.replace("8000", str(rate)) + f"[secondary]\nfile = '{path.as_posix()}'\nchannel = 0")
        assert np.array_equal(device.secondary_path, wanted[:, 0])
