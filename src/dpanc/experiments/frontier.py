"""Figure 4: noise reduction against distortion, as each method's weight is swept."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from dpanc.dsp.arrays import Array
from dpanc.experiments.entrants import COLUMNS, Entrant
from dpanc.experiments.results import Results, Spread
from dpanc.experiments.section import Section
from dpanc.experiments.study import WEIGHTS, Study
from dpanc.report.style import INK, METHOD_COLOURS, MUTED, new_figure, plain, plot_style

R_F = (2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000, 50_000)
_PUBLISHED = {0.0: (25.1, -2.2), 0.1: (22.82, -11.41), 1.0: (18.8, -20.1)}
_PUBLISHED_SSANC = (18.28, -19.14)


def run(study: Study, section: Section) -> None:
    ssanc = [study.ssanc(r_f) for r_f in R_F]
    curves = {"Solver": [study.solver(weight) for weight in WEIGHTS], "Network": list(study.networks)}
    for own, *weighted in zip(study.own, *map(study.own_at, WEIGHTS), strict=True):
        curves[own.label] = weighted
    swept = [entrant for curve in curves.values() for entrant in curve]
    results = study.evaluate(study.main_cases(), [*swept, *ssanc])

    section.figure(
        "fig4",
        _draw(results, curves, ssanc),
        f"Means over the {len(results.cases):,} cases of Table III. Up and to the left is better.",
        [*COLUMNS, "nr", "distortion", "failed"],
        [[*one.columns, *_point(results, one), results.failures(one.label)] for one in results.entrants],
    )
    rows = []
    for entrant in swept:
        printed = _PUBLISHED.get(entrant.weight) if entrant in study.networks else None
        lead = margin(results, entrant, ssanc)
        above = [lead.mean, lead.low, lead.high] if lead.cases else [None] * 3
        published = printed and "{:.1f} / {:.1f}".format(*printed)
        rows.append([entrant.label, *_point(results, entrant), published, *above, entrant.origin])
    section.table(
        "fig4_margins",
        ["Method", "NR", "Distortion", "Published", "NR above SSANC", "95 % from", "to", "Training"],
        rows,
        "In dB. SSANC's frontier is read at the same mean distortion, by straight lines between its points; "
        "a dash marks a distortion that it does not reach. Published for the network: 0.68 to 3.06 dB above.",
    )
    section.failures(results)


def margin(results: Results, entrant: Entrant, frontier: Sequence[Entrant]) -> Spread:
    """The entrant's NR over the frontier's at the entrant's mean distortion, paired case by case."""
    distortion = results.spread(entrant.label, "distortion").mean
    return Spread.of(results.values(entrant.label, "nr") - nr_at(results, frontier, distortion))


def nr_at(results: Results, frontier: Sequence[Entrant], distortion: float) -> Array:
    """(cases,) NR, blended from the two settings whose mean distortions enclose this one. NaN beyond the ends."""
    ordered = sorted(frontier, key=lambda one: results.spread(one.label, "distortion").mean)
    known = [results.spread(one.label, "distortion").mean for one in ordered]
    shares = [np.interp(distortion, known, unit, left=np.nan, right=np.nan) for unit in np.eye(len(ordered))]
    return np.asarray(np.array(shares) @ [results.values(one.label, "nr") for one in ordered])


def _point(results: Results, entrant: Entrant) -> tuple[float, float]:
    return results.spread(entrant.label, "nr").mean, results.spread(entrant.label, "distortion").mean


@plot_style()
def _draw(results: Results, curves: Mapping[str, Sequence[Entrant]], ssanc: Sequence[Entrant]) -> Figure:
    figure = new_figure(8, 4.4)
    axes = figure.subplots()

    def curve(
        name: str, entrants: Sequence[Entrant], marks: Sequence[str], colour: str, offset: tuple[int, int]
    ) -> None:
        points = np.array([_point(results, one)[::-1] for one in entrants])
        axes.plot(*points.T, marker="o", markersize=4.5, color=colour, label=plain(name))
        for mark, (x, y) in zip(marks, points, strict=True):
            axes.annotate(mark, (x, y), offset, textcoords="offset points", color=colour, size=8)

    for index, (name, entrants) in enumerate(curves.items()):
        marks = [f"{one.weight:g}" for one in entrants]
        curve(
            f"{name}, by λ", entrants, marks, METHOD_COLOURS[index % len(METHOD_COLOURS)], (6, -6) if index else (-3, 6)
        )
    marks = [f"{r_f:,}" if r_f in (2, 100, 500, 10_000, 50_000) else "" for r_f in R_F]
    curve("SSANC, by r_f", ssanc, marks, INK, (2, -12))
    hollow: dict[str, Any] = {"marker": "D", "markersize": 5, "markerfacecolor": "white"}
    nr, distortion = np.transpose(list(_PUBLISHED.values()))
    axes.plot(distortion, nr, ":", color=METHOD_COLOURS[1], linewidth=1.2, label="Network, as published", **hollow)
    axes.plot(*_PUBLISHED_SSANC[::-1], linestyle="", color=MUTED, label="SSANC at r_f = 10,000, as published", **hollow)
    axes.set(xlabel="Distortion of the desired sound (dB)", ylabel="Noise reduction (dB)")
    axes.margins(0.05, 0.1)
    figure.legend(loc="outside lower center", ncols=3)
    return figure
