"""Figure 7: the sound stays the same, and only the stated direction turns."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from dpanc.dsp.arrays import Array
from dpanc.experiments.cases import Case, Cases, Layout
from dpanc.experiments.entrants import COLUMNS, PAPER_LABEL, PAPER_ORIGIN, Entrant
from dpanc.experiments.measures import floored
from dpanc.experiments.section import Section
from dpanc.experiments.study import Study
from dpanc.metrics import measure
from dpanc.report.style import KEPT, MUTED, NOISE, new_figure, plain, plot_style

SOURCES = (0.0, 135.0)
_NAMES = tuple(f"{metric}_{source:g}" for metric in ("attenuation", "distortion") for source in SOURCES)


def run(study: Study, section: Section) -> None:
    stated, scenes = (np.arange(0, 360, 15.0), 3) if study.quick else (np.arange(0, 360, 7.5), 32)
    layouts = tuple(
        Layout(f"{angle:g}°", "gaussian", "gaussian", *SOURCES, stated=float(angle), scene=scene)
        for angle in stated
        for scene in range(scenes)
    )
    entrants = [study.solver(), study.network(), *study.own]
    results = study.evaluate(Cases(study.device, study.corpus, layouts, snr=0, seed=study.seed), entrants, by_source)
    means = {one: np.array([results.point_means(one.label, name, len(stated)) for name in _NAMES]) for one in entrants}
    section.figure(
        "fig7",
        _draw(stated, means),
        f"Means over {scenes} scenes with equal Gaussian sources at 0° and 135°.",
        [*COLUMNS, "stated_azimuth", *_NAMES],
        [[*one.columns, angle, *point] for one in entrants for angle, point in zip(stated, means[one].T, strict=True)],
    )
    first, second = (int(np.flatnonzero(stated == source)[0]) for source in SOURCES)
    rows = [[one.label, *means[one][[2, 1, 3, 0], [first, first, second, second]], one.origin] for one in entrants]
    rows.append([PAPER_LABEL, *["about -10", "over 24"] * 2, PAPER_ORIGIN])
    header = [
        "Method",
        "0° kept: its distortion",
        "135° down by",
        "135° kept: its distortion",
        "0° down by",
        "Training",
    ]
    section.table("fig7_aligned", header, rows, "In dB.")
    section.failures(results)


def by_source(taps: Array, case: Case) -> dict[str, float]:
    """Each source's attenuation and distortion, with no sensor noise."""
    first, second = case.noiseless.desired, case.noiseless.noise
    one, other = (
        floored(measure(taps, case.device, *parts, skip=case.lead_in).scores())
        for parts in ((first, second), (second, first))
    )
    return dict(zip(_NAMES, (one["nr"], other["nr"], other["distortion"], one["distortion"]), strict=True))


@plot_style()
def _draw(stated: Array, means: Mapping[Entrant, Array]) -> Figure:
    figure = new_figure(9, 2.4 * len(means) + 0.5)
    panels = figure.subplots(len(means), 2, sharex=True, sharey="col", squeeze=False)
    centred = (stated + 120) % 360 - 120  # so that neither source lies on the edge
    order = centred.argsort()
    for row, (one, values) in zip(panels, means.items(), strict=True):
        for axes, title, pair in zip(row, ("attenuation", "distortion"), values.reshape(2, 2, -1), strict=True):
            for source, curve, colour in zip(SOURCES, pair, (KEPT, NOISE), strict=True):
                axes.plot(centred[order], curve[order], color=colour, label=f"Source at {source:g}°")
                axes.axvline(source, color=MUTED, linewidth=0.8, linestyle=":")
            axes.set(title=f"{plain(one.label)}: {title}", ylabel="dB", xticks=range(-90, 240, 45))
    for axes in panels[-1]:
        axes.set_xlabel("Stated direction (°)")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure
