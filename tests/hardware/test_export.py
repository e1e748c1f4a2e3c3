import csv
import json
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from scipy.io import loadmat
from scipy.signal import lfilter

import dpanc
from dpanc import Device, DpancError, FilterBank
from dpanc.hardware.export import FORMATS, export
from dpanc.hardware.export.stability import gain_in_phase

NAMES = ("=cmd|' /C calc'!A0", 'left, "front"', "hinten ü")


@pytest.fixture(scope="module")
def bank():
    device = Device.from_geometry(np.eye(3) / 9, sample_rate=16_000, secondary_path=[0, 1], channel_names=NAMES)
    return FilterBank(3 * np.random.default_rng(0).normal(size=(3, 7)), device)


def target(folder, format):
    return folder / ("out" if format in ("c", "cmsis") else f"out.{format}")


def read_wav(path):
    taps, rate = soundfile.read(path)
    assert rate == 16_000
    return taps, *(soundfile.read(path.with_suffix(ending))[0] for ending in (".input.wav", ".expected.wav"))


def read_mat(path):
    found = loadmat(path, simplify_cells=True)
    assert (found["sample_rate"], tuple(found["channel_names"])) == (16_000, NAMES)
    return found["taps"], found["input"], found["expected"]


def read_csv(path):
    taps, vectors = (
        list(csv.reader(one.read_text("utf-8").splitlines())) for one in (path, path.with_suffix(".vectors.csv"))
    )
    assert taps[0] == vectors[0][:-1] == [f"'{NAMES[0]}", *NAMES[1:]]
    vectors = np.array(vectors[1:], float)
    return np.array(taps[1:], float), vectors[:, :-1], vectors[:, -1]


@pytest.mark.parametrize(("format", "read"), [("wav", read_wav), ("mat", read_mat), ("csv", read_csv)])
def test_tables_hold_the_taps_and_true_vectors(bank, tmp_path, format, read):
    export(bank, format, target(tmp_path, format))
    taps, sound, expected = read(target(tmp_path, format))
    np.testing.assert_allclose(taps.T, bank.taps, rtol=1e-7)
    np.testing.assert_allclose(sum(lfilter(w, 1, x) for w, x in zip(taps.T, sound.T, strict=True)), expected, 0, 1e-6)
    assert 0.5 <= np.abs(expected).max() <= 1 < np.abs(taps).max()


@pytest.mark.parametrize("format", FORMATS)
def test_every_export_states_its_conventions(bank, tmp_path, format):
    written = b"".join(path.read_bytes() for path in export(bank, format, target(tmp_path, format)).files)
    for statement in ("Rate: 16000 Hz", "already carry the minus sign", '1: left, "front"', "2: hinten ü"):
        assert statement.encode() in written


def test_the_command_prints_the_costs(cli, solved, tmp_path):
    solved.save(tmp_path / "left ear.npz")
    text = cli("export", tmp_path / "left ear.npz", "--format", "C", "-o", tmp_path / "out").out
    assert "dpanc_left_ear.h" in text and "1,536 multiply-accumulates" in text and "RAM 24,576" in text
    result = json.loads(cli("export", tmp_path / "left ear.npz", "-f", "cmsis", "-o", tmp_path / "out", "--json").out)
    costs = {(cost["numbers"], cost["level"]): cost for cost in result["costs"]}
    assert costs["float32", None]["nr"] == pytest.approx(solved.expected.nr, abs=1e-3)
    assert abs(costs["Q31", -40]["nr_lost"]) < 1e-3 < 0.1 < costs["Q15", -40]["nr_lost"]


