"""What every item of `reproduce` works with. An item is a module with `run(study, section)`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from dpanc.device import Device
from dpanc.experiments.cases import Cases, paper_layouts
from dpanc.experiments.entrants import Entrant
from dpanc.experiments.measures import Measure, three_metrics
from dpanc.experiments.results import Results
from dpanc.experiments.runner import Runner
from dpanc.methods.design import DEFAULT_WEIGHT
from dpanc.methods.ssanc import Ssanc
from dpanc.simulation import Corpus

Result = TypeVar("Result")

WEIGHTS = (0.0, 0.03, 0.1, 0.3, 1.0)
MAIN_CASES, QUICK_CASES = 3300, 110


@dataclass(frozen=True)
class Study:
    """The setting of one run. `networks` has a model for each weight, and `own` the user's methods."""

    runner: Runner
    corpus: Corpus
    networks: tuple[Entrant, ...]
    own: tuple[Entrant, ...] = ()
    quick: bool = False
    seed: int = 0
    hearpiece: Path | None = None
    hearpiece_model: Path | None = None
    title: str = "Cases"
    device: Device = field(default_factory=lambda: Device.load("ring6"))

    def solver(self, weight: float = DEFAULT_WEIGHT) -> Entrant:
        return Entrant(f"Solver, λ = {weight:g}", "solver", weight)

    def network(self, weight: float = DEFAULT_WEIGHT) -> Entrant:
        """The model whose weight is nearest. Its label gives the weight that it has."""
        return min(self.networks, key=lambda one: abs(one.weight - weight))

    def ssanc(self, r_f: float = 1e4) -> Entrant:
        return Entrant(f"SSANC, r_f = {r_f:,.0f}", Ssanc(r_f=r_f))

    def fxlms(self) -> Entrant:
        return Entrant("FxLMS", "fxlms")

    def own_at(self, weight: float) -> list[Entrant]:
        """The user's methods, asked for this weight."""
        return [one.at_weight(weight) for one in self.own]

    def main_cases(self) -> Cases:
        """The paper's main evaluation."""
        layouts = paper_layouts(self.corpus, QUICK_CASES if self.quick else MAIN_CASES)
        return Cases(self.device, self.corpus, layouts, seed=self.seed)

    def evaluate(self, cases: Cases, entrants: Sequence[Entrant], measure: Measure = three_metrics) -> Results:
        return self.runner.evaluate(cases, entrants, measure, self.title)

    def map(self, function: Callable[[Any], Result], items: Sequence[Any], description: str) -> list[Result]:
        return self.runner.map(function, items, description)
