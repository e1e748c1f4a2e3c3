import csv
import json
import random

import numpy as np
import pytest

import dpanc
from dpanc.cli.run import _parse_changes
from dpanc.formats.audio import write_audio
from dpanc.simulation import Scene
from dpanc.streaming.loop import ClosedLoop
from dpanc.streaming.timeline import Timeline

from ..audio_files import read_audio

SCENE = """
device = "ring6"
duration = 2
desired = {sound = "speech", azimuth = 0}
noise = {sound = "pink", azimuth = 100, speed = 10}
"""


@pytest.fixture
def scene_file(tmp_path):
    (path := tmp_path / "a <b> $x$.toml").write_text(SCENE)
    return path


@pytest.fixture(scope="module")
def sound(ring):
    return Scene(ring, "speech@0", "pink@100", duration=1).render()


@pytest.fixture
def recording(tmp_path, sound):
    write_audio(tmp_path / "take.wav", sound.mixture, 8000)
    return tmp_path / "take.wav"


def test_a_scene_gives_figures_audio_and_a_report(cli, scene_file, tmp_path):
    done = cli("run", scene_file, "-o", tmp_path / "out", "--json")
    result, sound = json.loads(done.out), Scene.load(scene_file).render()
    ear, off = (read_audio(tmp_path / "out" / name)[0][0] for name in ("ear_on.wav", "ear_off.wav"))
    np.testing.assert_array_equal(off, sound.error)
    noise, desired = (np.sum(part[-1, 2048:] ** 2) for part in (sound.noise, sound.desired))
    unwanted = noise * 10 ** (-result["nr"] / 10) + desired * 10 ** (result["distortion"] / 10)
    assert unwanted == pytest.approx(np.sum((ear - sound.desired[-1])[2048:] ** 2), rel=0.1)
    assert result["nr"] > 23 and result["expected_nr"] == pytest.approx(result["median_nr"], abs=4)
    with (tmp_path / "out" / "timeline.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    for row in rows[2:]:
        assert float(row["noise_directions"].split()[0]) == pytest.approx(100 + 10 * float(row["seconds"]), abs=4)
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert page.count("<img") == 3 and page.count("<audio") == 2 and "<b>" not in page


def test_a_recording_gives_the_controllers_drive(cli, ring, recording, sound, tmp_path):
    done = cli("run", recording, "-d", "ring6", "-k", 0, "--channels", "0-5", "--keep-from", "0.5:200", "-o", tmp_path)
    controller = dpanc.Controller(ring, 0)
    first = controller.process(sound.references[:, :4000])
    controller.keep = 200
    expected = np.append(first, controller.process(sound.references[:, 4000:]))
    np.testing.assert_allclose(read_audio(tmp_path / "drive.wav")[0][0], expected, atol=1e-7)
    assert "Expected noise reduction" in done.out and "ear" not in done.out.replace(str(tmp_path), "")
    assert not (tmp_path / "ear_on.wav").exists()


def test_a_recording_with_the_error_microphone_gives_the_fall_at_the_ear(cli, recording, sound):
    result = json.loads(cli("run", recording, "-d", "ring6", "-k", 0, "--error-channel", 6, "--json").out)
    ideal = 10 * np.log10(np.sum(sound.error[2048:] ** 2) / np.sum(sound.desired[-1, 2048:] ** 2))
    assert result["fall"] == pytest.approx(ideal, abs=1)
    assert result["nr"] is None


@pytest.mark.parametrize(
    ("change", "note"),
    [
        (("azimuth = 100, speed = 10", "azimuth = 0"), "kept direction"),
        (("duration = 2", "duration = 2\nhardware = {secondary_inverted = true}"), "muted"),
        (("duration = 2", "duration = 2\nhardware = {outages = [{start = 1, channels = [4]}]}"), "channel 4 is dead"),
        (("duration = 2", "duration = 2\nlevel = 0"), "reached its limit"),
    ],
)
def test_trouble_is_reported(cli, scene_file, change, note):
    scene_file.write_text(SCENE.replace(*change))
    assert note in cli("run", scene_file).out


@pytest.mark.parametrize("seconds", [0.001, 0.05])
def test_a_run_too_short_for_a_bank_says_so(cli, scene_file, tmp_path, seconds):
    done = cli("run", scene_file, "--duration", seconds, "-o", tmp_path)
    assert done.code == 0 and "no bank" in done.out


def test_mistakes_get_one_line_and_lose_nothing(cli, recording, scene_file, tmp_path):
    take = ["-d", "ring6", "-k", 0, "--error-channel", 6]
    (kept := tmp_path / "drive.wav").write_bytes(recording.read_bytes())
    for arguments, message in (
        ([recording], "--device"),
        ([recording, "-d", "ring6", "--channels", "0-5"], "--keep"),
        ([recording, "-d", "ring6", "-k", 0], "7 channel"),
        ([recording, *take, "--keep-from", "90:0.5"], "outside the run"),
        ([recording, *take, "--method", "ssanc"], "cannot follow"),
        ([recording, *take, "--method", "fxlms", "--no-observe"], "error microphone"),
        ([scene_file, "--start", 1], "for a recording"),
        ([kept, *take], "would overwrite"),
    ):
        done = cli("run", *arguments, "-o", tmp_path)
        assert done.code == 1 and message in done.err and done.err.count("\n") == 1
    assert kept.read_bytes() == recording.read_bytes() and not (tmp_path / "report.html").exists()


def test_changes_of_direction_parse_or_are_refused():
    assert _parse_changes(["2.5s: 90°", "1:350..10", "2.5:-20"], 4) == {
        2.5: (dpanc.Sector(90), dpanc.Sector(340)),
        1: (dpanc.Sector(350, 20),),
    }
    rng, parsed = random.Random(0), 0
    for _ in range(2000):
        text = "".join(
            rng.choices(["1", "2", ":", ":", ".", "..", "-", "nan", "inf", "e9", ",", " ", "°"], k=rng.randint(0, 5))
        )
        try:
            parsed += all(0 <= at < 4 for at in _parse_changes([text], 4))
        except dpanc.DpancError:
            continue
    assert parsed


def test_a_long_run_keeps_a_bounded_timeline(ring):
    timeline = Timeline(ClosedLoop(dpanc.Controller(ring, 0)), seconds=3600)
    list(timeline.play([np.zeros((1, 7, 40000))]))
    assert 3600 / 2000 <= timeline.windows[0].seconds < 2
