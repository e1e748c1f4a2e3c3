"""`dpanc train`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from dpanc.cli.options import DeviceOption, JsonOption, TapsOption


def command(
    device: DeviceOption = "ring6",
    output: Annotated[Path | None, Option("--output", "-o", help="The run's folder, by default runs/DEVICE.")] = None,
    weight: Annotated[list[float] | None, Option(help="λ, by default 0.1. Repeat it to train several.")] = None,
    recipe: Annotated[str, Option(help="default, paper, paper-hearpiece, or a TOML file.")] = "default",
    recordings: Annotated[list[Path] | None, Option(help="A folder of sounds, or a data set. Repeatable.")] = None,
    licence: Annotated[list[str] | None, Option(help="Use only clips with this licence. Repeatable.")] = None,
    steps: Annotated[int | None, Option(min=1, help="For each model, in place of the recipe's.")] = None,
    minutes: Annotated[float | None, Option(help="For each model; turned into steps at the start.")] = None,
    init: Annotated[Path | None, Option(help="A model to start from, or ring6 for the shipped one.")] = None,
    seed: Annotated[int | None, Option(min=0, help="In place of the recipe's.")] = None,
    taps: TapsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train the paper's network for a device. Repeat the command to resume a run that was stopped."""
    import os

    from dpanc.cli.inputs import load_device
    from dpanc.cli.output import show, table
    from dpanc.errors import InputError
    from dpanc.methods.design import DEFAULT_WEIGHT
    from dpanc.training import load_recipe, representative, train
    from dpanc.training.sounds import open_corpus

    if steps is not None and minutes is not None:
        raise InputError("--steps and --minutes both set the length of the run: give one of them")
    changes = {name: value for name, value in (("steps", steps), ("seed", seed)) if value is not None}
    models = train(
        load_device(device, taps),
        output or Path("runs", Path(device).stem),
        weights=weight or [DEFAULT_WEIGHT],
        recipe=load_recipe(recipe, **changes),
        corpus=open_corpus(recordings or [], licence or []),
        minutes=minutes,
        init=init,
    )
    if os.environ.get("RANK", "0") != "0":
        return
    rows = [
        {"model": model.path, "weight": model.weight, "steps": model.record["recipe"]["steps"]}
        | {name: model.record["best_epoch"][name] for name in ("nr", "distortion")}
        for model in models
    ]
    chosen = models[representative([row["nr"] for row in rows], [row["distortion"] for row in rows])]
    text = table(
        ["Model", "λ", "Steps", "NR (dB)", "Distortion (dB)"],
        [list((row | {"weight": f"{row['weight']:g}"}).values()) for row in rows],
    )
    if len(models) > 1:
        text += f"\nRepresentative: λ = {chosen.weight:g}"
    text += f"\nUse it with: dpanc design RECORDING --device {device} --keep 0 --model {chosen.path} -o filters.npz"
    show({"models": rows, "representative": chosen.path}, text, as_json=as_json)
