"""Training for one λ or several, and the paper's choice among them."""

import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from dpanc.device import Device
from dpanc.errors import InputError, import_extra
from dpanc.formats.files import PathLike
from dpanc.methods.design import DEFAULT_WEIGHT
from dpanc.methods.network import SHIPPED, TrainedModel, model_name
from dpanc.simulation import Corpus
from dpanc.training.folder import Epoch
from dpanc.training.recipe import Recipe, load_recipe

MAX_MINUTES = 1e6
MAX_BANK_TAPS = 65_536  # the output layer then has 17 million weights


def train(
    device: Device,
    folder: PathLike,
    *,
    weights: Sequence[float] = (DEFAULT_WEIGHT,),
    recipe: Recipe | PathLike = "default",
    corpus: Corpus | None = None,
    minutes: float | None = None,
    init: PathLike | None = None,
    on_epoch: Callable[[Epoch], None] = lambda epoch: None,
) -> list[TrainedModel]:
    """Train one model for each λ into `folder`. A run that was stopped goes on, and a finished one is only loaded.

    Args:
        recipe: a built-in name, a TOML file, or what `load_recipe` gives.
        corpus: recordings, of which 80 % train and 10 % validate. By default, synthetic sounds stand in.
        minutes: for each model, in place of the recipe's steps.
        init: a model to start from, or "ring6" for the shipped one. It may be for another device or λ.
        on_epoch: called with each row of the log, once its checkpoint is written.
    """
    if not weights or not all(0 <= weight < math.inf for weight in weights):
        raise InputError(f"each weight λ must be zero or more, not {list(weights)}")
    if len(set(map(model_name, weights))) < len(weights):
        raise InputError("a weight λ is given twice: list each once")
    if minutes is not None and not 0 < minutes <= MAX_MINUTES:
        raise InputError(f"the minutes must be above 0 and at most {MAX_MINUTES:,.0f}, not {minutes:g}")
    if (taps := device.channels * device.filter_length) > MAX_BANK_TAPS:
        raise InputError(f"a network gives at most {MAX_BANK_TAPS:,} taps on all channels, not {taps:,}: lower --taps")
    nearest = next(filter(os.path.exists, (Path(folder), *Path(folder).absolute().parents)))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"{nearest} is not a folder that can be written to: name another one for the models")
    chosen = recipe if isinstance(recipe, Recipe) else load_recipe(recipe)
    for module in ("torch", "onnx", "onnxscript"):
        import_extra(module, extra="train")
    from dpanc.training.processes import processes
    from dpanc.training.run import Job, Run

    start = None if init is None else Path(init)
    if start == Path("ring6"):
        start = SHIPPED / model_name(DEFAULT_WEIGHT)
    jobs = [Job(device, abs(float(weight)), chosen, corpus or Corpus.open(), minutes, start) for weight in weights]
    with processes() as group:
        runs = [Run(job, Path(folder), group, on_epoch) for job in jobs]
        for run in runs:
            run.files.finished()  # a clash in the last model's files is refused before the first is trained
        return [runs.pop(0).complete() for _ in jobs]


def representative(nr: Sequence[float], distortion: Sequence[float]) -> int:
    """The paper's rule: min–max normalise NR and −distortion over the models, and take the one nearest (1, 1)."""
    points = np.stack([nr, np.negative(distortion)], axis=1)
    spans = np.ptp(points, axis=0)
    return int(np.linalg.norm((points.max(axis=0) - points) / np.where(spans > 0, spans, 1), axis=1).argmin())
