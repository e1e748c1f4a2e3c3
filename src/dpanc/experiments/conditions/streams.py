"""The `Controller` in closed loop, in scenes that change and on hardware that is not as described."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from dpanc.dsp.arrays import Array
from dpanc.dsp.spectra import decibels
from dpanc.experiments.conditions import redesigned
from dpanc.experiments.conditions.trial import CHANGE, FRAME, FRAMES, FXLMS_INTERVAL, SECONDS, Condition, frame_powers
from dpanc.experiments.entrants import COLUMNS
from dpanc.experiments.measures import DISTORTION_FLOOR_DB
from dpanc.experiments.section import Section
from dpanc.experiments.study import Study
from dpanc.report.style import METHOD_COLOURS, new_figure, plain, plot_style
from dpanc.simulation import Hardware, Outage

SCORED_FROM = 3.0
_CASES, _QUICK_CASES = 12, 1


DRIFTED = Condition("Path +2 dB, ¼ sample late", hardware=Hardware(secondary_gain=2, secondary_delay=1 / 32000))
SCORED = (
    Condition("Still noise"),
    Condition("Noise circling at 20°/s", speed=20),
    DRIFTED,
    Condition("Feedback, known", device="ring6-feedback"),
    Condition("Feedback, 1 dB more than known", device="ring6-feedback", hardware=Hardware(feedback_gain=1)),
    Condition(f"A microphone dies at {CHANGE:g} s", hardware=Hardware(outages=[Outage(CHANGE, channels=[0])])),
)
# These are timed, so their noise has no pauses.
STARTS = Condition("A noise starts", "gaussian", starts=True)
JUMPS = Condition("A noise jumps by 90°", "gaussian", jumps=90)
INVERTED = Condition("Path inverted", "gaussian", hardware=Hardware(secondary_inverted=True))


def settling_seconds(settled: Array) -> Array:
    """For (..., frames) truths: when the last false frame ends, or infinity if that is in the last half second."""
    ends = (np.arange(1, settled.shape[-1] + 1) * ~settled).max(axis=-1) * FRAME
    return np.where(ends > settled.shape[-1] * FRAME - 0.5, np.inf, ends)


def add_streams(study: Study, section: Section) -> None:
    entrants = [study.solver(), study.network(), study.ssanc(), study.fxlms(), *study.own]
    conditions, count = (*SCORED, STARTS, JUMPS, INVERTED), _QUICK_CASES if study.quick else _CASES
    tasks = [(condition, (study.seed, index)) for condition in conditions for index in range(count)]
    found = study.map(partial(frame_powers, entrants, study.corpus), tasks, "Streams")
    powers = dict(zip((one.name for one in conditions), np.split(np.array(found), len(conditions)), strict=True))
    labels = [one.label for one in entrants]
    section.text(
        f"Each method now drives a Controller that hears the error microphone, for {SECONDS:g} s of speech in noise at "
        "−10 dB SNR. So all of them have its limiter, feedback neutralisation, path correction and muting. FxLMS "
        f"passes on its taps every {1000 * FXLMS_INTERVAL:g} ms. A method that cannot track, such as SSANC, designs "
        f"afresh from each {redesigned.SECONDS:g} s."
    )
    section.table(
        "conditions_streams",
        ["Controller", *labels],
        [[one.name, *_scores(powers[one.name])] for one in SCORED],
        f"NR / distortion in dB from {SCORED_FROM:g} s on, means of {count} scenes that the rows share.",
    )
    fall = {name: decibels(one[:, :, :, 0], one[:, :, :, 1]) for name, one in powers.items()}
    after = np.s_[:, :, 0, round(CHANGE / FRAME) :]
    timed = {
        f"{STARTS.name}: NR stays over 20 dB after": fall[STARTS.name][after] > 20,
        f"{JUMPS.name}: NR stays over 20 dB after": fall[JUMPS.name][after] > 20,
        f"{INVERTED.name}: the level stays within 1 dB of no control after": np.abs(fall[INVERTED.name][:, :, 2]) < 1,
    }
    section.table(
        "conditions_recovery",
        ["Recovery", *labels],
        [[name, *map(_times, settling_seconds(settled).T)] for name, settled in timed.items()],
        f"Seconds: the median of {count} scenes with white noise, and the worst. Judged in frames of "
        f"{1000 * FRAME:g} ms. The secondary path is inverted from the start.",
    )
    curves = {one.name: np.median(fall[one.name][:, :, 0], axis=0) for one in (JUMPS, DRIFTED, INVERTED)}
    seconds = FRAME * np.arange(1, FRAMES + 1)
    section.figure(
        "conditions_time",
        _draw(seconds, labels, curves),
        f"The median of {count} scenes.",
        [*COLUMNS, "condition", "seconds", "nr"],
        [
            [*one.columns, name, round(at, 3), nr]
            for name, by_entrant in curves.items()
            for one, curve in zip(entrants, by_entrant, strict=True)
            for at, nr in zip(seconds, curve, strict=True)
        ],
    )


def _scores(powers: Array) -> list[str]:
    sums = powers[..., round(SCORED_FROM / FRAME) :].sum(axis=-1)
    nr, kept = decibels(sums[:, :, :2, 0], sums[:, :, :2, 1]).T
    distortion = np.maximum(-kept, DISTORTION_FLOOR_DB)
    means = zip(nr.mean(axis=1), distortion.mean(axis=1), strict=True)
    return ["failed" if np.isnan(one) else f"{one:z.1f} / {other:z.1f}" for one, other in means]


def _times(seconds: Array) -> str:
    median, worst = (f"{value:.2f}" if value < np.inf else "never" for value in (np.median(seconds), seconds.max()))
    return median if median == "never" else f"{median} ({worst})"


@plot_style()
def _draw(seconds: Array, labels: Sequence[str], curves: dict[str, Array]) -> Figure:
    figure = new_figure(9, 3.4)
    panels = figure.subplots(1, len(curves), sharey=True)
    for axes, (title, by_entrant) in zip(panels, curves.items(), strict=True):
        for index, (label, curve) in enumerate(zip(labels, by_entrant, strict=True)):
            colour = METHOD_COLOURS[index % len(METHOD_COLOURS)]
            axes.plot(seconds, curve, color=colour, linewidth=1.2, label=plain(label), zorder=len(labels) + 2 - index)
        axes.set(title=title, xlabel="Time (s)", xlim=(0, SECONDS))
    panels[0].set(ylabel="Noise reduction (dB)")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper left", ncols=4)
    return figure
