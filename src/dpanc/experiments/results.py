"""Per-case figures, and the statistics of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from dpanc.dsp.arrays import Array
from dpanc.experiments.cases import Cases
from dpanc.experiments.entrants import Entrant
from dpanc.experiments.store import Row
from dpanc.formats.csv_out import write_csv
from dpanc.formats.files import PathLike

Table = tuple[list[str], list[list[object]]]

_COMPARED = ("nr", "distortion", "snr_out", "stoi")
_FILE_NAMES = ("cases.csv", "summary.csv", "differences.csv")


class Spread(NamedTuple):
    """Of the `cases` that have a value. `low` to `high` is the mean's 95 % confidence interval, by Student's t."""

    mean: float
    sd: float
    low: float
    high: float
    cases: int

    @classmethod
    def of(cls, values: Array) -> "Spread":
        values = values[~np.isnan(values)]
        if len(values) < 2:
            return cls(float(values[0]) if len(values) else np.nan, np.nan, np.nan, np.nan, len(values))
        mean, sd = float(values.mean()), float(values.std(ddof=1))
        reach = float(stdtrit(len(values) - 1, 0.975) * sd / np.sqrt(len(values)))
        return cls(mean, sd, mean - reach, mean + reach, len(values))

    @property
    def interval(self) -> str | None:
        """The mean and its interval, as text."""
        return f"{self.mean:+.2f} ({self.low:+.2f} to {self.high:+.2f})" if self.cases > 1 else None

    def __str__(self) -> str:
        return "-" if not self.cases else f"{self.mean:z.2f}" + (f" ± {self.sd:.2f}" if self.cases > 1 else "")


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """`rows[label][index]` holds an entrant's figures on a case by name, or else `failure`, what it raised."""

    cases: Cases
    entrants: tuple[Entrant, ...]
    rows: Mapping[str, Sequence[Row]]

    @property
    def metrics(self) -> list[str]:
        return [
            name
            for name in dict.fromkeys(n for rows in self.rows.values() for row in rows for n in row)
            if name != "failure"
        ]

    def values(self, label: str, metric: str) -> Array:
        """(cases,), NaN where the method failed or the metric does not apply."""
        return np.array([row.get(metric, np.nan) for row in self.rows[label]], dtype=float)

    def spread(self, label: str, metric: str) -> Spread:
        return Spread.of(self.values(label, metric))

    def difference(self, label: str, other: str, metric: str) -> Spread:
        """`label` minus `other`, case by case."""
        return Spread.of(self.values(label, metric) - self.values(other, metric))

    def point_means(self, label: str, metric: str, points: int) -> Array:
        """(points,) means, for cases that are laid out as that many equal runs."""
        return np.array([Spread.of(run).mean for run in self.values(label, metric).reshape(points, -1)])

    def failures(self, label: str) -> int:
        return sum("failure" in row for row in self.rows[label])

    def failure_notes(self) -> list[str]:
        """A line for each method that failed on any case."""
        return [
            f"{label} failed on {count} of {len(rows)} cases, which its means leave out. "
            f"The first failure: {next(row['failure'] for row in rows if 'failure' in row)}"
            for label, rows in self.rows.items()
            if (count := self.failures(label))
        ]

    def case_table(self) -> Table:
        """A row for each case and method."""
        metrics, table = self.metrics, []
        for index, layout in enumerate(self.cases.layouts):
            facts = [index, layout.group, *self.cases.directions(index)]
            for label, rows in self.rows.items():
                table.append([*facts, label, *(rows[index].get(name) for name in [*metrics, "failure"])])
        return ["case", "group", "desired_azimuth", "noise_azimuth", "method", *metrics, "failure"], table

    def summary_table(self) -> Table:
        """A row for each method and metric."""
        header = ["method", "weight", "recipe", "corpus", "failed", "metric", *Spread._fields]
        return header, [
            [
                one.label,
                one.weight,
                one.recipe,
                one.corpus,
                self.failures(one.label),
                name,
                *self.spread(one.label, name),
            ]
            for one in self.entrants
            for name in self.metrics
        ]

    def difference_table(self) -> Table:
        """A row for each pair of methods and each main metric."""
        metrics = [name for name in self.metrics if name in _COMPARED]
        return ["method", "minus", "metric", *Spread._fields], [
            [label, other, name, *self.difference(label, other, name)]
            for other, label in combinations(self.rows, 2)
            for name in metrics
        ]

    def save(self, folder: PathLike) -> None:
        """Write the three tables as cases.csv, summary.csv and differences.csv."""
        tables = self.case_table(), self.summary_table(), self.difference_table()
        for name, table in zip(_FILE_NAMES, tables, strict=True):
            write_csv(Path(folder) / name, *table)

    def __repr__(self) -> str:
        return f"<Results of {', '.join(self.rows)} on {len(self.cases)} cases>"
