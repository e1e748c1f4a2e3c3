from collections import Counter

import numpy as np
import pytest
from scipy import linalg, signal

import dpanc
from dpanc.directions import separation
from dpanc.experiments.cases import Cases, Layout, paper_layouts
from dpanc.experiments.measures import every_metric
from dpanc.experiments.oracle import Oracle
from dpanc.simulation import Corpus

SYNTHETIC = Corpus.open()


def test_the_main_evaluation_has_eleven_equal_groups_at_least_15_degrees_apart(ring):
    cases = Cases(ring, SYNTHETIC, paper_layouts(SYNTHETIC, 3300))
    assert list(Counter(layout.group for layout in cases.layouts).values()) == [300] * 11
    assert Counter(layout.desired for layout in cases.layouts)["gaussian"] == 2100
    apart = separation(*np.transpose([cases.directions(index) for index in range(3300)]))
    assert 15 <= apart.min() < 16 and apart.max() > 179


def test_a_case_depends_on_the_seed_and_its_index_alone(ring):
    few, many, other = (
        Cases(ring, SYNTHETIC, paper_layouts(SYNTHETIC, count), seed=seed) for count, seed in ((9, 0), (99, 0), (9, 1))
    )
    assert np.array_equal(few[8].observed.mixture, many[8].observed.mixture)
    assert not np.array_equal(few[8].observed.mixture, other[8].observed.mixture)


def test_methods_hear_half_a_second_at_the_snr_and_are_scored_on_other_sound(ring):
    case = Cases(ring, SYNTHETIC, (Layout("one", desired="speech", noise="gaussian"),), snr=-5)[0]
    scored = case.scored[case.lead_in :]
    assert len(case.observed) == len(scored) == 4000
    assert abs(np.corrcoef(case.observed.noise[-1], scored.noise[-1])[0, 1]) < 0.1
    for one in (case.observed, scored):
        assert 10 * np.log10(np.sum(one.desired[-1] ** 2) / np.sum(one.noise[-1] ** 2)) == pytest.approx(-5, abs=0.05)


def test_cases_of_one_scene_differ_only_in_what_is_stated(ring):
    cases = Cases(ring, SYNTHETIC, tuple(Layout("turn", stated=angle, scene=4) for angle in (0.0, 90.0)))
    assert np.array_equal(cases[0].observed.mixture, cases[1].observed.mixture)
    assert (cases[0].stated, cases[1].stated) == (0, 90)


def measured(azimuths):
    paths = np.random.default_rng(0).standard_normal((len(azimuths), 3, 8))
    return dpanc.Device.from_responses(
        azimuths, references=paths[:, :2], error=paths[:, 2], secondary_path=[0, 1], sample_rate=8000
    )


def test_a_measured_device_gets_its_measured_directions():
    cases = Cases(measured([0, 10, 100]), SYNTHETIC, paper_layouts(SYNTHETIC, 60))
    assert {cases.directions(index) for index in range(60)} == {(0, 100), (10, 100), (100, 0), (100, 10)}
    with pytest.raises(dpanc.DpancError, match="no two directions 15° apart"):
        Cases(measured([0, 10]), SYNTHETIC, cases.layouts).directions(0)


def test_the_oracle_is_equation_19(ring):
    device = ring.with_filter_length(32)
    seen = Cases(device, SYNTHETIC, (Layout("one"),))[0].observed

    def rows(part):
        filtered = signal.lfilter(device.secondary_path, 1, part[:-1].astype(float))[:, 3:]
        ear = part[-1, 34:].astype(float)
        return (
            np.hstack([linalg.toeplitz(row[31:], row[31::-1]) for row in filtered]),
            ear,
            np.sum(part[-1].astype(float) ** 2),
        )

    (x_n, d_n, a_n), (x_d, _, a_d) = rows(seen.noise), rows(seen.desired)
    gram = x_n.T @ x_n / a_n + 0.3 * x_d.T @ x_d / a_d
    expected = -linalg.solve(gram + linalg.eigvalsh(gram)[-1] / 1e5 * np.eye(192), x_n.T @ d_n / a_n)
    np.testing.assert_allclose(
        Oracle(r_mu=1e5).taps(device, seen.noise, seen.desired, 0.3).ravel(), expected, atol=1e-7
    )
    with pytest.raises(dpanc.DpancError, match="evaluation only"):
        dpanc.design(seen.references, 8000, device, keep=0, method=Oracle(), error=seen.error)


def test_measures_of_a_bank_worked_by_hand():
    """The reference is at the ear, so taps (−1, 0, 0, 0, ½) leave half of everything, four samples late."""
    device = dpanc.Device.from_geometry([[0, 0]], secondary_path=[1], sample_rate=8000)
    case = Cases(device, SYNTHETIC, (Layout("one", noise="gaussian"),))[0]
    found = every_metric(np.array([[-1, 0, 0, 0, 0.5]]), case)
    assert (found["delay_ms"], found["correlation"]) == (0.5, pytest.approx(1))
    assert found["nr"] == pytest.approx(6.0, abs=0.1)
    assert found["snr_out"] == pytest.approx(-10, abs=0.15)


def test_stoi_is_of_speech_only_and_never_the_librarys_placeholder(ring):
    pytest.importorskip("pystoi")
    cases = Cases(ring, SYNTHETIC, (Layout("talk", desired="speech"), Layout("hiss")), snr=40)
    assert every_metric(np.zeros((6, 1)), cases[0])["stoi"] > 0.9
    assert "stoi" not in every_metric(np.zeros((6, 1)), cases[1])
    clipped = cases[0]
    vars(clipped)["extended"] = clipped.scored[:2000]
    assert "stoi" not in every_metric(np.zeros((6, 1)), clipped)
