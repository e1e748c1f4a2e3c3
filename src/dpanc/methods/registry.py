"""Methods by name, and users' own."""

from collections.abc import Callable
from functools import cache
from pkgutil import resolve_name
from types import MappingProxyType
from typing import Any, TypeAlias

from dpanc.bank import FilterBank
from dpanc.errors import InputError
from dpanc.methods.base import Method, Observation, WholeObservationMethod

BUILT_IN = MappingProxyType(
    {
        "solver": "dpanc.methods.solver:Solver",
        "network": "dpanc.methods.network:Network",
        "wiener": "dpanc.methods.wiener:Wiener",
        "ssanc": "dpanc.methods.ssanc:Ssanc",
        "hear-through": "dpanc.methods.hear_through:HearThrough",
        "fxlms": "dpanc.methods.fxlms:Fxlms",
    }
)

MethodLike: TypeAlias = str | Method | Callable[..., Any]


def resolve_method(method: MethodLike) -> Method:
    """A built-in name, `module:name`, a `Method`, or a function from an `Observation` to a bank or its taps."""
    found: object = method
    if isinstance(method, str):
        if method not in BUILT_IN and ":" not in method:
            raise InputError(f"there is no method {method!r}: choose from {', '.join(BUILT_IN)}, or give module:name")
        found = _built_in(method) if method in BUILT_IN else import_object(method)
    if isinstance(found, type) and issubclass(found, Method):
        found = found()
    if isinstance(found, Method):
        return found
    if callable(found):
        return _Function(found)
    raise InputError(f"{method!r} is not a method: give a name, a Method, or a function of an Observation")


@cache
def _built_in(name: str) -> Any:
    return resolve_name(BUILT_IN[name])


def import_object(reference: str) -> Any:
    """What `module:name` refers to."""
    try:
        return resolve_name(reference)
    except (ImportError, AttributeError, ValueError) as failure:
        raise InputError(f"cannot import {reference!r}: {failure}; put its folder on PYTHONPATH") from failure


class _Function(WholeObservationMethod):
    keeps_several_directions = True

    def __init__(self, function: Callable[[Observation], Any]) -> None:
        self._function = function
        self.name = getattr(function, "__name__", type(function).__name__)

    def design(self, observation: Observation) -> FilterBank:
        result = self._function(observation)
        if isinstance(result, FilterBank):
            result.require_fits(observation.device)
            return result
        return FilterBank(result, observation.device, observation.keep, self.name, observation.weight)
