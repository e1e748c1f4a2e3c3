"""The demonstration: a siren ahead and a fan to the left, through each of the two main methods."""

from dataclasses import dataclass
from pathlib import Path

from dpanc.bank import FilterBank
from dpanc.device import Device
from dpanc.dsp.arrays import Array
from dpanc.formats.audio import write_audio
from dpanc.methods.design import design
from dpanc.metrics import EarSpectra, at_ear, measure
from dpanc.report.design import add_directions, add_frequencies, add_sound, describe_device, in_decibels
from dpanc.report.figures import overview_figure
from dpanc.report.page import Page
from dpanc.report.style import save_figure
from dpanc.simulation import Rendering, Scene

METHODS = ("solver", "network")
KEEP, NOISE, SNR = 0.0, 100.0, -10.0
SECONDS, OBSERVED_SECONDS = 4.0, 0.5


@dataclass(frozen=True, eq=False)
class Trial:
    """One method's bank, and what it did at the ear to sound that it had not heard."""

    bank: FilterBank
    spectra: EarSpectra
    after: Array


def run_demo(folder: Path, *, seed: int = 0) -> dict[str, Trial]:
    """Write report.html, overview.png, simulated.wav (the references) and a bank for each method."""
    device = Device.load("ring6")
    scene = Scene(device, f"siren@{KEEP}", f"fan@{NOISE}", snr=SNR, duration=SECONDS, full_band=True)
    observed, unheard = scene.realizations(seed)
    references = observed.references[:, : round(OBSERVED_SECONDS * device.sample_rate)]
    trials = {}
    for method in METHODS:
        bank = design(references, device.sample_rate, device, keep=KEEP, method=method)
        spectra = measure(bank.taps, device, unheard.noise, unheard.desired)
        trials[method] = Trial(bank, spectra, at_ear(bank.taps, device, unheard.mixture))
    for method, trial in trials.items():
        trial.bank.save(folder / f"{method}.npz")
    write_audio(folder / "simulated.wav", observed.references, device.sample_rate)
    _page(device, unheard, trials).save(folder / "report.html")
    first = trials[METHODS[0]]
    save_figure(overview_figure(first.bank, unheard.error, first.after, [NOISE]), folder / "overview.png")
    return trials


def _page(device: Device, sound: Rendering, trials: dict[str, Trial]) -> Page:
    page = Page(
        "Cancel the fan, keep the siren",
        f"A siren straight ahead, and a fan at {NOISE:g}° that is {-SNR:g} dB louder. Each method hears "
        f"{OBSERVED_SECONDS:g} s of the mixture, and is told only the direction to keep.",
    )
    cards = {}
    for method, trial in trials.items():
        scores = trial.spectra.scores()
        cards[f"{method.title()}: noise reduction"] = in_decibels(scores.nr)
        cards[f"{method.title()}: distortion"] = in_decibels(scores.distortion)
    page.cards(cards)
    page.note(
        "This is a simulation, so “after” is predicted, not measured on hardware: free field, exact paths, and sensor "
        "noise 30 dB down. The filters are scored on sound that they have not heard. "
        + describe_device(device, device.filter_length)
    )
    page.heading("Listen")
    after = {f"After: {method}": trial.after for method, trial in trials.items()}
    add_sound(page, {"Before": sound.error, **after, "The siren alone": sound.desired[-1]}, device, "At the ear.")
    add_frequencies(page, {method.title(): trial.spectra for method, trial in trials.items()}, "From the simulation")
    add_directions(page, {method.title(): trial.bank for method, trial in trials.items()}, [NOISE])
    return page
