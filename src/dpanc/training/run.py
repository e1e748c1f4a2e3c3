"""One training run, from its first step or its checkpoint to its model."""

import hashlib
import logging
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dpanc.device import Device
from dpanc.dsp.arrays import Array
from dpanc.methods.network import TrainedModel, load_model
from dpanc.methods.network.features import HOP, OBSERVATION_SECONDS
from dpanc.methods.network.fingerprint import fingerprint
from dpanc.simulation import Corpus
from dpanc.training.export import read_weights, size_of, to_onnx, write_model
from dpanc.training.folder import Epoch, Progress, RunFiles
from dpanc.training.learner import DivergedError, Learner
from dpanc.training.processes import Processes
from dpanc.training.recipe import Recipe
from dpanc.training.scenes import Batch, SceneMaker, Stage
from dpanc.training.sounds import describe, split_sounds

_STOCK = 512  # sounds of each role in one epoch
_EXAMPLES = 128
_VALIDATION_BATCH = 32
_TIMED_SECONDS = 1.5
_EXAMPLE_STREAM, _TRAINING_STREAM, _VALIDATION_STREAM = range(3)

logger = logging.getLogger("dpanc")


@dataclass(frozen=True)
class Job:
    """What to train. `minutes`, if given, replaces the recipe's steps."""

    device: Device
    weight: float
    recipe: Recipe
    corpus: Corpus
    minutes: float | None
    init: Path | None


