"""A device's check as a page."""

import numpy as np
from matplotlib.figure import Figure

from dpanc.hardware.check import DeviceCheck, separability
from dpanc.hardware.check_tables import headline, tables
from dpanc.report.page import Page
from dpanc.report.style import INK, KEPT, MUTED, NOISE, new_figure, plot_style

_KNOWN = "Each figure is the solver's for a scene that is known exactly: white sounds, and sensor noise 30 dB down."


def check_page(check: DeviceCheck, findings: list[str]) -> Page:
    """The findings, then figures, then the tables behind them."""
    device = check.device
    page = Page(
        f"What {device.name} can do",
        f"{device.channels} references at {device.sample_rate} Hz, {device.filter_length} taps, "
        f"{device.band[0]:g}–{device.band[1]:g} Hz, keeping {', '.join(map(str, check.keep))}°.",
    )
    page.cards({label: value.replace("-", "−") for label, value in headline(check).items()})
    for finding in findings:
        page.note(finding)
    page.heading("By direction")
    page.figure(
        _direction_figure(check),
        "The margin is the earliest reference's lead less the secondary path's delay. Where it is negative, "
        f"only sound that can be predicted is cancelled. {_KNOWN}",
    )
    page.heading("Telling directions apart")
    page.figure(
        _separability_figure(check),
        "Separability η from the kept direction. Where it is near 1 the references hear both directions alike, so "
        "cancelling one distorts the other. The line is η² = ½.",
    )
    if len(check.by_latency.values):
        page.heading("Latency and taps")
        page.figure(_cost_figure(check), f"Means over up to eight noise directions. {_KNOWN}")
    page.heading("Tables")
    for caption, header, rows in tables(check):
        page.table(header, rows, caption)
    return page


@plot_style()
def _direction_figure(check: DeviceCheck) -> Figure:
    figure = new_figure(9, 3.2)
    margin, best = figure.subplots(1, 2)
    dots = {
        "marker": "o",
        "markersize": 3,
        "linestyle": "-" if check.device.field.serves(np.arange(360.0)).all() else "",
    }
    margin.plot(check.azimuths, check.margins * 1e6, **dots)
    margin.set(title="Causality margin", ylabel="µs")
    sweep = check.by_direction
    best.plot(sweep.values, sweep.nr, color=NOISE, label="Noise reduction", **dots)
    best.plot(sweep.values, sweep.distortion, color=KEPT, label="Distortion", **dots)
    best.set(title="At best", ylabel="dB", visible=bool(len(sweep.values)))
    if len(sweep.values):
        figure.legend(loc="outside upper right", ncols=2)
    for axes in (margin, best):
        axes.axhline(0, color=MUTED, linewidth=0.9)
        axes.set(xlabel="Noise from (degrees)", xlim=(-5, 360), xticks=range(0, 361, 45))
    return figure


@plot_style()
def _separability_figure(check: DeviceCheck) -> Figure:
    device, kept = check.device, check.keep[0].centre
    offsets, frequencies = np.arange(-180, 181, 2.0), np.linspace(*device.band, 120)
    known = device.field.serves(kept + offsets)
    eta = np.full((len(offsets), len(frequencies)), np.nan)
    eta[known] = separability(device, kept, kept + offsets[known], frequencies)
    figure = new_figure(9, 3.4)
    axes = figure.subplots()
    figure.colorbar(axes.pcolormesh(offsets, frequencies, eta.T, vmin=0, vmax=1, cmap="Blues"), label="η")
    if np.nanmin(eta) < 0.5**0.5:
        axes.contour(offsets, frequencies, eta.T, [0.5**0.5], colors=INK, linewidths=0.9)
    axes.set(xlabel=f"Degrees to the left of {kept:g}°", ylabel="Frequency (Hz)", xticks=range(-180, 181, 45))
    return figure


@plot_style()
def _cost_figure(check: DeviceCheck) -> Figure:
    figure = new_figure(9, 3.2)
    latency, taps = figure.subplots(1, 2, sharey=True)
    for axes, sweep, scale in ((latency, check.by_latency, 1e6), (taps, check.by_taps, 1)):
        axes.plot(sweep.values * scale, sweep.nr, "o-", markersize=3, color=NOISE, label="Noise reduction")
        axes.plot(sweep.values * scale, sweep.distortion, "o-", markersize=3, color=KEPT, label="Distortion")
    latency.set(title="What latency costs", xlabel="Added latency (µs)", ylabel="dB")
    taps.set(title="What each tap budget gives", xlabel="Taps for each reference", xscale="log")
    taps.set_xticks(check.by_taps.values, map(str, check.by_taps.values))
    taps.minorticks_off()
    taps.legend()
    return figure
