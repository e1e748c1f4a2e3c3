import csv
import json
import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from scipy import optimize, special

import dpanc
from dpanc.experiments import retraining
from dpanc.experiments.entrants import Entrant
from dpanc.experiments.frontier import margin
from dpanc.experiments.reproduce import ITEMS, reproduce
from dpanc.experiments.results import Results
from dpanc.methods.network import SHIPPED
from dpanc.simulation import GROUPS, Corpus

OWN = "def silent(seen):\n    return [[0.0]] * seen.device.channels\n"


def read(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def nr_and_distortion(cell):
    return [float(number) for number in cell.replace("−", "-").split(" / ")]


@pytest.fixture
def own_method(tmp_path, monkeypatch):
    (tmp_path / "my_silence.py").write_text(OWN)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "my_silence", raising=False)
    return "my_silence:silent"


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("recordings"), np.random.default_rng(0)
    for group in GROUPS:
        (folder / group).mkdir()
        for index in range(4):
            soundfile.write(folder / group / f"{group}{'abcd'[index]}.wav", rng.uniform(-0.5, 0.5, 16_000), 8000)
    return folder


def test_the_margin_is_read_between_the_two_nearest_settings():
    points = {"loose": (-5, [24, 22]), "tight": (-25, [16, 14]), "middle": (-15, [18, 18])}
    points |= {"mine": (-12.5, [21.5, 22]), "beyond": (-30, [20, 20])}
    rows = {label: [{"nr": nr, "distortion": at} for nr in each] for label, (at, each) in points.items()}
    *frontier, mine, beyond = entrants = tuple(Entrant(label, "off") for label in rows)
    results = Results(None, entrants, rows)
    assert margin(results, mine, frontier).mean == pytest.approx(2.5)  # over 19.5 and 19, a quarter of the way up
    assert margin(results, beyond, frontier).interval is None


def test_the_separability_scales_are_those_of_the_bessel_function(tmp_path):
    made = reproduce(tmp_path, ["separability"])
    argument = optimize.brentq(lambda x: special.j0(x) ** 2 - 0.5, 0, 2)
    for hertz, ring, circle, published in made.tables["separability_scales"][1]:
        assert circle == pytest.approx(np.rad2deg(2 * np.arcsin(argument * 343 / (0.8 * np.pi * hertz))), abs=0.01)
        assert ring == pytest.approx(published, abs=0.5)
    assert made.report.name == "report-separability.html"


def test_one_item_runs_alone_with_audio_and_a_users_method(cli, tmp_path, own_method):
    done = cli("reproduce", "fig3", "--quick", "--method", own_method, "-j", 1, "-o", tmp_path / "out", "--json")
    result = json.loads(done.out)
    assert list(result["tables"]) == ["fig3_scores"]
    assert "synthetic" in " ".join(result["notes"]) and "quick" in result["notes"][0]
    rows = {row["Method"]: row for row in read(tmp_path / "out" / "fig3_scores.csv")}
    assert nr_and_distortion(rows[own_method]["NR / distortion"]) == [0, -60]
    assert nr_and_distortion(rows["Solver, λ = 0.1"]["NR / distortion"])[0] > 20
    assert rows["Network, λ = 0.1"]["Training"].startswith("recipe ")
    assert (tmp_path / "out" / "report-fig3.html").read_text(encoding="utf-8").count("<audio") == len(rows) + 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["fig9"], "there is no item 'fig9'"),
        (["--method", "nowhere:thing"], "cannot import"),
        (["--models", "nowhere"], "cannot read nowhere"),
        (["--models", SHIPPED, "--recipe", "paper"], "use one of the two"),
        (["--recipe", "papre"], "there is no recipe 'papre'"),
        (["--steps", 5], "add --recipe"),
        (["--hearpiece-model", "some.onnx"], "add --hearpiece"),
    ],
)
def test_bad_options_are_refused_before_any_work(cli, tmp_path, options, message):
    done = cli("reproduce", *options, "-o", tmp_path / "out")
    assert done.code == 1 and message in done.err
    assert not (tmp_path / "out").exists()


