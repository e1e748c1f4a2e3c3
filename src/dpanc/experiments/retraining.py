"""Training the networks of `reproduce` first, in place of the shipped ones."""

from dataclasses import dataclass
from pathlib import Path

from dpanc.device import Device
from dpanc.experiments.held_out import held_out
from dpanc.experiments.study import WEIGHTS
from dpanc.formats.files import PathLike
from dpanc.simulation import Corpus, Recordings
from dpanc.training import Recipe, load_recipe, train


@dataclass(frozen=True)
class Retraining:
    """A run that was stopped goes on, and finished models are only loaded.

    Attributes:
        recipe: a built-in name such as `paper`, or a TOML file.
        recordings: what to train on. None shares the evaluation's corpus.
        steps: for each model, in place of the recipe's.
    """

    recipe: PathLike
    recordings: Corpus | None = None
    steps: int | None = None

    def corpora(self, evaluation: Corpus) -> tuple[Corpus, Corpus]:
        """What to give the training, and what to evaluate on. No source recording is read by both."""
        if self.recordings is None:
            return evaluation, held_out(evaluation)
        if isinstance(self.recordings, Recordings) and isinstance(evaluation, Recordings):
            return self.recordings.without(evaluation), evaluation
        return self.recordings, evaluation

    def for_ring(self, device: Device, corpus: Corpus, folder: Path) -> Path:
        """Train the paper's five λ, and return their folder."""
        train(device, folder, weights=WEIGHTS, recipe=self._loaded(self.recipe), corpus=corpus)
        return folder

    def for_earpiece(self, device: Device, corpus: Corpus, folder: Path) -> Path:
        """Train one model, for which the paper has a recipe of its own, and return its file."""
        recipe = self._loaded("paper-hearpiece" if self.recipe == "paper" else self.recipe)
        return train(device, folder, recipe=recipe, corpus=corpus)[0].path

    def _loaded(self, source: PathLike) -> Recipe:
        return load_recipe(source) if self.steps is None else load_recipe(source, steps=self.steps)
