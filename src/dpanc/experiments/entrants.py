"""A method as it enters a comparison: its label, its weight, and where it came from."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cached_property
from numbers import Real
from pathlib import Path
from types import MappingProxyType
from typing import Any, TypeAlias

import numpy as np

from dpanc.device import Device
from dpanc.directions import as_sectors
from dpanc.dsp.arrays import Array
from dpanc.errors import FileError, InputError
from dpanc.experiments.cases import Case, longest_bank
from dpanc.experiments.oracle import Oracle
from dpanc.formats.files import PathLike
from dpanc.methods.base import Method, Observation
from dpanc.methods.design import DEFAULT_WEIGHT, design
from dpanc.methods.mixture import MixtureFit, MixtureMethod
from dpanc.methods.mixture_sums import MixtureSums
from dpanc.methods.network import Network, TrainedModel, load_model
from dpanc.methods.registry import BUILT_IN, MethodLike, import_object, resolve_method

Fits: TypeAlias = dict[tuple[float, int], MixtureFit]  # by r_β and filter length

COLUMNS = ("method", "recipe", "corpus")
PAPER_LABEL = "Network, λ = 0.1, as published"
PAPER_ORIGIN = "the paper's, on UrbanSound8K"


def control_off(observation: Observation) -> Array:
    """No control, as a method."""
    return np.zeros((observation.device.channels, 1))


_EVALUATION_ONLY: Mapping[str, MethodLike] = MappingProxyType({"oracle": Oracle(), "off": control_off})


@dataclass(frozen=True, eq=False)
class Entrant:
    """A row of the results: a method, asked for one λ."""

    label: str
    method: MethodLike
    weight: float = DEFAULT_WEIGHT

    @classmethod
    def of(cls, method: "MethodLike | Entrant", weight: float = DEFAULT_WEIGHT) -> "Entrant":
        """Labelled by its name and by the options that it changes."""
        if isinstance(method, Entrant):
            return method
        if isinstance(method, str):
            label, method = method, _EVALUATION_ONLY.get(method, method)
        else:
            label = _describe(resolve_method(method))
        entrant = cls(label, method, weight)
        return cls(label, method, model.weight) if (model := entrant.model) else entrant

    @classmethod
    def of_model(cls, path: PathLike, name: str = "Network") -> "Entrant":
        """A trained network, at the weight that it was trained for."""
        weight = load_model(path).weight
        return cls(f"{name}, λ = {weight:g}", Network(model=Path(path).absolute()), weight)

    @cached_property
    def recipe(self) -> str:
        """The recipe by which its model was trained, if it has one."""
        return model.recipe if (model := self.model) else ""

    @cached_property
    def corpus(self) -> str:
        """A line on the sounds that its model was trained on."""
        return model.corpus if (model := self.model) else ""

    @property
    def origin(self) -> str:
        """Its recipe and corpus in words."""
        if self.recipe:
            return f"recipe {self.recipe}, on {self.corpus}"
        return "no training" if self.built_in else "your own"

    @property
    def columns(self) -> tuple[str, str, str]:
        """The cells under `COLUMNS` that begin each of its rows in a CSV file."""
        return self.label, self.recipe, self.corpus

    def at_weight(self, weight: float) -> "Entrant":
        """The same method asked for this λ, with a label that says so."""
        asked = Entrant.of(self.method, weight)
        return replace(asked, label=f"{self.label}, λ = {asked.weight:g}")

    def require_fits(self, device: Device) -> None:
        """Refuse at once what would fail on every case."""
        method = self.resolved()
        method.check(as_sectors(0), self.weight)
        if model := self.model:
            model.require_fits(device)
        elif not isinstance(method, Oracle):
            method.estimator(device)

    def resolved(self) -> Method:
        return resolve_method(self.method)

    @property
    def hears_error(self) -> bool:
        """Whether it is given the error microphone: a method that needs it, or a function, which cannot say."""
        definition = self.definition
        is_method = isinstance(definition, type) and issubclass(definition, Method)
        return self.resolved().needs_error_microphone or not is_method

    @property
    def built_in(self) -> bool:
        return str(self.definition.__module__).startswith("dpanc.")

    @property
    def model(self) -> TrainedModel | None:
        """The trained model that it runs, if it is the network."""
        method = self.resolved()
        return method.model_for(self.weight) if isinstance(method, Network) else None

    def attempt(self, case: Case, fits: Fits) -> Array | str:
        """Its `taps`, or else one line on what it raised."""
        try:
            return self.taps(case, fits)
        except Exception as failure:  # a user's method may raise anything
            return " ".join(f"{type(failure).__name__}: {failure}".split())

    def taps(self, case: Case, fits: Fits) -> Array:
        """The taps that it designs for a case. `fits` holds the decompositions made for this case so far."""
        method, device, seen = self.resolved(), case.device, case.observed
        if isinstance(method, Oracle):
            return method.taps(device, seen.noise, seen.desired, self.weight)
        if isinstance(method, MixtureMethod):
            needed = [(method.r_beta, taps) for taps in method.lengths(device)]
            for r_beta, taps in set(needed) - set(fits):
                sums = MixtureSums.of(seen.mixture, device, taps)
                fits[r_beta, taps] = MixtureFit(sums, as_sectors(case.stated), r_beta)
            return method.bank(*(fits[key] for key in needed)).taps
        sound = seen.mixture.copy()  # a method may write into what it is given
        error = sound[-1] if self.hears_error else None
        bank = design(
            sound[:-1], device.sample_rate, device, keep=case.stated, method=method, weight=self.weight, error=error
        )
        if bank.taps.shape[1] > longest_bank(device):
            raise InputError(
                f"its bank has {bank.taps.shape[1]} taps, where the device has {device.filter_length}: "
                "give every method that many with --taps"
            )
        return bank.taps

    @property
    def definition(self) -> Any:
        """The method's function or class."""
        found = import_object(BUILT_IN.get(self.method, self.method)) if isinstance(self.method, str) else self.method
        return found if inspect.isfunction(found) or inspect.isclass(found) else type(found)


def models_in(place: Path) -> list[Path]:
    """A model's file, or the models in a folder, by rising weight."""
    if not (paths := sorted(place.glob("*.onnx")) if place.is_dir() else [place]):
        raise FileError(f"{place} holds no .onnx file: give the folder that `dpanc train` wrote")
    return sorted(paths, key=lambda path: load_model(path).weight)


def _describe(method: Method) -> str:
    """Its name, and the numbers among its options that differ from the defaults."""
    usual: dict[str, object] = {one.name: one.default for one in fields(method)} if is_dataclass(method) else {}
    changed = {
        name: value for name in usual if isinstance(value := getattr(method, name), Real) and value != usual[name]
    }
    return " ".join([method.name, *(f"{name}={value:g}" for name, value in changed.items())])