def test_two_models_for_one_weight_are_refused(tmp_path):
    for name in ("a.onnx", "b.onnx"):
        shutil.copy(SHIPPED / "weight-0.1.onnx", tmp_path / name)
    with pytest.raises(dpanc.DpancError, match="two models with the same weight"):
        reproduce(tmp_path, models=tmp_path)


def test_a_missing_group_is_named_before_training_begins(tmp_path, recordings):
    noise = Corpus.open(recordings).where(lambda clip: clip.group != "horn")
    with pytest.raises(dpanc.DpancError, match="has no clips of horn"):
        reproduce(tmp_path, recordings=noise, retraining=retraining.Retraining("paper"))
    assert not (tmp_path / "models").exists()


def test_training_is_never_given_a_recording_of_the_evaluation(recordings):
    everything = Corpus.open(recordings)
    noise = everything.where(lambda clip: clip.group == "noise")
    lessons, evaluation = retraining.Retraining("paper", everything).corpora(noise)
    assert evaluation == noise
    assert {clip.group for clip in lessons.clips} == set(GROUPS) - {"noise"}


@pytest.mark.slow
def test_a_quick_run_makes_every_item_and_each_holds_the_users_method(tmp_path, own_method):
    made = reproduce(out := tmp_path / "out", quick=True, methods=[own_method])
    html = made.report.read_text(encoding="utf-8")
    assert html.count("<h2") == len(ITEMS)
    for figure in ("fig2", "fig3", "fig4", "fig5", "fig6", "fig7", "separability"):
        assert (out / f"{figure}.png").read_bytes().startswith(b"\x89PNG") and read(out / f"{figure}.csv")
    for name in ("table3", "table4", "fig3", "fig4", "fig4_margins", "fig5", "fig5_points", "fig6", "fig7"):
        text = (out / f"{name}.csv").read_text(encoding="utf-8")
        assert own_method in text and "Solver" in text and "Network" in text

    means = {(row["method"], row["metric"]): row["mean"] for row in read(out / "table3_summary.csv")}
    frontier = {row["method"]: row for row in read(out / "fig4.csv")}
    for label in ("Solver, λ = 0.1", "SSANC, r_f = 10,000"):
        assert float(frontier[label]["nr"]) == pytest.approx(float(means[label, "nr"]))
    assert float(means["Off", "snr_out"]) == pytest.approx(-10, abs=0.1)
    assert float(means["Hear-through", "delay_ms"]) == pytest.approx(4, abs=0.5)
    assert made.tables["table4"][1][0][1:3] == ["0.00946", "0.00946"]

    (solver, *_), apart = made.tables["fig7_aligned"][1], made.tables["fig5_points"][1][0]
    assert max(solver[1], solver[3]) < -15 and min(solver[2], solver[4]) > 20
    assert nr_and_distortion(apart[2])[1] < -10


@pytest.mark.slow
def test_a_recipe_trains_first_resumes_and_is_scored_on_what_it_never_read(tmp_path, recordings, monkeypatch, caplog):
    pytest.importorskip("torch")
    monkeypatch.setattr(retraining, "WEIGHTS", (0.1,))
    recipe = tmp_path / "tiny.toml"
    recipe.write_text('base = "paper"\nbatch = 4\nvalidation_scenes = 8\n')
    corpus, plan = Corpus.open(recordings), retraining.Retraining(recipe, steps=2)
    made = reproduce(tmp_path, ["fig3"], recordings=corpus, retraining=plan)
    assert "recipe tiny, on 20 clips" in made.tables["fig3_scores"][1][3][-1]
    assert "part 3 of 3" in made.notes[0]

    model = tmp_path / "models" / "weight-0.1.onnx"
    written = model.stat().st_mtime_ns
    assert reproduce(tmp_path, ["fig3"], recordings=corpus, retraining=plan).tables == made.tables
    assert model.stat().st_mtime_ns == written
    with pytest.raises(dpanc.DpancError, match="other settings"):
        reproduce(tmp_path, ["fig3"], recordings=corpus, retraining=replace(plan, steps=3))

    assert reproduce(tmp_path / "again", ["fig3"], recordings=corpus, models=model.parent).tables == made.tables
    assert "only the part that it never read" in caplog.text
