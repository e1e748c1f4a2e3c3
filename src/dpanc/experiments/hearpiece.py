"""Figure 6 (c, d): the paper's measured earpiece. With several secondary paths, also what designing over all gains."""

from dataclasses import replace
from functools import partial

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
    if len(device.secondary_paths) > 1:
        _add_fits(study, section, device)


def _add_fits(study: Study, section: Section, device: Device) -> None:
    layouts = tuple(
        Layout(kind, noise=kind, keep=0.0, noise_azimuth=float(azimuth))
        for azimuth in device.field.directions(60 if study.quick else 7.5)
        for kind in ("noise", "gaussian")
    )
    cases = Cases(device, study.corpus, layouts, snr=-5, seed=study.seed)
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
