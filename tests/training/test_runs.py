import csv
import json
import os
import signal
import subprocess
import sys
import textwrap

import numpy as np
import pytest
import soundfile

import dpanc
from dpanc.errors import DpancError, FileError, InputError
from dpanc.methods.network import SHIPPED, load_model
from dpanc.training import load_recipe, train
from dpanc.training.export import read_weights
from dpanc.training.sounds import open_corpus, split_sounds

OUTSIDE = """
import os, pathlib, torch
from dpanc.training.loss import Loss

class Small(torch.nn.Module):
    def __init__(self, channels, filter_length, width=8):
        super().__init__()
        self.first = torch.nn.Linear(2 * channels + 2, width)
        self.last = torch.nn.Linear(width, 2 * channels * (filter_length // 2 + 1))

    def forward(self, spectrogram, direction):
        return self.last(self.first(torch.cat([spectrogram.abs().mean((2, 3)), direction], dim=1)).tanh())

class FixedLength(Small):
    def forward(self, spectrogram, direction):
        return super().forward(spectrogram.reshape(len(spectrogram), 12, 129, 63), direction)

class Spoilt(Loss):
    steps = 0

    def forward(self, taps, batch):
        self.steps += taps.requires_grad
        return super().forward(taps, batch) * (float("nan") if self.steps > 3 else 1)

class Logged(Loss):
    def forward(self, taps, batch):
        if taps.requires_grad:
            with pathlib.Path(__file__).with_name("rank" + os.environ["RANK"]).open("a") as log:
                print(batch.direction.sum().item(), file=log)
        return super().forward(taps, batch)
"""
SMALL = {"factory": "outside:Small"}


class Stop(Exception):
    pass


def stop_after(step):
    def watch(epoch):
        if epoch.step >= step:
            raise Stop

    return watch


def log_of(model):
    with model.path.with_suffix(".csv").open(encoding="utf-8-sig") as file:
        return [{key: float(value) for key, value in row.items() if key != "seconds"} for row in csv.DictReader(file)]


def assert_same(one, other):
    assert log_of(one) == log_of(other)
    np.testing.assert_equal(read_weights(one.path), read_weights(other.path))


