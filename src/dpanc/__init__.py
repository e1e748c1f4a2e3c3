"""Direction-preserving active noise control. Names are imported on first use, so that commands start quickly."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dpanc.analysis.locate import locate as locate
    from dpanc.bank import FilterBank as FilterBank
    from dpanc.device import Device as Device
    from dpanc.directions import Sector as Sector
    from dpanc.dsp.fir import FirRuntime as FirRuntime
    from dpanc.errors import DpancError as DpancError
    from dpanc.experiments.entrants import Entrant as Entrant
    from dpanc.experiments.evaluate import evaluate as evaluate
    from dpanc.experiments.reproduce import reproduce as reproduce
    from dpanc.hardware.export import export as export
    from dpanc.hardware.verify import verify as verify
    from dpanc.methods.base import Method as Method
    from dpanc.methods.base import Observation as Observation
    from dpanc.methods.design import design as design
    from dpanc.methods.fxlms import Fxlms as Fxlms
    from dpanc.methods.hear_through import HearThrough as HearThrough
    from dpanc.methods.network import Network as Network
    from dpanc.methods.solver import Solver as Solver
    from dpanc.methods.solver.fixed import design_fixed as design_fixed
    from dpanc.methods.ssanc import Ssanc as Ssanc
    from dpanc.methods.wiener import Wiener as Wiener
    from dpanc.metrics import score as score
    from dpanc.simulation import Corpus as Corpus
    from dpanc.simulation import Hardware as Hardware
    from dpanc.simulation import Room as Room
    from dpanc.simulation import Scene as Scene
    from dpanc.simulation import Source as Source
    from dpanc.streaming.controller import Controller as Controller
    from dpanc.streaming.loop import ClosedLoop as ClosedLoop

_HOMES = {
    "ClosedLoop": "streaming.loop",
    "Controller": "streaming.controller",
    "Corpus": "simulation",
    "Device": "device",
    "DpancError": "errors",
    "Entrant": "experiments.entrants",
    "FilterBank": "bank",
    "FirRuntime": "dsp.fir",
    "Fxlms": "methods.fxlms",
    "Hardware": "simulation",
    "HearThrough": "methods.hear_through",
    "Method": "methods.base",
    "Network": "methods.network",
    "Observation": "methods.base",
    "Room": "simulation",
    "Scene": "simulation",
    "Sector": "directions",
    "Solver": "methods.solver",
    "Source": "simulation",
    "Ssanc": "methods.ssanc",
    "Wiener": "methods.wiener",
    "design": "methods.design",
    "design_fixed": "methods.solver.fixed",
    "evaluate": "experiments.evaluate",
    "export": "hardware.export",
    "locate": "analysis.locate",
    "reproduce": "experiments.reproduce",
    "score": "metrics",
    "verify": "hardware.verify",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dpanc' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"dpanc.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
