import csv
import json
import os
import shutil
import sqlite3
import sys
from contextlib import closing

import numpy as np
import pytest
import soundfile
from scipy import stats

import dpanc
from dpanc.experiments import identity
from dpanc.experiments.entrants import Entrant
from dpanc.experiments.evaluate import evaluate
from dpanc.experiments.store import FILE_NAME
from dpanc.methods.mixture import MixtureFit
from dpanc.methods.network import SHIPPED

GAUSSIAN = {"desired": "gaussian"}


@pytest.fixture(scope="module")
def short(ring):
    return ring.with_filter_length(32)


def read(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_statistics_agree_with_scipy_on_the_written_cases(short, tmp_path):
    results = evaluate(["wiener", dpanc.Ssanc(r_f=100)], short, cases=8, output=tmp_path, **GAUSSIAN)
    rows = read(tmp_path / "cases.csv")
    wiener, ssanc = (
        [float(row["nr"]) for row in rows if row["method"] == label] for label in ("wiener", "ssanc r_f=100")
    )
    assert results.spread("wiener", "nr")[:2] == pytest.approx((np.mean(wiener), stats.tstd(wiener)))
    written = read(tmp_path / "differences.csv")[0]
    assert (written["method"], written["minus"], written["metric"]) == ("ssanc r_f=100", "wiener", "nr")
    assert (float(written["low"]), float(written["high"])) == pytest.approx(
        stats.ttest_rel(ssanc, wiener).confidence_interval()
    )


def test_sharing_a_decomposition_changes_nothing(short, monkeypatch):
    def through_design(seen):
        return dpanc.design(seen.references, 8000, short, keep=seen.keep, method="ssanc", error=seen.error)

    alone = evaluate(through_design, short, cases=1, **GAUSSIAN).rows["through_design"]
    made, make = [], MixtureFit.__init__
    monkeypatch.setattr(MixtureFit, "__init__", lambda *arguments: made.append(1) or make(*arguments))
    shared = evaluate(["wiener", dpanc.Ssanc(r_f=10), "ssanc"], short, cases=1, **GAUSSIAN).rows["ssanc"]
    assert shared == alone
    assert len(made) == 2  # the case, and the trial of it that names the run


def test_a_method_cannot_spoil_the_case_for_the_next(short):
    def vandal(seen):
        seen.references[:] = 0
        seen.error[:] = 0
        return np.zeros((6, 32))

    after, alone = (evaluate(methods, short, cases=2, **GAUSSIAN) for methods in ([vandal, "wiener"], ["wiener"]))
    assert after.rows["wiener"] == alone.rows["wiener"]


def test_only_methods_that_ask_are_given_the_error_microphone():
    given = [Entrant.of(method).hears_error for method in ("solver", dpanc.Solver(), "wiener", "fxlms", lambda seen: 0)]
    assert given == [False, False, True, True, True]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: np.full((6, 32), np.nan), "NaN"),
        (lambda: np.full((6, 32), 1e200), "too large to be scored"),
        (lambda: np.zeros((32, 6)), "transposed"),
        (lambda: np.zeros((6, 500)), "--taps"),
    ],
)
def test_failures_are_counted_and_named(short, tmp_path, caplog, fault, message):
    def fragile(seen):
        return fault() if seen.keep[0].centre > 180 else np.zeros((6, 32))

    results = evaluate(["off", fragile], short, cases=8, output=tmp_path, **GAUSSIAN)
    expected = sum(results.cases.directions(index)[0] > 180 for index in range(8))
    assert 0 < results.failures("fragile") == expected < 8
    assert results.difference("fragile", "off", "nr").cases == 8 - expected
    assert sum(message in row["failure"] for row in read(tmp_path / "cases.csv")) == expected
    assert f"fragile failed on {expected} of 8 cases" in caplog.text


class Counting:
    """A user's method that can be interrupted."""

    def __init__(self, gain=0.1, stop_at=None):
        self.gain, self.stop_at, self.calls = gain, stop_at, 0

    def __call__(self, seen):
        self.calls += 1
        if self.calls == self.stop_at:
            raise KeyboardInterrupt
        return np.full((6, 1), self.gain)


