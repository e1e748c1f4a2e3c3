"""The network as a method."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from dpanc.device import Device
from dpanc.directions import Keep
from dpanc.errors import InputError
from dpanc.formats.files import PathLike
from dpanc.methods.base import Estimator, Method
from dpanc.methods.design import DEFAULT_WEIGHT
from dpanc.methods.network.estimator import NetworkEstimator
from dpanc.methods.network.model_file import TrainedModel, load_model

SHIPPED = Path(__file__).parent / "models"


@dataclass(frozen=True, kw_only=True)
class Network(Method):
    """The paper's direction-conditioned network, on ONNX Runtime. It needs no error microphone.

    Attributes:
        model: a file from `dpanc train`, or a folder of them with different λ. By default, those shipped for ring6.
    """

    model: PathLike | None = None
    name = "network"
    tracks = True

    def model_for(self, weight: float) -> TrainedModel:
        """The model for λ. A single file is also taken for the default λ, so that its own need not be repeated."""
        return _shipped(weight) if self.model is None else _choose(Path(self.model), weight)

    def check(self, keep: Keep, weight: float) -> None:
        super().check(keep, weight)
        self.model_for(weight)

    def estimator(self, device: Device, *, tracking: bool = False) -> Estimator:
        return NetworkEstimator(self.model_for, device, tracking=tracking)


def model_name(weight: float) -> str:
    """The file name that `dpanc train` gives the model for λ."""
    return f"weight-{weight:g}.onnx"


@cache
def _shipped(weight: float) -> TrainedModel:
    return _choose(SHIPPED, weight)


def _choose(place: Path, weight: float) -> TrainedModel:
    paths = sorted(place.glob("*.onnx"), key=lambda path: (path.name != model_name(weight), path))
    if not place.is_dir():
        paths = [place]
    offered = set()
    for model in map(load_model, paths):
        if model.weight == weight or (len(paths) == 1 and weight == DEFAULT_WEIGHT):
            return model
        offered.add(model.weight)
    there_are = ", ".join(f"{one:g}" for one in sorted(offered)) or "none"
    raise InputError(
        f"there is no network for λ = {weight:g}: {'dpanc' if place == SHIPPED else place} has {there_are}; "
        f"choose another --weight, or make one with  dpanc train --weight {weight:g}"
    )
