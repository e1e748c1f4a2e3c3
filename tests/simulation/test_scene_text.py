"""Source specifications and scene files."""

import re

import numpy as np
import pytest
import soundfile

from dpanc.errors import DpancError
from dpanc.simulation import Hardware, Outage, Room, Scene, as_source
from dpanc.simulation.scene_file import files_of_scene

FULL = """\
version = 1
device = "ring6"
duration = 0.25
snr = -5
sensor_snr = 40
level = -20
seed = 3

[desired]
sound = "sounds/me@home, 1.wav"
azimuth = 0
channel = 1

[[noise]]
sound = "engine"
azimuth = -90
level = -3
start = 0.05
stop = 0.2
speed = 20
distance = 1

[room]
size = [4, 3, 2.5]
rt60 = 0.12
position = [2, 1.6, 1]

[hardware]
gains = [1, 0, 0, 0, 0, -1]
delays = [0, 2e-5, 0, 0, 0, 0]
secondary_delay = 3e-5
outages = [{ start = 0.1, channels = [2] }]
"""


@pytest.fixture
def talk(tmp_path):
    (tmp_path / "sounds").mkdir()
    soundfile.write(tmp_path / "sounds/me@home, 1.wav", np.random.default_rng(0).uniform(-1, 1, (4000, 2)), 8000)
    return tmp_path / "sounds/me@home, 1.wav"


@pytest.mark.parametrize(
    "text",
    ["fan@-78,level=-6,start=1", "Fan @ −78°, Level = -6 dB, start=1s,", "fan@282,start=1.0,level=-6"],
)
def test_ways_to_write_a_source(text):
    source = as_source(text)
    assert (source.azimuth % 360, source.level, source.start) == (282, -6, 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("engine", "has no direction"),
        ("engin@0", "did you mean 'engine'"),
        ("nowhere.wav@0", "check the path"),
        ("fan@0,engine@90", "one by one"),
        ("@0", "neither a file"),
        ("engine@left", "must be a number"),
        ("engine@nan", "needs an azimuth"),
        ("engine@7,5", "decimals with a point"),
        ("engine@0,levl=3", "did you mean 'level'"),
        ("engine@0,level=1,level=2", "twice"),
        ("engine@0,start=2,stop=1", "stop after it starts"),
        ("engine@0,start=20ms", "must be a number"),
        ("engine@0,channel=1", "only a file has channels"),
    ],
)
def test_a_wrong_source_is_explained(text, message):
    with pytest.raises(DpancError, match=message):
        as_source(text)


def test_a_file_is_the_scene_that_python_builds(ring, tmp_path, talk):
    (tmp_path / "scene.toml").write_text(FULL)
    built = Scene(
        ring,
        f"{talk}@0,channel=1",
        "engine@270,level=-3,start=0.05,stop=0.2,speed=20,distance=1",
        duration=0.25,
        snr=-5,
        sensor_snr=40,
        level=-20,
        room=Room((4, 3, 2.5), 0.12, (2, 1.6, 1)),
        hardware=Hardware(
            [1, 0, 0, 0, 0, -1], [0, 2e-5, 0, 0, 0, 0], [Outage(0.1, channels=[2])], secondary_delay=3e-5
        ),
    )
    loaded = Scene.load(tmp_path / "scene.toml")
    assert np.array_equal(loaded.render().mixture, built.render(3).mixture)
    assert loaded.true_device == built.true_device != ring
    assert files_of_scene(tmp_path / "scene.toml") == (tmp_path / "scene.toml", talk)


def test_devices_are_found_beside_the_file(ring, tmp_path):
    ring.with_filter_length(64).save(tmp_path / "worn.toml")
    text = 'sensor_snr = false\nnoise = {sound = "fan", azimuth = 0}\nhardware.true_device = "worn.toml"'
    (tmp_path / "scene.toml").write_text(text)
    scene = Scene.load(tmp_path / "scene.toml", ring)
    assert (scene.device, scene.true_device.filter_length, scene.sensor_snr) == (ring, 64, None)
    assert tmp_path / "worn.toml" in files_of_scene(tmp_path / "scene.toml")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("azimuth = 0", "azimut = 0", "did you mean 'azimuth'"),
        ("version = 1", "version = 2", "upgrade"),
        ('device = "ring6"', "", "names no device"),
        ("snr = -5", "snr = nan", "snr"),
        ("snr = -5", "snr = -5,5", "decimal point"),
        ("channel = 1", "channel = 2", "numbered 0 to 1"),
        ("2e-5", "20", "in seconds"),
    ],
)
def test_a_wrong_file_is_named_and_explained(tmp_path, talk, old, new, message):
    (tmp_path / "scene.toml").write_text(FULL.replace(old, new))
    with pytest.raises(DpancError, match=f"scene.toml.*{message}"):
        Scene.load(tmp_path / "scene.toml")


NUMBERS = [
    "0",
    "-1",
    "0.001",
    "1e-9",
    "1e-320",
    "0.1",
    "0.2499",
    "1",
    "7",
    "119",
    "-720",
    "1e308",
    "9" * 400,
    "inf",
    "nan",
]


def renders_or_refuses(make):
    try:
        scene = make()
        if scene.duration <= 1:
            assert np.isfinite(scene.render().mixture).all()
    except DpancError as failure:
        assert "\n" not in str(failure)
        return False
    return True


@pytest.mark.filterwarnings("error")
def test_fuzzed_specifications(ring, talk):
    rng, outcomes = np.random.default_rng(0), []
    sounds = ["fan", "alarm", "speech", str(talk), str(talk.parent), "tone:1e3", "tone:", "~nobody", "\0", "x" * 9999]
    keys, junk = ["level", "start", "stop", "speed", "distance", "channel", ""], ["@", ",", "=", "°", "\n", "\ud800"]
    for _ in range(600):
        parts = [sounds[rng.integers(len(sounds))], "@", rng.choice(NUMBERS)]
        parts += [f",{rng.choice(keys)}={rng.choice(NUMBERS)}" for _ in range(rng.integers(3))]
        parts.insert(rng.integers(len(parts)), junk[rng.integers(len(junk))] * (rng.random() < 0.2))
        outcomes.append(renders_or_refuses(lambda parts=parts: Scene(ring, "".join(parts), duration=0.25)))
    assert 40 < sum(outcomes) < 560


@pytest.mark.filterwarnings("error")
def test_fuzzed_files(tmp_path, talk):
    rng, outcomes = np.random.default_rng(0), []
    values = [
        *NUMBERS,
        *NUMBERS,
        '""',
        '"\\u0000"',
        '"fan"',
        "true",
        "[]",
        "[[1]]",
        "{}",
        "1979-05-27",
        "",
        '"' + "x" * 999 + '"',
    ]
    for _ in range(500):
        tokens = re.split(
            r'("[^"]*"|(?<![a-z\d])-?\d[\d.e-]*)', FULL if rng.random() < 0.2 else re.sub(r"\[room][^h]*", "[", FULL)
        )
        for _ in range(rng.integers(1, 3)):
            tokens[1 + 2 * rng.integers(len(tokens) // 2)] = rng.choice(values)
        lines = [line for line in "".join(tokens).splitlines() if rng.random() > 0.02]
        (tmp_path / "scene.toml").write_text("\n".join(lines))
        outcomes.append(renders_or_refuses(lambda: Scene.load(tmp_path / "scene.toml")))
    assert 40 < sum(outcomes) < 460