@pytest.fixture
def interrupted(short, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        evaluate(Counting(stop_at=10), short, cases=12, output=tmp_path, **GAUSSIAN)
    return tmp_path


def test_an_interrupted_run_resumes_to_the_same_result(short, interrupted):
    resumed = evaluate(method := Counting(), short, cases=12, output=interrupted, **GAUSSIAN)
    assert method.calls == 1 + 4  # the trial, and the cases that were left
    assert resumed.rows == evaluate(Counting(), short, cases=12, **GAUSSIAN).rows
    evaluate(again := Counting(), short, cases=12, output=interrupted, **GAUSSIAN)
    assert again.calls == 1 + 12  # a finished run of a user's method is never trusted again


@pytest.mark.parametrize(("gain", "setting"), [(0.2, {}), (0.1, {"seed": 1}), (0.1, {"snr": 0}), (0.1, {"weight": 1})])
def test_nothing_stale_is_resumed(short, interrupted, gain, setting):
    evaluate(method := Counting(gain), short, cases=12, output=interrupted, **GAUSSIAN, **setting)
    assert method.calls == 1 + 12


def stored_runs(folder):
    with closing(sqlite3.connect(folder / FILE_NAME)) as database:
        return database.execute("SELECT count(DISTINCT run) FROM finished").fetchone()[0]


def test_an_edit_that_the_first_case_does_not_show_is_noticed(short, tmp_path, monkeypatch):
    """Each edit leaves the scores as they were, so only the stamps and digests can tell."""
    (noise := tmp_path / "sounds" / "noise").mkdir(parents=True)
    soundfile.write(noise / "hiss.wav", np.random.default_rng(0).uniform(-0.5, 0.5, 16_000), 8000)
    (package := tmp_path / "package" / "deep").mkdir(parents=True)
    monkeypatch.setattr(dpanc, "__file__", str(package.parent / "__init__.py"))
    monkeypatch.setattr(identity, "_package", identity._package.__wrapped__)

    def runs(method="fxlms"):
        evaluate(Entrant("mine", method), short, cases=2, recordings=noise.parent, output=tmp_path, **GAUSSIAN)
        return stored_runs(tmp_path)

    assert (runs(), runs()) == (1, 1)
    (package / "kernel.py").write_text("STEPS = 31")
    assert runs() == 2
    os.utime(noise / "hiss.wav", (0, 0))
    assert runs() == 3
    assert runs(dpanc.Fxlms(leak=1.000001e-6)) == 4
    monkeypatch.setattr(identity, "has_stoi", lambda: "changed")
    assert runs() == 5


def test_a_model_and_a_users_helper_module_are_part_of_their_identity(tmp_path, monkeypatch):
    (tmp_path / "my_caller.py").write_text("def method(seen):\n    return [[0]] * 6\n")
    monkeypatch.syspath_prepend(tmp_path)
    shutil.copy(SHIPPED / "weight-0.1.onnx", model := tmp_path / "model.onnx")
    entrants = Entrant.of("my_caller:method"), Entrant.of_model(model)
    before = set(map(identity.of_entrant, entrants))
    assert set(map(identity.of_entrant, entrants)) == before
    (tmp_path / "my_helper.py").write_text("GAIN = 2")
    model.write_bytes(model.read_bytes() + b"\x32\x01x")  # ONNX's field 6, the doc string
    assert not before & set(map(identity.of_entrant, entrants))


def test_a_damaged_store_gives_the_right_result_or_is_named(short, interrupted):
    path, rng = interrupted / FILE_NAME, np.random.default_rng(0)
    sound = np.frombuffer(path.read_bytes(), np.uint8)
    expected = evaluate(Counting(), short, cases=8, **GAUSSIAN).rows
    refused = 0
    for _ in range(25):
        damaged = sound.copy()
        damaged[rng.choice(np.flatnonzero(sound), 2)] = rng.integers(256, size=2)
        path.write_bytes(damaged.tobytes())
        try:
            assert evaluate(Counting(), short, cases=8, output=interrupted, **GAUSSIAN).rows == expected
        except dpanc.DpancError as failure:
            refused += "delete it" in str(failure)
    assert refused


def test_the_command_takes_a_users_module(cli, tmp_path, monkeypatch):
    (tmp_path / "my_method.py").write_text("def half(seen):\n    return [[-seen.weight]] * 6\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "my_method", raising=False)
    options = ["--weight", 0, "--weight", 0.1, "--r-f", 50, "--taps", 32, "--cases", 3, "-j", 1, "-o", tmp_path / "out"]
    done = cli("evaluate", "--method", "my_method:half", *options, "--json")
    means = {row["method"]: row["mean"] for row in json.loads(done.out)["summary"] if row["metric"] == "nr"}
    assert list(means) == ["my_method:half, λ = 0", "my_method:half, λ = 0.1", "ssanc r_f=50"]
    assert means["my_method:half, λ = 0"] == pytest.approx(0, abs=1e-4)
    assert (
        "Paired differences from my_method:half, λ = 0" in cli("evaluate", "--method", "my_method:half", *options).out
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--method", "wienner"], "there is no method 'wienner'"),
        (["--method", "nowhere:thing"], "cannot import"),
        (["--method", "math:sqrt"], "math:sqrt failed on every case: TypeError"),
        (["--cases", 0], "number of cases"),
        (["--desired", "music"], "not a kind of desired sound"),
        (["--weight", -1], "zero or more"),
        (["--r-f", 0], "r_f must be above 0"),
        (["--seconds", "nan"], "a case lasts"),
        (["--snr", "inf"], "snr"),
    ],
)
def test_bad_options_get_one_line(cli, tmp_path, options, message):
    done = cli("evaluate", "--cases", 2, "-j", 1, "-o", tmp_path, *options)
    assert done.code == 1
    assert message in done.err.splitlines()[-1]


def test_a_corpus_is_checked_and_a_bad_clip_is_named(cli, tmp_path):
    (noise := tmp_path / "sounds" / "noise").mkdir(parents=True)
    soundfile.write(noise / "hiss.wav", np.random.default_rng(0).uniform(-0.5, 0.5, 16_000), 8000)
    (noise / "broken.wav").write_text("not audio")
    command = "evaluate", "--method", "fxlms", "--recordings", noise.parent, "--cases", 12, "-j", 1, "-o", tmp_path
    assert "has no clips of alarm, horn, siren, speech" in cli(*command).err
    done = cli(*command, "--desired", "gaussian")
    assert done.code == 0
    assert "broken.wav" in done.err
