"""Figure 3: one scene, to look at and to listen to."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from dpanc.dsp.arrays import Array
from dpanc.dsp.spectra import decibels
from dpanc.experiments.cases import Case, Layout, sound_of
from dpanc.experiments.entrants import COLUMNS, Entrant, control_off
from dpanc.experiments.measures import three_metrics
from dpanc.experiments.section import Section
from dpanc.experiments.study import Study
from dpanc.metrics import at_ear
from dpanc.report.style import KEPT, MUTED, SPECTROGRAM_COLOURS, new_figure, plain, plot_style
from dpanc.simulation import Scene, Source

DIRECTIONS = (0.0, 90.0)
_SECONDS, _OBSERVED_SECONDS, _ENVELOPE_SECONDS = 2.0, 0.5, 0.01
_NOISE_CLASSES = ("air_conditioner", "fan")
_RANGE_DB = 60


def run(study: Study, section: Section) -> None:
    case, rate = _case(study), study.device.sample_rate
    off = Entrant("Off", control_off)
    published = {
        off: None,
        Entrant("Wiener", "wiener"): "27.1 / -0.1",
        Entrant("Hear-through", "hear-through"): "19.6 / 4.9",
        study.ssanc(): "18.5 / -19.3",
        study.network(): "24.2 / -18.1",
        study.solver(): None,
    } | dict.fromkeys(study.own)
    heard, rows = {}, []
    for entrant, printed in published.items():
        taps = entrant.attempt(case, {})
        if isinstance(taps, str):
            section.note(f"{entrant.label} failed on this scene. {taps}")
            continue
        heard[entrant] = np.stack(
            [at_ear(taps, study.device, part) for part in (case.scored.desired, case.scored.noise)]
        )
        if entrant is not off:
            found = three_metrics(taps, case)
            rows.append([entrant.label, f"{found['nr']:z.1f} / {found['distortion']:z.1f}", printed, entrant.origin])

    frame = round(_ENVELOPE_SECONDS * rate)
    envelopes = {one: np.sqrt(np.mean(parts[0].reshape(-1, frame) ** 2, axis=1)) for one, parts in heard.items()}
    times = (np.arange(len(envelopes[off])) + 0.5) * _ENVELOPE_SECONDS
    section.figure(
        "fig3",
        _draw(heard, times, envelopes, envelopes[off], rate),
        f"An alarm at 0° and {case.layout.noise} at 90°, at −10 dB SNR, with banks from the first 0.5 s. "
        f"All spectrograms share one scale of {_RANGE_DB} dB. The grey envelope is that with control off.",
        [*COLUMNS, "seconds", "desired_rms"],
        [
            [*one.columns, *point]
            for one, levels in envelopes.items()
            for point in zip(times.round(3), levels, strict=True)
        ],
    )
    caption = "In dB, on the last 1.5 s. The paper's two recordings are not ours."
    section.table("fig3_scores", ["Method", "NR / distortion", "Published", "Training"], rows, caption)
    clips = {"The alarm alone": heard[off][0]} | {one.label: parts.sum(axis=0) for one, parts in heard.items()}
    section.audio(clips, rate, "At the ear, all at one playback gain.")


def _case(study: Study) -> Case:
    found = [label for label in _NOISE_CLASSES if label in study.corpus.labels("noise")]
    layout = Layout("example", "alarm", f"noise/{found[0]}" if found else "noise", *DIRECTIONS)
    desired, noise = (
        Source(sound_of(study.corpus, kind), azimuth, name=kind)
        for kind, azimuth in zip((layout.desired, layout.noise), DIRECTIONS, strict=True)
    )
    scene = Scene(study.device, desired, noise, duration=_SECONDS, seed=study.seed)
    sound, observed = scene.render(), round(_OBSERVED_SECONDS * study.device.sample_rate)
    return Case(layout, scene, observed, sound[:observed], sound)


@plot_style()
def _draw(
    heard: Mapping[Entrant, Array], times: Array, envelopes: Mapping[Entrant, Array], before: Array, rate: int
) -> Figure:
    figure = new_figure(9, 1.3 * len(heard) + 0.5)
    panels = figure.subplots(len(heard), 4, sharex=True, sharey="col")
    images, loudest = [], 0.0
    for row, (one, (desired, noise)) in zip(panels, heard.items(), strict=True):
        for axes, signal in zip(row, (desired, noise, desired + noise), strict=False):
            with np.errstate(divide="ignore"):  # an alarm's pauses may be exact silence
                power, *_, image = axes.specgram(signal, NFFT=256, Fs=rate, noverlap=192, cmap=SPECTROGRAM_COLOURS)
            images.append(image)
            loudest = max(loudest, np.quantile(power, 0.999))
            axes.set(ylim=(0, 2600), yticks=[0, 1000, 2000], yticklabels=["0", "1k", "2k"], facecolor="black")
            axes.grid(False)
        row[3].fill_between(times, before / before.max(), color=MUTED, alpha=0.3, linewidth=0)
        row[3].plot(times, envelopes[one] / before.max(), color=KEPT, linewidth=0.9)
        row[0].set_ylabel(plain(one.label).replace(", ", "\n"))
    for image in images:
        image.set_clim(decibels(loudest) - _RANGE_DB, decibels(loudest))
    for top, bottom, title in zip(
        panels[0], panels[-1], ("Desired (Hz)", "Noise (Hz)", "Total (Hz)", "Desired envelope"), strict=True
    ):
        top.set_title(title)
        bottom.set(xlabel="Time (s)", xlim=(0, _SECONDS))
    return figure