def test_a_format_that_leaves_feedback_in_says_what_that_costs(solved, echoing_ring, tmp_path):
    bank = replace(solved, device=echoing_ring)
    loop = sum(map(np.convolve, bank.taps, echoing_ring.feedback_paths))
    acting = lfilter([1], np.append(1, -loop[1:]), np.pad(bank.taps, ((0, 0), (0, 4000))))
    cost = export(bank, "csv", tmp_path / "taps.csv").costs[-1]
    assert cost.numbers == "feedback left in" and cost.nr_lost > 3
    assert cost.nr == pytest.approx(replace(bank, taps=acting).expected.nr, abs=0.01)
    assert "must be subtracted" in (tmp_path / "taps.csv.about.txt").read_text()
    assert len(export(bank, "c", tmp_path).costs) == 1


def test_a_device_with_no_secondary_path_has_no_costs(tmp_path):
    bank = FilterBank(np.ones((1, 2)), Device.from_geometry([[0.1, 0]], sample_rate=8000))
    assert export(bank, "cmsis", tmp_path).costs == ()


def test_the_loop_gain_agrees_with_the_closed_loops_poles():
    rng, conditional = np.random.default_rng(1), 0
    for _ in range(100):
        taps, paths = rng.normal(size=(2, 12)), rng.normal(size=(2, 6)) * (np.arange(6) > 0)
        loop, edge = sum(map(np.convolve, taps, paths)), 1 / gain_in_phase(taps, paths)
        below, above = (np.abs(np.roots(np.eye(1, 17)[0] - edge * gain * loop)).max() for gain in (0.99, 1.01))
        assert below < 1
        conditional += above < 1
    assert conditional <= 2


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(("loop", "stable"), [(0.85, FORMATS), (-0.95, ["c"]), (8, ["c"]), (8.5, [])])
def test_a_bank_that_would_howl_is_refused(tmp_path, format, loop, stable):
    device = Device.from_geometry([[0.1, 0]], sample_rate=8000, secondary_path=[1], feedback_paths=[[0, 0, 0.5]])
    bank = FilterBank(np.array([[2.0 * loop]]), device)
    if format in stable:
        assert export(bank, format, target(tmp_path, format)).files[0].is_file()
    else:
        with pytest.raises(DpancError, match="unstable.*" + ("export it as c" if stable else "lower gain limit")):
            export(bank, format, target(tmp_path, format))
        assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("-f", "vhdl", "-o", "out"), "choose from c, cmsis, wav, mat, csv"),
        (("-f", "wav", "-o", "out.csv"), "ends in .wav"),
        (("-f", "csv", "-o", "."), "ends in .csv"),
        (("-f", "c", "-o", "bank.mat"), "must be a folder"),
        (("-f", "c", "-o", "taps.h"), "must be a folder"),
        (("-f", "c", "-o", "bank.mat/inside"), "cannot write"),
        (("-f", "mat", "-o", "bank.mat"), "would overwrite"),
        (("-f", "c", "-o", "out", "--limit", -6), "above zero"),
        (("-f", "cmsis", "-o", "out", "--limit", 0.5), "no limiter"),
        (("-f", "csv", "-o", "taken.csv"), "cannot write taken.vectors.csv"),
    ],
)
def test_bad_requests_write_nothing(cli, bank, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    bank.save("bank.mat")
    (tmp_path / "taken.vectors.csv").mkdir()
    done = cli("export", "bank.mat", *options)
    assert done.code == 1 and message in done.err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bank.mat", "taken.vectors.csv"]
    np.testing.assert_array_equal(FilterBank.load("bank.mat").taps, bank.taps)


def test_taps_too_large_for_fixed_point(bank, tmp_path):
    with pytest.raises(DpancError, match="too much for fixed point"):
        export(replace(bank, taps=1e4 * bank.taps), "cmsis", tmp_path)


def test_a_tap_budget_is_designed_for_and_beats_truncation(ring, street, solved):
    seen, heard = street.realizations(0)
    short = dpanc.design(seen.references, 8000, ring.with_filter_length(24), keep=0)
    designed, cut = (dpanc.score(taps, ring, heard.noise, heard.desired) for taps in (short.taps, solved.taps[:, :24]))
    assert short.taps.shape == (6, 24) and designed.nr > cut.nr + 3
