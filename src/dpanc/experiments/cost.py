"""Table IV: what one bank costs, counted and timed."""

import time
from collections.abc import Callable
from functools import partial
from statistics import median

import numpy as np

from dpanc.device import Device
from dpanc.directions import as_sectors
from dpanc.experiments.entrants import Entrant
from dpanc.experiments.section import Section
from dpanc.experiments.study import Study
from dpanc.experiments.workers import on_one_thread
from dpanc.methods.mixture import MixtureFit
from dpanc.methods.mixture_sums import MixtureSums

# Multiply-accumulates over the order cubed, at two flops to each: Golub and Van Loan's 9n³ and 2n³.
_EIGENDECOMPOSITION, _INVERSION = 4.5, 1.0


def run(study: Study, section: Section) -> None:
    device, cases, repeats = study.device, study.main_cases(), 3 if study.quick else 22
    seen = cases[0].observed
    fit = MixtureFit(MixtureSums.of(seen.mixture, device, device.filter_length), as_sectors(0), 1e4)
    orders = device.channels * device.filter_length, len(fit.constraint.coupling)
    matrices = [np.random.default_rng(0).standard_normal((order, order)) for order in orders]
    dense = _milliseconds(lambda: [(np.linalg.eigh(one), np.linalg.inv(one)) for one in matrices])

    def timed(entrant: Entrant) -> float | None:
        if isinstance(entrant.attempt(cases[0], {}), str):
            return None
        return median(_milliseconds(partial(entrant.attempt, cases[index], {})) for index in range(repeats))

    def row(entrant: Entrant, count: float | None = None, published: str | None = None) -> list[object]:
        return [entrant.label, count and f"{count / 1e9:.3g}", published, timed(entrant), entrant.origin]

    network, schur = study.network(), _schur_count(device)
    textbook = (_EIGENDECOMPOSITION + _INVERSION) * sum(order**3 for order in orders)
    section.table(
        "table4",
        ["Method", "Counted (GMAC)", "Published", "Measured (ms)", "Training"],
        [
            row(network, network.model.record["multiply_accumulates"] if network.model else None, "0.00946"),
            row(study.solver()),
            ["SSANC, by dense matrices", f"{textbook / 1e9:.3g}", "about 29.4", dense, "no training"],
            row(study.ssanc(), schur + _EIGENDECOMPOSITION * orders[1] ** 3),
            row(Entrant("Wiener", "wiener"), schur),
            row(study.fxlms(), 4 * orders[0] * (len(seen) - device.filter_length + 1)),
            *map(row, study.own),
        ],
        "One bank from 0.5 s. Times are medians of processor time on one thread of this machine, for the whole call.",
    )
    section.text(
        "As in the paper, the network's count is of the convolutions and linear layers of its architecture, and the "
        f"dense SSANC's is of one eigendecomposition and one inversion of Φ (order {orders[0]:,}) and of Q (order "
        f"{orders[1]}), at 9n³ and 2n³ flops; its time is of those four alone. The paper gives neither its constants "
        "nor the order of its Q. This package's SSANC and Wiener reach the same taps through the structure of Φ: "
        "their counts are of its Schur steps and of Q's eigendecomposition. The solver iterates until the scene at "
        "hand is fitted, so it has a time and no fixed count."
    )


def _schur_count(device: Device) -> int:
    """L steps, each a product of K (L + 1) rows with a square of the displacement rank 2K + 2."""
    return device.filter_length * device.channels * (device.filter_length + 1) * (2 * device.channels + 2) ** 2


def _milliseconds(call: Callable[[], object]) -> float:
    def timed() -> float:
        start = time.thread_time()
        call()
        return 1000 * (time.thread_time() - start)

    return on_one_thread(timed)
