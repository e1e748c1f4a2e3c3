"""Figure 6 (c, d): the paper's measured earpiece. Also what a refit costs, and what designing over all fits gains."""

from dataclasses import replace
from functools import partial
from types import MappingProxyType

import numpy as np

from dpanc.device import Device
from dpanc.dsp.arrays import Array
from dpanc.experiments.cases import Cases, Layout
from dpanc.experiments.coverage import add_coverage
from dpanc.experiments.entrants import Entrant
from dpanc.experiments.measures import floored
from dpanc.experiments.section import Section
from dpanc.experiments.study import Study
from dpanc.methods.design import design
from dpanc.metrics import score

PUBLISHED = (16.6, -7.7)
REFIT_DB = -23.0
_REFITS = MappingProxyType(  # which microphones change, and the seconds of the filter by which they do
    {
        "Nothing": (slice(0), 0.0),
        "Every microphone's gain": (slice(None), 0.0),
        "The error microphone's frequency response": (slice(-1, None), 0.001),
        "Every microphone's frequency response": (slice(None), 0.001),
    }
)


def run(study: Study, section: Section) -> None:
    if study.hearpiece is None:
        section.note(
            "This needs measurements that are not part of dpanc. Put the files that examples/hearpiece.toml names "
            "beside it, and give that file with --hearpiece."
        )
        return
    device = Device.load(study.hearpiece)
    section.text(
        f"Device {device.name}, with the references {', '.join(device.channel_names)}. The paper's secondary path is "
        "the Hearpiece's own driver; in the example files, another earphone's stands in for it."
    )
    networks = [Entrant.of_model(study.hearpiece_model)] if study.hearpiece_model else []
    if not networks:
        section.note("For the network too, train one for this device with dpanc train, and give --hearpiece-model.")
    entrants = [study.solver(), *networks, *study.own]
    add_coverage(study, section, name="fig6_hearpiece", device=device, entrants=entrants, published=PUBLISHED)
    layouts = tuple(
        Layout(kind, noise=kind, keep=0.0, noise_azimuth=float(azimuth))
        for azimuth in device.field.directions(60 if study.quick else 7.5)
        for kind in ("noise", "gaussian")
    )
    add = _add_fits if len(device.secondary_paths) > 1 else _add_refits
    add(study, section, Cases(device, study.corpus, layouts, snr=-5, seed=study.seed))


def _add_refits(study: Study, section: Section, cases: Cases) -> None:
    means = np.mean(study.map(partial(scores_by_refit, cases), range(len(cases)), "Refits"), axis=0)
    section.table(
        "hearpiece_refits",
        ["What differs from the device file", "NR", "Distortion"],
        [[label, *scores] for label, scores in zip(_REFITS, means.tolist(), strict=True)],
        f"The solver in dB, in scenes like those above, when a refit changes the paths by {REFIT_DB:g} dB at random.",
    )


def scores_by_refit(cases: Cases, index: int) -> Array:
    """NR and distortion (R, 2) when microphones hear through 1 + ε u, where u is a random filter of unit energy."""
    case, random, results = cases[index], np.random.default_rng([cases.seed, index]), []
    device, sound = case.device, case.scored
    for microphones, seconds in _REFITS.values():
        filters = np.eye(1, max(round(seconds * device.sample_rate), 1)).repeat(device.channels + 1, axis=0)
        change = random.standard_normal(filters[microphones].shape)
        filters[microphones] += 10 ** (REFIT_DB / 20) * change / np.linalg.norm(change, axis=1, keepdims=True)
        heard, noise, desired = (
            np.array([np.convolve(row, taps)[: len(row)] for row, taps in zip(part, filters, strict=False)])
            for part in (case.observed.references, sound.noise, sound.desired)
        )
        bank = design(heard, device.sample_rate, device, keep=case.stated)
        found = floored(score(bank.taps, device, noise, desired, skip=case.lead_in))
        results.append((found["nr"], found["distortion"]))
    return np.array(results)


def _add_fits(study: Study, section: Section, cases: Cases) -> None:
    means = np.mean(study.map(partial(scores_by_fit, cases), range(len(cases)), "Fits"), axis=0)
    rows = [
        [label, *(f"{nr:.1f} / {distortion:.1f}" for nr, distortion in by_fit), by_fit[:, 0].min()]
        for label, by_fit in zip(("The first fit", "All fits"), means, strict=True)
    ]
    header = ["Designed for", *(f"Worn as fit {fit + 1}" for fit in range(means.shape[1])), "Worst NR"]
    section.table("hearpiece_fits", header, rows, "The solver's NR / distortion in dB, in scenes like those above.")


def scores_by_fit(cases: Cases, index: int) -> Array:
    """NR and distortion (2, S, 2) under each secondary path, of the banks for the first of them and for all."""
    case = cases[index]
    device, sound = case.device, case.scored
    worn = [replace(device, secondary_paths=path[None]) for path in device.secondary_paths]
    banks = [design(case.observed.references, device.sample_rate, told, keep=case.stated) for told in (worn[0], device)]
    scores = [
        [floored(score(bank.taps, fit, sound.noise, sound.desired, skip=case.lead_in)) for fit in worn]
        for bank in banks
    ]
    return np.array([[(one["nr"], one["distortion"]) for one in by_fit] for by_fit in scores])
