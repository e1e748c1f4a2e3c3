import json

import numpy as np
import pytest
import soundfile

from dpanc.simulation import Scene

SCENE = ("simulate", "--device", "ring6", "--desired", "speech@0", "--noise", "engine@-90", "--duration", "0.5")


def read(path):
    return soundfile.read(path, dtype="float32", always_2d=True)[0].T


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_files_hold_the_scene(cli, ring, tmp_path):
    done = cli(*SCENE, "--snr", "-3", "--seed", "5", "-o", tmp_path, "--json")
    wanted = Scene(ring, "speech@0", "engine@270", snr=-3, duration=0.5).render(5)
    for part in ("references", "error", "mixture", "desired", "noise"):
        assert np.array_equal(read(tmp_path / f"{part}.wav"), np.atleast_2d(getattr(wanted, part)))
    summary = json.loads(done.out)
    assert summary == json.loads((tmp_path / "scene.json").read_text())
    assert (summary["noise"][0]["azimuth"], summary["snr"], summary["error_channel"]) == (270, -3, 6)


def test_options_replace_a_files_values(cli, tmp_path):
    (tmp_path / "s.toml").write_text(
        'device = "ring6"\nduration = 9\nnoise = {sound = "fan", azimuth = 0, start = 0.1}'
    )
    options = ("--device", "ring6@16000", "--duration", "0.5", "--rt60", "0.15", "--sensor-snr", "inf")
    summary = json.loads(cli("simulate", tmp_path / "s.toml", *options, "-o", tmp_path, "--json").out)
    assert read(tmp_path / "mixture.wav").shape == (7, 8000)
    assert (summary["room"]["rt60"], summary["sensor_snr"]) == (0.15, None)


def test_a_new_run_leaves_nothing_of_the_last(cli, tmp_path):
    assert cli(*SCENE, "--realizations", "2", "-o", tmp_path).code == 0
    assert not np.allclose(read(tmp_path / "a/noise.wav"), read(tmp_path / "b/noise.wav"))
    assert cli(*SCENE, "-o", tmp_path).code == 0
    assert not [name for name in contents(tmp_path) if "/" in name]


def test_a_users_own_files_are_never_replaced(cli, tmp_path):
    (tmp_path / "noise.wav").write_text("mine")
    done = cli(*SCENE, "-o", tmp_path)
    assert (done.code, contents(tmp_path)) == (1, {"noise.wav": b"mine"})
    assert "not from a simulation" in done.err


def test_an_input_is_never_replaced(cli, tmp_path):
    cli(*SCENE, "-o", tmp_path)
    before = contents(tmp_path)
    done = cli(*SCENE, "--noise", f"{tmp_path}/error.wav@10", "-o", tmp_path)
    assert (done.code, contents(tmp_path)) == (1, before)
    assert "would overwrite" in done.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("simulate", "--noise", "fan@0"), "name a device"),
        (("simulate", "--device", "ring6"), "--noise"),
        ((*SCENE, "s.toml"), "not both"),
        ((*SCENE, "--noise", "tone:3500@0"), "no sound between"),
        ((*SCENE, "--realizations", "0"), "1 to 16 realizations"),
        ((*SCENE, "--rt60", "0"), "rt60"),
    ],
)
def test_a_mistake_gets_one_line_and_no_output(cli, tmp_path, arguments, message):
    done = cli(*arguments, "-o", tmp_path / "out")
    assert (done.code, done.err.count("\n"), list(tmp_path.iterdir())) == (1, 1, [])
    assert message in done.err
