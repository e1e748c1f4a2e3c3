"""Compare any methods on any device."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path

from dpanc.device import Device
from dpanc.errors import InputError
from dpanc.experiments.cases import DESIRED_KINDS, Cases, paper_layouts
from dpanc.experiments.entrants import Entrant
from dpanc.experiments.held_out import unseen_by
from dpanc.experiments.measures import every_metric, has_stoi
from dpanc.experiments.results import Results
from dpanc.experiments.runner import Progress, Runner, no_progress
from dpanc.experiments.store import open_store
from dpanc.experiments.workers import workers
from dpanc.formats.files import PathLike
from dpanc.methods.design import DEFAULT_WEIGHT
from dpanc.methods.registry import MethodLike
from dpanc.simulation import Corpus

NO_STOI = "STOI is left out: for it, run  pip install '.[stoi]'  in your dpanc checkout"

logger = logging.getLogger("dpanc")


def evaluate(
    methods: Iterable[MethodLike | Entrant],
    device: Device,
    *,
    cases: int = 330,
    recordings: PathLike | Corpus | None = None,
    desired: Iterable[str] = DESIRED_KINDS,
    weight: float = DEFAULT_WEIGHT,
    snr: float = -10.0,
    seconds: float = 0.5,
    seed: int = 0,
    output: PathLike | None = None,
    jobs: int | None = 1,
    scheduler: str | None = None,
    progress: Progress = no_progress,
) -> Results:
    """Score `methods` on the same seeded cases, drawn as in the paper's main evaluation.

    Args:
        methods: as for `design`, or `"oracle"`, `"off"`, or an `Entrant` with a label and weight of its own.
        recordings: a folder of audio, or a `Corpus`. None uses synthetic sounds.
        desired: the kinds of desired sound.
        snr: dB at the ear before control.
        seconds: how long a method listens, and how long its bank is scored.
        output: a folder for the CSV files. An interrupted run resumes from it.
        jobs: processes; None is one for each core.
        scheduler: the address of a Dask scheduler, whose workers then run the cases.
    """
    if not isinstance(device, Device):
        raise InputError(f"{device!r} is not a Device: make one with Device.load")
    if isinstance(methods, str) or not isinstance(methods, Iterable):
        methods = [methods]
    entrants = [Entrant.of(method, weight) for method in methods]
    corpus = Corpus.open(recordings) if isinstance(recordings, str | os.PathLike) else recordings or Corpus.open()
    corpus = unseen_by(entrants, corpus)
    kinds = tuple(dict.fromkeys([desired] if isinstance(desired, str) else desired)) or DESIRED_KINDS
    drawn = Cases(device, corpus, paper_layouts(corpus, cases, kinds), snr, seed, seconds)
    if "speech" in kinds and not has_stoi():
        logger.warning(NO_STOI)
    with workers(jobs, scheduler) as mapper, open_store(None if output is None else Path(output)) as store:
        results = Runner(mapper, store, progress).evaluate(drawn, entrants, every_metric, "Cases")
        if output is not None:
            results.save(output)
    return results
