"""Every entrant on every case, in batches, skipping what the store already holds."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np

from dpanc.dsp.arrays import Array
from dpanc.errors import InputError
from dpanc.experiments import identity
from dpanc.experiments.cases import Case, Cases
from dpanc.experiments.entrants import Entrant, Fits
from dpanc.experiments.measures import Measure
from dpanc.experiments.results import Results
from dpanc.experiments.store import Row, Store
from dpanc.experiments.workers import Mapper, on_one_thread

Result = TypeVar("Result")
Progress: TypeAlias = Callable[[str, float], AbstractContextManager[Callable[[float], None]]]
Batch: TypeAlias = list[tuple[int, list[int]]]  # cases, each with the entrants that it still needs

_BATCH_SIZES = (2, 32)
_BATCHES = 64  # at least, so that a short run still fills the workers and saves its progress

logger = logging.getLogger("dpanc")


@contextmanager
def no_progress(description: str, total: float) -> Iterator[Callable[[float], None]]:
    yield lambda amount: None


@dataclass(frozen=True)
class Runner:
    """Where work is done, where finished cases are kept, and who is told."""

    mapper: Mapper
    store: Store
    progress: Progress = no_progress

    def map(self, function: Callable[[Any], Result], items: Sequence[Any], description: str) -> list[Result]:
        """`function` of each item, in order. Nothing is stored."""
        results = []
        with self.progress(description, len(items)) as advance:
            for result in self.mapper(function, items):
                results.append(result)
                advance(1)
        return results

    def evaluate(self, cases: Cases, entrants: Sequence[Entrant], measure: Measure, description: str) -> Results:
        """A case on which a method failed is not stored, so the next run tries it again."""
        _check(cases, entrants)
        runs = _run_names(cases, entrants, measure)
        names = [f"{index} {identity.digest(layout)}" for index, layout in enumerate(cases.layouts)]
        rows = [self.store.rows(run, lasting=entrant.built_in) for run, entrant in zip(runs, entrants, strict=True)]
        lacking = ([place for place, done in enumerate(rows) if name not in done] for name in names)
        waiting = [(index, places) for index, places in enumerate(lacking) if places]
        size = min(max(len(waiting) // _BATCHES, _BATCH_SIZES[0]), _BATCH_SIZES[1])
        batches = [waiting[start : start + size] for start in range(0, len(waiting), size)]
        with self.progress(description, len(waiting)) as advance:
            finished = self.mapper(partial(_run_batch, cases, entrants, measure), batches)
            for found, batch in zip(finished, batches, strict=True):
                self.store.add((runs[place], names[index], row) for index, place, row in found if "failure" not in row)
                for index, place, row in found:
                    rows[place][names[index]] = row
                advance(len(batch))
        by_label = {entrant.label: [done[name] for name in names] for entrant, done in zip(entrants, rows, strict=True)}
        results = Results(cases, tuple(entrants), by_label)
        for line in results.failure_notes():
            logger.warning(line)
        return results


def _check(cases: Cases, entrants: Sequence[Entrant]) -> None:
    if not entrants:
        raise InputError("there is no method to evaluate: name at least one")
    label, count = Counter(entrant.label for entrant in entrants).most_common(1)[0]
    if count > 1:
        raise InputError(f"two methods are called {label!r}: name each once, or label them with Entrant(label, method)")
    for entrant in entrants:
        entrant.require_fits(cases.device)


def _run_names(cases: Cases, entrants: Sequence[Entrant], measure: Measure) -> list[str]:
    """A name for each entrant's rows, which changes with its code, its model or the setting.

    What else it depends on, such as a library or a file of weights, shows in its scores on the first case.
    """
    setting = identity.of_setting(cases, measure)
    probes = on_one_thread(partial(_run_batch, cases, entrants, measure, [(0, list(range(len(entrants))))]))
    scores = ([f"{value:.4f}" for value in row.values()] if "failure" not in row else None for _, _, row in probes)
    return [
        identity.digest((setting, identity.of_entrant(entrant), probe))
        for entrant, probe in zip(entrants, scores, strict=True)
    ]


def _run_batch(cases: Cases, entrants: Sequence[Entrant], measure: Measure, batch: Batch) -> list[tuple[int, int, Row]]:
    found = []
    for index, places in batch:
        case = cases[index]
        fits: Fits = {}
        for place in places:
            found.append((index, place, _row(entrants[place].attempt(case, fits), case, measure)))
    return found


def _row(taps: Array | str, case: Case, measure: Measure) -> Row:
    if isinstance(taps, str):
        return {"failure": taps}
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        figures = measure(taps, case)
    if not all(map(math.isfinite, figures.values())):
        return {"failure": f"its taps reach {np.abs(taps).max():g}, which is too large to be scored"}
    return dict(figures)
