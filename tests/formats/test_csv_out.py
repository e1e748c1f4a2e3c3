import csv

import numpy as np

from dpanc.formats.csv_out import write_csv


def test_text_cannot_become_a_formula_and_numbers_stay_numbers(tmp_path):
    write_csv(tmp_path / "a.csv", ["@name", "dB"], [["=1+1", -2.5], ["\t+A1", np.float64(-0.5)], ['a,"b"\né', None]])
    with (tmp_path / "a.csv").open(encoding="utf-8", newline="") as file:
        assert list(csv.reader(file)) == [["'@name", "dB"], ["'=1+1", "-2.5"], ["'\t+A1", "-0.5"], ['a,"b"\né', ""]]