@pytest.fixture
def outside(tmp_path, monkeypatch):
    """A user's module of networks and losses."""
    (tmp_path / "outside.py").write_text(OUTSIDE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    yield
    sys.modules.pop("outside", None)


@pytest.fixture(scope="module")
def left_alone(ring, tiny, tmp_path_factory):
    return train(ring, tmp_path_factory.mktemp("alone"), recipe=tiny())[0]


def test_a_run_leaves_a_model_a_log_and_a_curve(left_alone):
    assert sorted(path.suffix for path in left_alone.path.parent.iterdir()) == [".csv", ".onnx", ".png"]
    record, log = left_alone.record, log_of(left_alone)
    assert (left_alone.weight, left_alone.recipe, record["device"]["name"]) == (0.1, "default", "ring6")
    assert (record["parameters"], record["multiply_accumulates"]) == (956_540, 9_462_848)
    assert record["best_epoch"]["validation_loss"] == min(row["validation_loss"] for row in log)
    assert log[-1]["step"] == 6
    assert sys.prefix.encode() not in left_alone.path.read_bytes()


def test_a_resumed_run_equals_one_left_alone(ring, tiny, left_alone, tmp_path):
    with pytest.raises(Stop):
        train(ring, tmp_path, recipe=tiny(), on_epoch=stop_after(2))
    checkpoint = tmp_path / "weight-0.1.checkpoint"
    whole, resumed = checkpoint.read_bytes(), []

    with pytest.raises(FileError, match=r"other settings \(recipe\)"):
        train(ring, tmp_path, recipe=tiny(seed=1))
    checkpoint.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(FileError, match=r"checkpoint is damaged.*delete it"):
        train(ring, tmp_path, recipe=tiny())

    checkpoint.write_bytes(whole)
    assert_same(train(ring, tmp_path, recipe=tiny(), on_epoch=resumed.append)[0], left_alone)
    assert [epoch.step for epoch in resumed] == [4, 5, 6]


def test_a_finished_model_is_never_replaced(ring, tiny, left_alone):
    folder, before = left_alone.path.parent, left_alone.path.read_bytes()
    assert train(ring, folder, recipe=tiny(), on_epoch=stop_after(0))[0].path == left_alone.path
    with pytest.raises(FileError, match=r"other settings \(duration\)"):
        train(ring, folder, weights=[1, 0.1], recipe=tiny(steps=7), on_epoch=stop_after(0))
    assert left_alone.path.read_bytes() == before


def test_a_nan_loss_stops_the_run_and_leaves_the_last_good_checkpoint(cli, outside, tiny_file, tmp_path):
    recipe = tiny_file('[loss]\nfactory = "outside:Spoilt"\n[network]\nfactory = "outside:Small"')
    done = cli("train", "--recipe", recipe, "-o", tmp_path / "run")
    assert done.code == 1
    assert "not finite at step 4" in done.err and "weight-0.1.checkpoint holds step 2" in done.err
    assert not list((tmp_path / "run").glob("*.onnx"))
    with np.load(tmp_path / "run/weight-0.1.checkpoint") as arrays:
        assert all(np.isfinite(arrays[name]).all() for name in arrays if name != "header")


@pytest.mark.slow
def test_an_outside_network_is_trained_and_evaluated(cli, outside, tiny_file, tmp_path):
    recipe = tiny_file('[network]\nfactory = "outside:Small"\noptions = { width = 5 }')
    done = cli("train", "--recipe", recipe, "--weight", 0, "--weight", 0.3, "--weight", 9, "-o", tmp_path, "--json")
    result = json.loads(done.out)
    assert [row["weight"] for row in result["models"]] == [0, 0.3, 9]
    assert result["representative"] in [row["model"] for row in result["models"]]
    model = load_model(result["models"][1]["model"])
    assert model.record["parameters"] == (14 + 1) * 5 + (5 + 1) * 1548
    done = cli(
        "evaluate",
        "--method",
        "network",
        "--model",
        model.path,
        "--cases",
        11,
        "--jobs",
        1,
        "-o",
        tmp_path / "scores",
        "--json",
    )
    assert done.code == 0, done.err
    assert "network" in done.out.lower()


@pytest.mark.parametrize(
    ("network", "message"),
    [
        ({"factory": "nowhere:Net"}, "cannot import 'nowhere:Net'.*PYTHONPATH"),
        ({"factory": "builtins:max"}, "must give a torch.nn.Module, not int"),
        ({"factory": "torch.nn:Linear"}, "torch.nn:Linear failed"),
        (SMALL | {"options": {"depth": 2}}, "outside:Small failed.*depth"),
        ({"factory": "outside:FixedLength"}, "outside:FixedLength failed"),
    ],
)
def test_a_bad_network_is_refused_before_training(ring, tiny, outside, tmp_path, network, message):
    with pytest.raises(InputError, match=message):
        train(ring, tmp_path / "run", recipe=tiny(network=network))
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
@pytest.mark.parametrize(("recipe", "steps"), [("default", 50), ("paper", 12)])
def test_a_killed_process_resumes_with_the_same_result(ring, tiny_file, tmp_path, recipe, steps):
    """Fifty steps pass one renewal of SOAP's basis; the paper's recipe has dropout and AdamW."""
    path = tmp_path / "recipe.toml"
    path.write_text(f'base = "{recipe}"\nsteps = {steps}\nbatch = 4\nepoch_steps = {steps // 3}\nvalidation_scenes = 4')
    program = f"""
        import os, dpanc, dpanc.training
        kill = lambda epoch: os.kill(os.getpid(), {signal.SIGKILL})
        dpanc.training.train(dpanc.Device.load("ring6"), "killed", recipe="recipe.toml", on_epoch=kill)
    """
    assert subprocess.run([sys.executable, "-c", textwrap.dedent(program)], cwd=tmp_path).returncode == -signal.SIGKILL
    assert (tmp_path / "killed/weight-0.1.checkpoint").exists()
    assert_same(*(train(ring, tmp_path / name, recipe=path)[0] for name in ("killed", "alone")))


@pytest.mark.slow
def test_two_processes_under_torchrun_see_different_scenes(outside, tiny_file, tmp_path):
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    recipe = tiny_file('[loss]\nfactory = "outside:Logged"')
    command = [*launch, "-m", "dpanc", "train", "--recipe", recipe, "--json"]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    first, second = (set((tmp_path / f"rank{rank}").read_text().split()) for rank in (0, 1))
    assert len(first) == len(second) == 6 and not first & second
    assert json.loads(done.stdout)["representative"] == "runs/ring6/weight-0.1.onnx"
    assert load_model(tmp_path / "runs/ring6/weight-0.1.onnx").record["run"]["processes"] == 2


@pytest.mark.slow
def test_training_learns_and_the_file_scores_as_its_log_says(ring, tmp_path):
    recipe = load_recipe(steps=250, batch=32, validation_scenes=256, scenes={"snr": [-10, -10]})
    model = train(ring, tmp_path, recipe=recipe)[0]
    found = []
    for seed in range(16):
        scene = dpanc.Scene(ring, f"gaussian@{23 * seed}", f"fan@{23 * seed + 30 + 19 * seed}", duration=0.5, snr=-10)
        seen, later = scene.realizations(seed=seed)
        bank = dpanc.design(seen.references, 8000, ring, keep=23 * seed, method=dpanc.Network(model=model.path))
        found.append(dpanc.score(bank.taps, ring, later.noise, later.desired).nr)
    assert np.mean(found) > 10
    assert np.mean(found) == pytest.approx(model.record["best_epoch"]["nr"], abs=3)


@pytest.mark.slow
def test_init_adapts_the_shipped_model_to_another_device(ring, tiny, tmp_path):
    square = 0.1 * np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]])
    device = dpanc.Device.from_geometry(square, secondary_path=[0, 0, 0, 1], sample_rate=16000, filter_length=101)
    model = train(device, tmp_path, recipe=tiny(), minutes=0.01, init="ring6")[0]
    before, after = read_weights(SHIPPED / "weight-0.1.onnx"), read_weights(model.path)
    np.testing.assert_allclose(after["network.blocks.1.conv.weight"], before["network.blocks.1.conv.weight"], atol=0.02)
    assert (model.record["started_from"]["device"], model.record["run"]["duration"]) == ("ring6", "0.01 minutes")
    sound = dpanc.Scene(device, "speech@0", "fan@90", duration=0.5).render(0).references
    assert dpanc.design(sound, 16000, device, keep=0, method=dpanc.Network(model=tmp_path)).taps.shape == (4, 101)


