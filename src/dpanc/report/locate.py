"""The plot of `dpanc locate`."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter1d

from dpanc.analysis.locate import Locations
from dpanc.report.style import METHOD_COLOURS, NOISE, RIM_MARK, compass, new_figure, plot_style


@plot_style()
def locate_figure(found: Locations, *, start: float = 0.0) -> Figure:
    """The evidence for each direction, seen from above and over time, which begins at `start` seconds."""
    figure = new_figure(9, 4.1)
    grid = figure.add_gridspec(1, 2, width_ratios=(4, 5))
    polar: Any = figure.add_subplot(grid[0], projection="polar")
    angles, evidence = np.deg2rad(np.arange(361)), np.sqrt(np.append(found.spectrum, found.spectrum[0]))
    polar.plot(angles, evidence, color=METHOD_COLOURS[0])
    polar.fill_between(angles, 0, evidence, color=METHOD_COLOURS[0], alpha=0.15, linewidth=0)
    for azimuth in found.azimuths:
        polar.plot(np.deg2rad(azimuth), 1.1, color=NOISE, **RIM_MARK)
    compass(polar)
    polar.set(ylim=(-0.1, 1.1), yticks=[0, 0.5], yticklabels=[], title="Sources, seen from above")

    # Centred so that no source lies on the edge of the plot, where it would be cut in two.
    edge = min(
        range(0, -360, -45), key=lambda angle: round(found.spectrum[np.arange(angle - 20, angle + 20) % 360].max(), 1)
    )
    rows = np.roll(gaussian_filter1d(found.timeline, 2.5, axis=1, mode="wrap"), -edge, axis=1)
    over_time = figure.add_subplot(grid[1])
    extent = (start, start + found.seconds, edge - 0.5, edge + 359.5)
    over_time.imshow(np.sqrt(rows.T), cmap="Blues", vmin=0, origin="lower", aspect="auto", extent=extent)
    ticks = range(edge, edge + 360, 45)
    over_time.set_yticks(ticks, [f"{tick % 360}°" for tick in ticks])
    for azimuth in found.azimuths:
        height = edge + (azimuth - edge) % 360
        label = f" {round(azimuth) % 360}°"
        over_time.text(extent[1], height, label, color=NOISE, fontweight="bold", verticalalignment="center")
    over_time.set(title="When each is heard", xlabel="Time (s)")
    over_time.grid(False)
    return figure
