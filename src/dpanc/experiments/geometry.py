"""Figure 2: the ring from above."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from dpanc.device.presets import RING_RADIUS, RING_SPEAKER_AZIMUTH, RING_SPEAKER_DISTANCE
from dpanc.experiments.example import DIRECTIONS
from dpanc.experiments.section import Section
from dpanc.experiments.study import Study
from dpanc.report.style import INK, KEPT, METHOD_COLOURS, NOISE, RULE, new_figure, plot_style


def run(study: Study, section: Section) -> None:
    count = study.device.channels
    references = {f"reference {k}": _place(360 * k / count, RING_RADIUS) for k in range(count)}
    parts = references | {"error microphone": 0j, "loudspeaker": _place(RING_SPEAKER_AZIMUTH, RING_SPEAKER_DISTANCE)}
    section.figure(
        "fig2",
        _draw(list(references.values()), parts["loudspeaker"]),
        "The ring from above, with the two directions of Figure 3. Azimuth runs counter-clockwise from +x.",
        ["part", "x_metres", "y_metres"],
        [[name, round(place.real, 6), round(place.imag, 6)] for name, place in parts.items()],
    )


def _place(azimuth: float, distance: float) -> complex:
    return complex(distance * np.exp(1j * np.deg2rad(azimuth)))


@plot_style()
def _draw(references: list[complex], loudspeaker: complex) -> Figure:
    figure = new_figure(7, 4)
    axes = figure.subplots()
    axes.add_patch(Circle((0, 0), RING_RADIUS, fill=False, color=RULE, linewidth=1.5))
    axes.plot(np.real(references), np.imag(references), "o", color=METHOD_COLOURS[0], label="Reference microphones")
    for channel, place in enumerate(references):
        axes.text(0.87 * place.real, 0.87 * place.imag, str(channel), ha="center", va="center")
    axes.plot(0, 0, "P", color=INK, markersize=8, label="Error microphone")
    axes.plot(loudspeaker.real, loudspeaker.imag, "s", color=METHOD_COLOURS[1], markersize=8, label="Loudspeaker")
    for name, azimuth, colour in zip(("Desired sound", "Noise"), DIRECTIONS, (KEPT, NOISE), strict=True):
        start, step = _place(azimuth, 0.34), _place(azimuth, -0.1)
        label = f"{name}, from {azimuth:g}°"
        axes.arrow(
            start.real,
            start.imag,
            step.real,
            step.imag,
            width=0.005,
            length_includes_head=True,
            color=colour,
            label=label,
        )
    axes.set(aspect="equal", xlabel="x, ahead (m)", ylabel="y, to the left (m)", xlim=(-0.26, 0.36), ylim=(-0.24, 0.36))
    axes.legend(loc="center left", bbox_to_anchor=(1.02, 0.5))
    return figure
