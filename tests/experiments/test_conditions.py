import numpy as np
import pytest

from dpanc.experiments.cases import Layout
from dpanc.experiments.conditions import banks, streams, trial
from dpanc.experiments.entrants import Entrant
from dpanc.experiments.reproduce import reproduce
from dpanc.simulation import Corpus


def test_a_condition_reaches_the_scene(ring):
    condition = banks.Condition("hard", noises=3, gain_error=1, angle_error=5)
    case = banks.ConditionCases(ring, Corpus.open(), (Layout("one", noise="gaussian"),), condition=condition)[0]
    levels = 20 * np.log10(case.observed.desired[:6].std(axis=1) / case.observed.desired[6].std())
    assert len({noise.azimuth for noise in case.scene.noise}) == 3
    assert 0 < abs(case.stated - case.scene.desired[0].azimuth) <= 5
    assert np.ptp(levels) > 0.3 and np.abs(levels).max() < 1.1


def test_settling_is_timed_to_the_last_lapse():
    settled = np.ones((3, 80), bool)
    settled[1, [0, 7]] = settled[2, 70] = False
    assert streams.settling_seconds(settled) == pytest.approx([0, 0.2, np.inf])


def test_a_function_is_redesigned_each_half_second_and_a_failure_is_contained(caplog):
    seen = []

    def silent(observation):
        seen.append(len(observation.error))
        return np.zeros((6, 1))

    def broken(observation):
        raise RuntimeError("no bank")

    powers = trial.frame_powers([Entrant.of(broken), Entrant.of(silent)], Corpus.open(), (streams.JUMPS, [0]))
    assert np.isnan(powers[0]).all() and "no bank" in caplog.text
    assert seen == pytest.approx([4000] * 9, abs=128)
    np.testing.assert_allclose(powers[1, ::2, 0], powers[1, ::2, 1])


@pytest.mark.slow
def test_the_tables_show_what_each_condition_costs(tmp_path, caplog):
    tables = reproduce(tmp_path, ["conditions"], quick=True).tables
    rows = {row[0].split(":")[0]: row[1:] for _, table in tables.values() for row in table}
    first = {name: [float(cell.split()[0].replace("never", "inf")) for cell in row] for name, row in rows.items()}
    assert first["Two noises"][0] > first["Two noises"][2] + 5
    assert first["Room, RT60 0.3 s, 4 s heard"][1] > first["Room, RT60 0.3 s, 4 s heard"][0] + 3
    assert first[streams.DRIFTED.name][0] > first["Still noise"][0] - 3
    assert first["Feedback, known"][0] > first["Still noise"][0] - 1
    assert max(first[one.name][0] for one in (streams.STARTS, streams.JUMPS)) <= 0.3
    assert 0.1 < first[streams.INVERTED.name][0] <= 0.25
    assert (tmp_path / "conditions_time.png").exists() and "left out" not in caplog.text
