"""Plots of a controller over time."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dpanc.directions import Keep
from dpanc.dsp.arrays import Array
from dpanc.report.style import INK, KEPT, METHOD_COLOURS, MUTED, NOISE, new_figure, plain, plot_style

Curve = Sequence[float | None]


@plot_style()
def directions_over_time(
    seconds: Array, found: Sequence[Sequence[float]], kept: Sequence[Keep], truth: Sequence[Array] = ()
) -> Figure:
    """The noise directions `found` and the directions `kept` at each of `seconds` (T,).

    Each of `truth` is a simulated noise's azimuth at those times, NaN while it is silent.
    """
    figure = new_figure(9, 3.2)
    axes = figure.subplots()
    starts = np.append(0, seconds[:-1])
    changes = [0, *(index for index in range(1, len(kept)) if kept[index] != kept[index - 1]), len(kept)]
    for first, end in pairwise(changes):
        for sector in kept[first]:
            for low in (sector.start - 360, sector.start, sector.start + 360):
                span = [starts[first], seconds[end - 1]]
                axes.fill_between(span, low - 3, low + sector.width + 3, color=KEPT, alpha=0.45, lw=0, label="Kept")
    for azimuths in truth:
        unbroken = np.where(np.abs(np.diff(azimuths, prepend=azimuths[0])) > 180, np.nan, azimuths)
        axes.plot(seconds, unbroken, color=INK, alpha=0.2, linewidth=6, solid_capstyle="butt", label="True noise")
    points = [(at, azimuth) for at, directions in zip(seconds, found, strict=True) for azimuth in directions]
    if points:
        axes.plot(*np.transpose(points), ".", color=NOISE, markersize=4, label="Noise found")
    axes.set(xlim=(0, seconds[-1]), ylim=(-8, 368), yticks=range(0, 361, 90), xlabel="Time (s)", ylabel="Azimuth (°)")
    _legend(figure, axes)
    return figure


@plot_style()
def levels_over_time(seconds: Array, curves: Mapping[str, Curve], muted: Sequence[bool] = ()) -> Figure:
    """Curves in dB under their labels, with gaps where they are None, over the times that were `muted`."""
    figure = new_figure(9, 3.2)
    axes = figure.subplots()
    for index, (label, curve) in enumerate(curves.items()):
        colour = METHOD_COLOURS[index % len(METHOD_COLOURS)]
        values = np.clip(np.array(curve, dtype=float), -50, 50)
        axes.plot(seconds, values, color=colour, linewidth=1.4, marker="." * (len(seconds) < 8), label=plain(label))
    if any(muted):
        band: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "step": "pre", "linewidth": 0}
        axes.fill_between(np.append(0, seconds), 0, [muted[0], *muted], color=NOISE, alpha=0.12, label="Muted", **band)
    axes.axhline(0, color=MUTED, linewidth=0.9)
    axes.set(xlim=(0, seconds[-1]), xlabel="Time (s)", ylabel="dB")
    _legend(figure, axes)
    return figure


def _legend(figure: Figure, axes: Axes) -> None:
    handles, labels = axes.get_legend_handles_labels()
    once = dict(zip(labels, handles, strict=True))
    figure.legend(list(once.values()), list(once), loc="outside upper left", ncols=max(len(once), 1))
