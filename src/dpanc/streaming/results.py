"""A run of the controller as files: its audio, its timeline and a report."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from dpanc.dsp.arrays import Array
from dpanc.formats.audio import audio_writer
from dpanc.formats.csv_out import write_csv
from dpanc.simulation.source import Source
from dpanc.streaming.loop import Played
from dpanc.streaming.timeline import SETTLING_SECONDS, Figures, Timeline

DRIVE, EAR_OFF, EAR_ON, TIMELINE, REPORT = "drive.wav", "ear_off.wav", "ear_on.wav", "timeline.csv", "report.html"
_EXCERPT_SECONDS = 20
_COLUMNS = ("seconds", "keep", "noise_directions", "nr", "distortion", "fall", "expected_nr", "muted")


def file_names(*, with_ear: bool) -> tuple[str, ...]:
    """What `save_run` writes."""
    return (REPORT, TIMELINE, DRIVE, *((EAR_OFF, EAR_ON) if with_ear else ()))


def save_run(
    folder: Path,
    timeline: Timeline,
    windows: Iterable[tuple[Array, Played]],
    *,
    title: str,
    with_ear: bool,
    noises: Sequence[Source] = (),
) -> None:
    """Play the `windows` of `timeline.play` into files. If anything fails, no audio in the folder is replaced.

    Args:
        with_ear: whether the sound at the ear is known.
        noises: a simulated scene's, to plot beside the directions found.
    """
    rate = timeline.device.sample_rate
    names = (DRIVE, EAR_OFF, EAR_ON) if with_ear else (DRIVE,)
    excerpt: list[Array] = []
    with ExitStack() as files:
        samples = round(timeline.seconds * rate)
        writers = [
            files.enter_context(audio_writer(folder / name, rate, channels=1, samples=samples)) for name in names
        ]
        for off, played in windows:
            for write, signal in zip(writers, (played.drive, off, played.ear), strict=False):
                write(signal)
            if not excerpt or timeline.windows[-2].seconds < _EXCERPT_SECONDS:
                excerpt.append(np.stack([played.drive, off, played.ear]))
        sound = np.concatenate(excerpt, axis=1)[:, : _EXCERPT_SECONDS * rate]
        _write_report(folder / REPORT, timeline, title, sound if with_ear else sound[:1], noises)
        write_csv(folder / TIMELINE, _COLUMNS, _rows(timeline))


def _rows(timeline: Timeline) -> Iterable[Sequence[object]]:
    for window in timeline.windows:
        figures = Figures.over([window])
        levels = (figures.nr, figures.distortion, figures.fall, window.expected_nr)
        yield (
            round(window.seconds, 4),
            " ".join(map(str, window.keep)),
            " ".join(f"{azimuth:.1f}" for azimuth in window.noise_directions),
            *(None if level is None else round(level, 2) for level in levels),
            int(window.muted),
        )


def _write_report(path: Path, timeline: Timeline, title: str, sound: Array, noises: Sequence[Source]) -> None:
    from dpanc.report.figures import spectrograms
    from dpanc.report.page import Page
    from dpanc.report.stream import Curve, directions_over_time, levels_over_time

    device, windows = timeline.device, timeline.windows
    seconds = np.array([window.seconds for window in windows])
    page = Page(title, f"{seconds[-1]:.1f} s on {device.name}, by the method {timeline.method}.")
    page.cards({label: f"{value:z.1f} dB".replace("-", "−") for label, value in timeline.headline.items()})
    for line in timeline.note_lines:
        page.note(line)

    page.heading("Directions")
    truth = [np.where(noise.sounds_at(seconds - 1e-6), noise.azimuth_at(seconds), np.nan) for noise in noises]
    found, kept = [window.noise_directions for window in windows], [window.keep for window in windows]
    caption = "Where the method found noise." if any(found) else "The method named no noise direction."
    page.figure(directions_over_time(seconds, found, kept, truth), caption)

    each = [Figures.over([window]) for window in windows]
    candidates: dict[str, Curve] = {
        "Noise reduction": [figures.nr for figures in each],
        "Distortion of the desired sound": [figures.distortion for figures in each],
        "Fall in all sound at the ear": [figures.fall if not noises else None for figures in each],
        "Noise reduction that the method expects": [window.expected_nr for window in windows],
    }
    if curves := {label: curve for label, curve in candidates.items() if any(value is not None for value in curve)}:
        page.heading("Over time")
        caption = (
            f"In the band, in windows of {seconds[0]:.3g} s. "
            f"The figures at the top leave out the first {SETTLING_SECONDS:g} s."
        )
        page.figure(levels_over_time(seconds, curves, [window.muted for window in windows]), caption)

    page.heading("Listen")
    clips = dict(zip(("Loudspeaker", "Ear, control off", "Ear, control on"), sound, strict=False))
    clips = dict(list(clips.items())[1:]) or clips
    caption = f"The first {sound.shape[1] / device.sample_rate:.3g} s. The WAV files hold all of it."
    page.audio(clips, device.sample_rate, caption)
    page.figure(spectrograms(clips, device.sample_rate, top=1.25 * device.band[1]), "The same, on one colour scale.")
    page.save(path)
