"""Table III: every method on the main evaluation."""

import numpy as np

from dpanc.experiments.entrants import Entrant, control_off
from dpanc.experiments.evaluate import NO_STOI
from dpanc.experiments.measures import DISTORTION_FLOOR_DB, every_metric, has_stoi
from dpanc.experiments.oracle import Oracle
from dpanc.experiments.results import Results
from dpanc.experiments.section import Section
from dpanc.experiments.study import Study

_METRICS = ("nr", "distortion", "snr_out")
_UNPUBLISHED = (None, None, None)


def run(study: Study, section: Section) -> None:
    off, hear_through = Entrant("Off", control_off), Entrant("Hear-through", "hear-through")
    published = {
        off: ("0", None, "-10.00"),
        Entrant("Wiener", "wiener"): ("24.86 ± 2.43", "-0.32 ± 0.65", "-6.91 ± 5.51"),
        study.fxlms(): _UNPUBLISHED,
        hear_through: ("15.19 ± 4.04", "1.35 ± 1.10", "1.13 ± 4.22"),
        study.ssanc(): ("18.28 ± 3.64", "-19.14 ± 4.12", "7.94 ± 3.55"),
        study.network(): ("22.82 ± 2.68", "-11.41 ± 3.67", "12.52 ± 3.36"),
        study.solver(): _UNPUBLISHED,
        Entrant("Oracle (19), λ = 0.1", Oracle()): _UNPUBLISHED,
    } | dict.fromkeys(study.own, _UNPUBLISHED)
    results = study.evaluate(study.main_cases(), list(published), every_metric)

    section.text(
        f"{len(results.cases):,} cases in 11 equal groups, at −10 dB SNR with the sources at least 15° apart. "
        "We read the paper's independent waveforms as disjoint excerpts of one recording: "
        "a method listens to one for 0.5 s, and its bank is scored on the other."
    )
    rows = []
    for entrant, printed in published.items():
        measured = [
            None if (entrant, name) == (off, "distortion") else str(results.spread(entrant.label, name))
            for name in _METRICS
        ]
        pairs = [cell for pair in zip(measured, printed, strict=True) for cell in pair]
        rows.append([entrant.label, *pairs, results.failures(entrant.label), entrant.origin])
    section.table(
        "table3",
        ["Method", "NR", "Published", "Distortion", "Published", "Output SNR", "Published", "Failed", "Training"],
        rows,
        f"Mean ± sd of the per-case dB. A case's distortion counts as no lower than {DISTORTION_FLOOR_DB:g} dB.",
    )
    section.table(
        "table3_desired",
        ["Method", "Error microphone", "Delay (ms)", "Correlation", "STOI"],
        [_desired_sound(results, entrant) for entrant in published],
        "The desired sound after control against that before: the median lag at which they match best, and their "
        "mean correlation there (published for hear-through: 4.0 ms and 0.96). STOI is of 2 s of the speech cases.",
    )
    if not has_stoi():
        section.note(NO_STOI)
    section.failures(results)
    section.numbers("table3_cases", *results.case_table())
    section.numbers("table3_summary", *results.summary_table())
    section.numbers("table3_differences", *results.difference_table())


def _desired_sound(results: Results, entrant: Entrant) -> list[object]:
    delays = results.values(entrant.label, "delay_ms")
    delays = delays[~np.isnan(delays)]
    means = (results.spread(entrant.label, name) for name in ("correlation", "stoi"))
    return [
        entrant.label,
        "heard" if entrant.hears_error and entrant.method is not control_off else "not heard",
        float(np.median(delays)) if len(delays) else None,
        *(f"{one.mean:.3f}" if one.cases else None for one in means),
    ]
