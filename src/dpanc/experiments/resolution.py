"""Figure 5: what is left of each method as the noise nears the kept direction."""

from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from dpanc.dsp.arrays import Array
from dpanc.experiments.cases import Cases, paper_layouts
from dpanc.experiments.entrants import COLUMNS, PAPER_LABEL, PAPER_ORIGIN, Entrant
from dpanc.experiments.section import Section
from dpanc.experiments.study import Study
from dpanc.report.style import INK, METHOD_COLOURS, new_figure, plain, plot_style

_PAIRS = ((0.1, 1e3), (1.0, 1e4))  # λ, and the r_f that the paper sets against it
_PUBLISHED = {0: "21.5 / -0.6", 30: "23.3 / -9.4"}


def run(study: Study, section: Section) -> None:
    separations, count = (range(0, 91, 15), 11) if study.quick else (range(0, 91, 5), 64)
    layouts = tuple(
        replace(layout, separation=float(separation), scene=scene)
        for separation in separations
        for scene, layout in enumerate(paper_layouts(study.corpus, count))
    )
    columns = [
        [study.solver(weight), study.network(weight), *study.own_at(weight), study.ssanc(r_f)] for weight, r_f in _PAIRS
    ]
    entrants = list(dict.fromkeys(entrant for column in columns for entrant in column))
    results = study.evaluate(Cases(study.device, study.corpus, layouts, seed=study.seed), entrants)
    means = {
        one: np.stack([results.point_means(one.label, name, len(separations)) for name in ("nr", "distortion")], axis=1)
        for one in entrants
    }
    section.figure(
        "fig5",
        _draw(separations, columns, means),
        f"Means over {count} cases of the main evaluation's groups at each separation, at −10 dB SNR.",
        [*COLUMNS, "separation", "nr", "distortion"],
        [
            [*one.columns, angle, *point]
            for one in entrants
            for angle, point in zip(separations, means[one], strict=True)
        ],
    )
    rows = [
        [
            one.label,
            *("{:z.1f} / {:z.1f}".format(*means[one][separations.index(angle)]) for angle in _PUBLISHED),
            one.origin,
        ]
        for one in entrants
    ]
    rows.append([PAPER_LABEL, *_PUBLISHED.values(), PAPER_ORIGIN])
    header = ["Method", *(f"{angle}° apart" for angle in _PUBLISHED), "Training"]
    section.table("fig5_points", header, rows, "NR / distortion, dB.")
    section.text(
        "Sound from the kept direction alone may be a quiet scene or a noise behind the talker, and the references "
        "cannot tell which. The solver and the shipped network leave it alone; the paper's recipe learns to cancel it."
    )
    section.failures(results)


@plot_style()
def _draw(separations: range, columns: list[list[Entrant]], means: dict[Entrant, Array]) -> Figure:
    figure = new_figure(9, 5.4)
    panels = figure.subplots(2, len(columns), sharex=True, sharey="row")
    for (top, bottom), entrants in zip(panels.T, columns, strict=True):
        for index, one in enumerate(entrants):
            colour = INK if one is entrants[-1] else METHOD_COLOURS[index % len(METHOD_COLOURS)]
            for axes, values in zip((top, bottom), means[one].T, strict=True):
                axes.plot(separations, values, marker="o", markersize=3, color=colour, label=plain(one.label))
        top.legend(loc="lower right")
        bottom.set(xlabel="Angle between the sources (°)", xticks=range(0, 91, 15))
    panels[0, 0].set(title="Moderate setting", ylabel="Noise reduction (dB)")
    panels[0, 1].set(title="Preserving setting")
    panels[0, 0].set_ylim(bottom=min(panels[0, 0].get_ylim()[0], 0))  # room for the legends
    panels[1, 0].set(ylabel="Distortion (dB)")
    return figure
