"""The curve of a training run."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dpanc.report.style import KEPT, MUTED, NOISE, PALETTE, new_figure, plot_style


@plot_style()
def training_curve(log: Mapping[str, Sequence[float]]) -> Figure:
    """The log's columns against the step, with a dot on the epoch that is kept."""
    figure, best = new_figure(9, 3), int(np.argmin(log["validation_loss"]))
    panels = (
        ("Loss", "validation_loss", PALETTE[0]),
        ("NR (dB)", "nr", NOISE),
        ("Distortion (dB)", "distortion", KEPT),
    )
    for axes, (title, column, colour) in zip(figure.subplots(1, 3), panels, strict=True):
        axes.plot(log["step"], log[column], "o-", markevery=[best], color=colour, label="validation")
        axes.set(title=title, xlabel="Step")
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    figure.axes[0].plot(log["step"], log["training_loss"], color=MUTED, linewidth=1, label="training")
    figure.axes[0].legend()
    return figure
