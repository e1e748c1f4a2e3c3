"""Plots of what a bank does: over time, by frequency and by direction."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure, FigureBase
from numpy.lib.stride_tricks import sliding_window_view

from dpanc.bank import FilterBank
from dpanc.dsp.arrays import Array
from dpanc.dsp.spectra import decibels, fractional_octaves, in_band
from dpanc.metrics import EarSpectra, directional_power
from dpanc.report.style import (
    INK,
    KEPT,
    METHOD_COLOURS,
    MUTED,
    NOISE,
    RIM_MARK,
    SPECTROGRAM_COLOURS,
    compass,
    frequency_axis,
    new_figure,
    plain,
    plot_style,
)

_FRAME_SECONDS = 0.048
_MAX_FRAMES = 300
_SPECTROGRAM_RANGE_DB = 55
_POLAR_FLOOR_DB = -35
_EMPTY_BAND = 1e-5  # of a sound's power; a ratio in such a band would be one of leakage


@plot_style()
def spectrograms(signals: Mapping[str, Array], sample_rate: int, *, top: float | None = None) -> Figure:
    """(n,) signals side by side under their titles, on one colour scale, up to `top` hertz."""
    figure = new_figure(9, 3)
    draw_spectrograms(figure, signals, sample_rate, top=top)
    return figure


def draw_spectrograms(figure: FigureBase, signals: Mapping[str, Array], sample_rate: int, *, top: float | None) -> None:
    """`spectrograms` into a figure or a part of one."""
    frame = 2 * round(_FRAME_SECONDS * sample_rate / 2)
    frequencies = np.fft.rfftfreq(frame, 1 / sample_rate)
    shown = frequencies <= (top or sample_rate / 2)
    powers = [_short_time_power(signal, frame)[shown] for signal in signals.values()]
    loudest = max(np.quantile(power, 0.999) for power in powers) or 1.0
    panels = figure.subplots(1, len(signals), sharey=True, squeeze=False)[0]
    for axes, (title, signal), power in zip(panels, signals.items(), powers, strict=True):
        image = axes.imshow(
            decibels(power, loudest),
            cmap=SPECTROGRAM_COLOURS,
            vmin=-_SPECTROGRAM_RANGE_DB,
            vmax=0,
            origin="lower",
            aspect="auto",
            interpolation="nearest",  # smoothing would more than double the file
            extent=(0, len(signal) / sample_rate, 0, frequencies[shown][-1] / 1000),
        )
        axes.set(title=plain(title), xlabel="Time (s)")
        axes.grid(False)
    panels[0].set_ylabel("Frequency (kHz)")
    figure.colorbar(image, ax=list(panels), label="Level (dB)", pad=0.015, aspect=24).outline.set(visible=False)


def _short_time_power(signal: Array, frame: int) -> Array:
    frames = sliding_window_view(np.pad(signal, frame // 2), frame)
    hop = max(frame // 2, len(frames) // _MAX_FRAMES)
    return np.abs(np.fft.rfft(frames[::hop] * np.hanning(frame))).T ** 2


def banded(spectra: EarSpectra, per_octave: int) -> tuple[Array, Array, Array]:
    """Centres in hertz, NR and distortion, each (B,). A figure is NaN in a band that its sound leaves empty."""
    centres, members = fractional_octaves(spectra.frequencies, per_octave=per_octave)
    nr, distortion = np.array([(scores.nr, scores.distortion) for scores in map(spectra.scores, members)]).T
    for figures, power in ((nr, spectra.noise_before), (distortion, spectra.desired_before)):
        figures[members @ power <= _EMPTY_BAND * power.sum()] = np.nan
    return centres, nr, distortion


@plot_style()
def frequency_figure(results: Mapping[str, EarSpectra]) -> Figure:
    """Noise reduction and distortion in third-octaves, a line for each label."""
    figure = new_figure(9, 3.1)
    reduction, distortion = figure.subplots(1, 2)
    for index, (label, spectra) in enumerate(results.items()):
        centres, nr, change = banded(spectra, 3)
        line = {"color": METHOD_COLOURS[index % len(METHOD_COLOURS)], "marker": "o", "markersize": 3}
        reduction.plot(centres, nr, label=plain(label), **line)
        distortion.plot(centres, np.maximum(change, -60), **line)
    for axes, title in ((reduction, "Noise reduction: higher is better"), (distortion, "Distortion: lower is better")):
        frequency_axis(axes, centres[0] / 1.15, centres[-1] * 1.15)
        axes.axhline(0, color=MUTED, linewidth=0.9)
        axes.set(title=title, ylabel="dB")
    if len(results) > 1:
        reduction.legend(loc="best")
    return figure


@plot_style()
def direction_figure(banks: Mapping[str, FilterBank], noise_directions: Sequence[float] = ()) -> Figure:
    """For each bank, under its title: the level at the ear of white sound from each direction, control on over off."""
    figure = new_figure(max(4.5 * len(banks), 6), 4.9)
    panels = figure.subplots(1, len(banks), subplot_kw={"projection": "polar"}, squeeze=False)[0]
    for axes, (title, bank) in zip(panels, banks.items(), strict=True):
        draw_directions(axes, bank, noise_directions)
        axes.set_title(plain(title), loc="center")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3 * len(banks))
    return figure


def draw_directions(axes: Any, bank: FilterBank, noise_directions: Sequence[float], *, octaves: bool = True) -> None:
    """One panel of `direction_figure` on polar axes. Directions that the device does not know are left blank."""
    device = bank.device
    azimuths = np.union1d(np.union1d(device.field.directions(2), np.arange(0, 361, 2)), np.mod(noise_directions, 360))
    known = device.field.serves(azimuths)
    frequencies = np.fft.rfftfreq(device.sample_rate // 16, 1 / device.sample_rate)
    frequencies = frequencies[in_band(frequencies, device.band)]
    before, after, _ = directional_power(bank.taps, device, azimuths[known], frequencies)

    def change(low: float, high: float) -> Array:
        bins, level = in_band(frequencies, (low, high)), np.full(len(azimuths), np.nan)
        level[known] = decibels(after[:, bins].sum(axis=1), before[:, bins].sum(axis=1))
        return np.asarray(np.maximum(level, _POLAR_FLOOR_DB))

    angles, whole = np.deg2rad(azimuths), change(*device.band)
    axes.plot(angles, whole, color=METHOD_COLOURS[0], linewidth=2.2, zorder=3, label="Whole band")
    axes.fill_between(angles, _POLAR_FLOOR_DB, whole, color=METHOD_COLOURS[0], alpha=0.1, linewidth=0)
    highest = np.nanmax(whole)
    for centre, colour in zip((250, 1000) if octaves else (), METHOD_COLOURS[1:], strict=False):
        if device.band[0] <= centre <= device.band[1]:
            level = change(centre / 2**0.5, centre * 2**0.5)
            axes.plot(angles, level, color=colour, linewidth=1.1, label=f"{centre} Hz octave")
            highest = max(highest, np.nanmax(level))
    rim = 5 * np.ceil(max(highest, 0) / 5 + 0.5)
    axes.plot(angles, np.zeros_like(angles), color=INK, linewidth=0.9, linestyle=(0, (3, 3)), label="Unchanged")
    for sector in bank.keep:
        edge = np.deg2rad(sector.start + np.linspace(-1, sector.width + 1, 90))
        axes.fill_between(edge, _POLAR_FLOOR_DB, rim, color=KEPT, alpha=0.2, linewidth=0)
    kept = [sector.centre for sector in bank.keep]
    for label, colour, directions in (("Kept", KEPT, kept), ("Noise", NOISE, noise_directions)):
        if len(directions):
            axes.plot(np.deg2rad(directions), [rim] * len(directions), color=colour, label=label, **RIM_MARK)
    compass(axes)
    rings = np.arange(-30, rim, 10)
    axes.set(yticks=rings, yticklabels=[], ylim=(_POLAR_FLOOR_DB, rim))
    backing = {"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 0.8}
    for ring in rings:  # tick labels would lie under the curves
        label = f"{ring:+g} dB".replace("-", "−") if ring else "0 dB"
        axes.text(np.deg2rad(195), ring, label, color=MUTED, fontsize=7.5, va="center", bbox=backing, zorder=5)


@plot_style()
def overview_figure(bank: FilterBank, before: Array, after: Array, noise_directions: Sequence[float]) -> Figure:
    """One picture: the (n,) sound at the ear before and after, and the bank by direction."""
    figure = new_figure(9, 2.9)
    left, right = figure.subfigures(1, 2, width_ratios=(2.1, 1), squeeze=False)[0]
    signals = {"At the ear, control off": before, "Control on": after}
    draw_spectrograms(left, signals, bank.sample_rate, top=bank.device.band[1])
    polar = right.add_subplot(projection="polar")
    draw_directions(polar, bank, noise_directions, octaves=False)
    polar.set_thetagrids(range(0, 360, 90))
    polar.set_title("Level change by direction", loc="center")
    marks = polar.get_legend_handles_labels()
    right.legend(marks[0][2:], marks[1][2:], loc="lower right", handletextpad=0, borderaxespad=0)
    return figure