class Run:
    """Each epoch draws its randomness from the seed, its first step and the process, so a resumed run repeats it."""

    def __init__(self, job: Job, folder: Path, processes: Processes, on_epoch: Callable[[Epoch], None]) -> None:
        self._job, self._recipe, self._processes, self._on_epoch = job, job.recipe, processes, on_epoch
        self._sounds, self._validation_sounds = split_sounds(job.corpus)
        self._start = None if job.init is None else _starting_weights(job.init, job.device)
        identity = {
            "device": _digest(repr(fingerprint(job.device) | {"name": "", "gain": job.device.gain_limit}).encode()),
            "weight": job.weight,
            "recipe": _digest(job.recipe.model_dump_json(exclude={"steps", "name"}).encode()),
            "duration": f"{job.minutes:g} minutes" if job.minutes else f"{job.recipe.steps} steps",
            "recordings": describe(job.corpus)[1],
            "init": self._start and _digest(b"".join(values.tobytes() for values in self._start.values())),
            "processes": processes.count,
        }
        self.files = RunFiles(folder, job.weight, identity)

    def complete(self) -> TrainedModel:
        """Train whatever remains."""
        if done := self.files.finished():
            logger.info("λ = %g is already trained: %s", self._job.weight, self.files.model)
            return done
        began, first, learner = time.perf_counter(), self._processes.rank == 0, self._new_learner()
        progress = self.files.resume(learner.restore)
        frames = 1 + self._stages[False].length // HOP
        graph = to_onnx(learner.for_export(), frames)  # now, so that a failure wastes no training
        if progress is None:
            progress = Progress(self._planned_steps(began), [], {})
        self._processes.agree(0)
        if self._processes.count > 1:
            learner.share_gradients()
        for steps in self._epochs_left(progress):
            self._epoch(learner, steps, progress)
            if first:
                self.files.save(progress, learner.state())
                self._report(progress)
        if first:
            record = {
                "weight": self._job.weight,
                "device": fingerprint(self._job.device),
                "recipe": self._recipe.model_dump(mode="json") | {"steps": progress.steps},
                "corpus": describe(self._job.corpus)[0],
                "started_from": self._job.init and _ancestry(load_model(self._job.init)),
                "seconds": progress.epochs[-1].seconds,
                "best_epoch": asdict(progress.best),
                "run": self.files.identity,
            }
            self.files.draw(progress.epochs)
            write_model(self.files.model, graph, progress.best_weights, record | size_of(learner.untrained, frames))
            self.files.checkpoint.unlink()
        self._processes.agree(0)
        return load_model(self.files.model)

    def _epochs_left(self, progress: Progress) -> Iterator[range]:
        """An epoch also ends where the observations grow to their full length."""
        start, grown = progress.epochs[-1].step if progress.epochs else 0, self._short_steps(progress.steps)
        if self._processes.rank == 0:
            logger.info("λ = %g: steps %d to %d on %s", self._job.weight, start + 1, progress.steps, self._where())
        while start < progress.steps:
            stop = min(start + self._recipe.epoch_steps, grown if start < grown else progress.steps)
            yield range(start, stop)
            start = stop

    def _epoch(self, learner: Learner, steps: range, progress: Progress) -> None:
        began, seed = time.perf_counter(), (self._recipe.seed, _TRAINING_STREAM, steps.start, self._processes.rank)
        torch.manual_seed(np.random.default_rng(seed).integers(2**63))
        stage, batch = self._stages[steps.start < self._short_steps(progress.steps)], self._recipe.batch
        scenes = SceneMaker(stage, self._sounds, count=min(_STOCK, len(steps) * batch), seed=seed)
        try:
            losses = [learner.step(scenes.batch(batch, learner.dtype), index, progress.steps) for index in steps]
            scores = self._validate(learner)
            if not math.isfinite(self._processes.agree(sum(scores))):
                raise DivergedError(f"the validation loss is not finite after step {steps.stop}")
        except DivergedError as failure:
            kept = f"{self.files.checkpoint} holds step {steps.start}" if steps.start else "no epoch was completed"
            raise DivergedError(f"{failure}, and {kept}: check the loss, or lower the learning rate") from None
        seconds = time.perf_counter() - began + (progress.epochs[-1].seconds if progress.epochs else 0)
        progress.epochs.append(epoch := Epoch(steps.stop, round(seconds, 2), float(np.mean(losses)), *scores))
        if progress.best is epoch:
            progress.best_weights = learner.weights()

    def _validate(self, learner: Learner) -> tuple[float, float, float]:
        """The mean loss, NR and distortion of scenes that depend on no seed, λ or epoch."""
        scenes, count = self._validation_scenes, self._recipe.validation_scenes
        scenes.rewind()
        batches = (scenes.batch(min(_VALIDATION_BATCH, count - done)) for done in range(0, count, _VALIDATION_BATCH))
        scores, plain = zip(*((learner.score(batch), batch.plain) for batch in batches), strict=True)
        (loss, *decibels), counted = torch.cat(scores, dim=1).double(), torch.cat(plain)
        nr, distortion = (float((row[counted] if counted.any() else row).mean()) for row in decibels)
        return float(loss.mean()), nr, distortion

    def _planned_steps(self, began: float) -> int:
        """The recipe's steps, or as many as a few timed ones say will fit in the minutes since `began`."""
        recipe, minutes = self._recipe, self._job.minutes
        if minutes is None:
            return recipe.steps
        learner, per_step = self._new_learner(), 0.0
        for short, stage in self._stages.items():
            scenes = SceneMaker(stage, self._sounds, count=recipe.batch, seed=(recipe.seed, _EXAMPLE_STREAM))
            share = recipe.scenes.short_share if short else 1 - recipe.scenes.short_share
            per_step += share * _seconds(lambda: learner.step(scenes.batch(recipe.batch, learner.dtype), 0, 1))  # noqa: B023
        per_epoch = _seconds(lambda: SceneMaker(self._stages[False], self._sounds, count=_STOCK, seed=(0,)), 0)
        per_epoch += _seconds(lambda: self._validate(learner), 0)
        left = 60 * minutes - (time.perf_counter() - began) - per_epoch
        return int(self._processes.agree(max(1, left // (per_step + per_epoch / recipe.epoch_steps))))

    def _report(self, progress: Progress) -> None:
        last = progress.epochs[-1]
        remaining = last.seconds * (progress.steps / last.step - 1)
        logger.info(
            "step %d of %d: NR %.1f dB, distortion %.1f dB, loss %.4g%s; about %.1f min left",
            *(last.step, progress.steps, last.nr, last.distortion, last.validation_loss),
            *(" (best)" if last is progress.best else "", remaining / 60),
        )
        self._on_epoch(last)

    def _short_steps(self, steps: int) -> int:
        return int(self._recipe.scenes.short_share * steps)

    def _where(self) -> str:
        return f"{self._processes.processor.type}, {self._processes.count} process(es)"

    def _new_learner(self) -> Learner:
        torch.manual_seed(self._recipe.seed)
        return Learner(self._job.device, self._job.weight, self._recipe, self._examples, self._start)

    @cached_property
    def _stages(self) -> dict[bool, Stage]:
        """By whether the observation is short."""
        scenes = self._recipe.scenes
        lengths = {False: OBSERVATION_SECONDS} | ({True: scenes.short_seconds} if scenes.short_share else {})
        return {
            short: Stage(self._job.device, scenes, one, self._processes.processor) for short, one in lengths.items()
        }

    @cached_property
    def _examples(self) -> Batch:
        stage, seed = self._stages[self._recipe.scenes.short_share > 0], (self._recipe.seed, _EXAMPLE_STREAM)
        return SceneMaker(stage, self._sounds, count=_EXAMPLES, seed=seed).batch(_EXAMPLES)

    @cached_property
    def _validation_scenes(self) -> SceneMaker:
        count = min(self._recipe.validation_scenes, 2 * _STOCK)
        return SceneMaker(self._stages[False], self._validation_sounds, count=count, seed=(0, _VALIDATION_STREAM))


def _starting_weights(path: Path, device: Device) -> dict[str, Array]:
    """Another device's banks may be of quite another size, so their mean and scale are left behind."""
    weights, same = read_weights(path), load_model(path).fits(device)
    return {name: values for name, values in weights.items() if same or name.startswith("network.")}


def _seconds(work: Callable[[], object], at_least: float = _TIMED_SECONDS) -> float:
    """The mean time of a call, after one that warms the caches."""
    work()
    began, calls = time.perf_counter(), 0
    while not calls or time.perf_counter() - began < at_least:
        work()
        calls += 1
    return (time.perf_counter() - began) / calls


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _ancestry(model: TrainedModel) -> dict[str, Any]:
    """What a model was trained on stays with those that start from it, since its licences may."""
    kept = {name: model.record.get(name) for name in ("weight", "corpus", "seconds", "started_from")}
    return kept | {"device": model.record["device"]["name"], "steps": model.record["recipe"].get("steps")}
