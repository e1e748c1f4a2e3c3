"""Direction-preserving active noise control. Names are imported on first use, so that commands start quickly."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dpanc.bank import FilterBank as FilterBank
    from dpanc.device import Device as Device
    from dpanc.directions import Sector as Sector
    from dpanc.errors import DpancError as DpancError
    from dpanc.methods.design import design as design

_HOMES = {
    "Controller": "streaming.controller",
    "Device": "device",
    "DpancError": "errors",
    "FilterBank": "bank",
    "FirRuntime": "dsp.fir",
    "Fxlms": "methods.fxlms",
    "HearThrough": "methods.hear_through",
    "Method": "methods.base",
    "Network": "methods.network",
    "Observation": "methods.base",
    "Sector": "directions",
    "Solver": "methods.solver",
    "Ssanc": "methods.ssanc",
    "Wiener": "methods.wiener",
    "design": "methods.design",
    "design_fixed": "methods.solver.fixed",
    "locate": "analysis.locate",
    "score": "metrics",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dpanc' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"dpanc.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
