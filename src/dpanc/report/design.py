"""The pages of `dpanc design --report` and `dpanc demo`: hear and see what banks do."""

from collections.abc import Mapping, Sequence

import numpy as np

from dpanc.analysis.ear import estimate_ear
from dpanc.bank import FilterBank
from dpanc.device import Device
from dpanc.dsp.arrays import Array
from dpanc.metrics import EarSpectra, at_ear, predict
from dpanc.report.figures import banded, direction_figure, frequency_figure, spectrograms
from dpanc.report.page import Page

_MODELLED = "Predicted from the model of the scene, where a room's reflections count as noise"


def design_page(bank: FilterBank, title: str, sound: Array | None = None, *, start: float = 0.0) -> Page:
    """The report on one bank.

    `sound` is an excerpt of the recording from `start` seconds, at the device's rate: (K, N), or (K + 1, N) with the
    error microphone last.
    """
    device, scene = bank.device, bank.scene
    kept = ", ".join(f"{sector}°" for sector in bank.keep)
    weight = "" if bank.weight is None else f", λ = {bank.weight:g}"
    page = Page(title, f"Method {bank.method}{weight}. {describe_device(device, bank.taps.shape[1])}")
    noise_directions = scene.noise_directions if scene else ()
    cards = {"Kept": kept}
    if sound is not None:
        cards["Noise found at"] = ", ".join(f"{round(angle) % 360}°" for angle in noise_directions) or "no direction"
    if bank.expected:
        cards["Expected noise reduction"] = in_decibels(bank.expected.nr)
        cards["Expected distortion"] = in_decibels(bank.expected.distortion)
    page.cards(cards)
    for note in bank.notes:
        page.note(note)
    if sound is not None:
        _add_prediction(page, bank, sound, start)
    if scene:
        add_frequencies(page, {bank.method: predict(bank.taps, device, scene)}, _MODELLED)
    add_directions(page, {"": bank}, noise_directions)
    return page


def _add_prediction(page: Page, bank: FilterBank, sound: Array, start: float) -> None:
    device, before = bank.device, "Before (measured)"
    origin = "“Before” is the error microphone's recording."
    if len(sound) == device.channels:
        sound, before = np.vstack([sound, estimate_ear(sound, bank)]), "Before (estimated)"
        origin = "No error microphone was given, so “before” is itself an estimate from the reference microphones."
    page.heading("Listen")
    page.note(
        f"“After” is predicted, not measured: it adds the filters' drive, through the device's secondary path, to "
        f"“before”. {origin} A real device does less well wherever its paths differ from their description."
    )
    clips = {before: sound[-1], "After (predicted)": at_ear(bank.taps, device, sound)}
    add_sound(page, clips, device, f"At the ear, {start:.1f} to {start + sound.shape[1] / device.sample_rate:.1f} s.")


def describe_device(device: Device, taps: int) -> str:
    return (
        f"Device {device.name}: {device.channels} references × {taps} taps at {device.sample_rate:,} Hz, "
        f"band {device.band[0]:g}–{device.band[1]:g} Hz."
    )


def in_decibels(value: float) -> str:
    return f"{value:z.1f} dB".replace("-", "−")


def add_sound(page: Page, clips: Mapping[str, Array], device: Device, caption: str) -> None:
    """Players and spectrograms of (n,) clips."""
    page.audio(clips, device.sample_rate, f"{caption} Every player has the same playback gain.")
    figure = spectrograms(clips, device.sample_rate, top=1.6 * device.band[1])
    page.figure(figure, f"Spectrograms on one colour scale. Control works up to {device.band[1]:g} Hz.")


def add_frequencies(page: Page, results: Mapping[str, EarSpectra], origin: str) -> None:
    """NR and distortion by third-octave as a plot, and by octave as a table."""
    page.heading("By frequency")
    page.figure(
        frequency_figure(results),
        f"{origin}, in third-octaves. Distortion is the power of the change to the kept sound, relative to that sound. "
        "Bands that hold no sound are left out.",
    )
    rows: list[list[object]] = []
    for label, spectra in results.items():
        centres, nr, distortion = banded(spectra, 1)
        prefix = f"{label}: " if len(results) > 1 else ""
        rows += [[f"{prefix}NR (dB)", *nr], [f"{prefix}Distortion (dB)", *distortion]]
    page.table(["Octave (Hz)", *(f"{centre:.0f}" for centre in centres)], rows)


def add_directions(page: Page, banks: Mapping[str, FilterBank], noise_directions: Sequence[float]) -> None:
    """The polar plot."""
    page.heading("By direction")
    page.figure(
        direction_figure(banks, noise_directions),
        "Seen from above, with 0° ahead: the change in level at the ear of white sound from each direction alone, "
        "predicted from the device's responses. Inside the dashed circle sound is quieter, and outside it louder.",
    )