def write_clips(folder, level):
    """Twenty recordings, each cut into two clips and named as in UrbanSound8K."""
    folder.mkdir()
    for index, clip in enumerate(level * np.random.default_rng(0).standard_normal((40, 4000))):
        soundfile.write(folder / f"{index // 2}-0-0-{index % 2}.wav", clip, 8000)
    return folder


def test_no_recording_is_in_training_and_validation(tmp_path):
    splits = split_sounds(open_corpus([write_clips(tmp_path / "clips", 0.1)]))
    training, validation = ({path.name.split("-")[0] for path in one["recorded"].files} for one in splits)
    assert len(training) > len(validation) > 0 and not training & validation


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--recordings", "empty"], "holds no audio files"),
        (["--recordings", "silent"], "has sound in it"),
        (["--recordings", "silent", "--licence", "CC0"], "no clip has the licence 'CC0'"),
        (["--licence", "CC0"], "give --recordings too"),
        (["--weight", "-1"], "zero or more"),
        (["--weight", "nan"], "zero or more"),
        (["--weight", "1", "--weight", "1.0"], "given twice"),
        (["--taps", "20000"], "at most 65,536 taps"),
        (["--minutes", "0"], "above 0"),
        (["--minutes", "1", "--steps", "1"], "give one of them"),
        (["--init", "silent/0-0-0-0.wav"], "damaged or was not made by dpanc train"),
        (["-o", "silent/0-0-0-0.wav"], "not a folder that can be written"),
        (["-o", "silent/0-0-0-0.wav/below"], "not a folder that can be written"),
    ],
)
def test_bad_input_is_refused_in_one_line(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    write_clips(tmp_path / "silent", 0)
    done = cli("train", *arguments)
    assert done.code == 1 and message in done.err.splitlines()[-1]
    assert not list(tmp_path.glob("runs/*/*"))


def test_a_missing_extra_names_its_install_command(ring, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(DpancError, match=r"needs torch.*pip install.*\[train\]"):
        train(ring, tmp_path)
