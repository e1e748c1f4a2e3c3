"""The files of one run: its model, checkpoint, log and curve."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, fields
from pathlib import Path
from typing import Any

from dpanc.dsp.arrays import Array
from dpanc.errors import FileError
from dpanc.formats.archive import read_archive, write_archive
from dpanc.formats.csv_out import write_csv
from dpanc.methods.network import TrainedModel, load_model, model_name

_CHECKPOINT = "dpanc checkpoint"
_CHECKPOINT_VERSION = 1


@dataclass(frozen=True)
class Epoch:
    """One row of the log. NR and distortion are means in dB over the validation scenes of the paper's kind."""

    step: int
    seconds: float
    training_loss: float
    validation_loss: float
    nr: float
    distortion: float


@dataclass
class Progress:
    """How far a run of `steps` has come, and the weights of its best epoch."""

    steps: int
    epochs: list[Epoch]
    best_weights: dict[str, Array]

    @property
    def best(self) -> Epoch:
        return min(self.epochs, key=lambda epoch: epoch.validation_loss)


class RunFiles:
    """`identity` names everything that decides the result. Files of a run with another one are never replaced."""

    def __init__(self, folder: Path, weight: float, identity: dict[str, Any]) -> None:
        self.identity = identity
        self.model = folder / model_name(weight)
        self.checkpoint, self.log, self.curve = map(self.model.with_suffix, (".checkpoint", ".csv", ".png"))

    def finished(self) -> TrainedModel | None:
        """The model, if this very run has been completed."""
        if not self.model.exists():
            strays = [path for path in (self.log, self.curve) if path.exists() and not self.checkpoint.exists()]
            if strays:
                raise FileError(f"training would overwrite {strays[0]}: move it, or choose another output folder")
            return None
        model = load_model(self.model)
        self._require_same(self.model, model.record.get("run"))
        return model

    def resume(self, restore: Callable[[dict[str, Array]], None]) -> Progress | None:
        """Hand the checkpoint's state to `restore`, if there is one."""
        if not self.checkpoint.exists():
            return None
        try:
            with read_archive(self.checkpoint, _CHECKPOINT, _CHECKPOINT_VERSION) as (header, arrays):
                self._require_same(self.checkpoint, header["run"])
                restore(arrays)
                best = {name.removeprefix("best/"): arrays[name] for name in arrays if name.startswith("best/")}
                return Progress(int(header["steps"]), [Epoch(*row) for row in header["epochs"]], best)
        except FileError as failure:
            remedy = "restore a copy, or delete it with the log and the curve to start again"
            raise FileError(str(failure).replace("make it again", remedy)) from failure.__cause__

    def save(self, progress: Progress, state: dict[str, Array]) -> None:
        """Write the checkpoint, then the log."""
        rows = list(map(astuple, progress.epochs))
        header = {"run": self.identity, "steps": progress.steps, "epochs": rows}
        best = {f"best/{name}": values for name, values in progress.best_weights.items()}
        write_archive(self.checkpoint, _CHECKPOINT, _CHECKPOINT_VERSION, header, state | best)
        write_csv(self.log, [field.name for field in fields(Epoch)], rows)

    def draw(self, epochs: Sequence[Epoch]) -> None:
        """Write the curve."""
        from dpanc.report.style import save_figure
        from dpanc.report.training import training_curve

        columns = {field.name: [getattr(epoch, field.name) for epoch in epochs] for field in fields(Epoch)}
        save_figure(training_curve(columns), self.curve)

    def _require_same(self, path: Path, found: object) -> None:
        theirs = found if isinstance(found, dict) else {}
        if other := [name for name, value in self.identity.items() if theirs.get(name) != value]:
            raise FileError(
                f"{path} is from a run with other settings ({', '.join(other)}): "
                "repeat that run's command, or choose another output folder"
            )
