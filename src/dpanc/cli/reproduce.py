"""`dpanc reproduce`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dpanc.cli.evaluate import JobsOption, RecordingsOption, SchedulerOption
from dpanc.cli.options import JsonOption, SeedOption


def command(
    items: Annotated[
        list[str] | None,
        Argument(help="table3, table4, fig2 to fig7, separability, ssanc, hearpiece or conditions. Default: all."),
    ] = None,
    *,
    recordings: RecordingsOption = None,
    quick: Annotated[bool, Option("--quick", help="A few cases of each item.")] = False,
    methods: Annotated[list[str] | None, Option("--method", help="Your own method, module:name. Repeatable.")] = None,
    models: Annotated[Path | None, Option("--models", help="Your own trained models, in place of the shipped.")] = None,
    recipe: Annotated[
        str | None, Option("--recipe", help="Train the five models first: paper, default, or a TOML file.")
    ] = None,
    training: Annotated[
        list[Path] | None,
        Option("--train-recordings", help="What --recipe trains on. Repeatable. Default: a part of --recordings."),
    ] = None,
    steps: Annotated[int | None, Option("--steps", min=1, help="For each model, in place of the recipe's.")] = None,
    hearpiece: Annotated[Path | None, Option("--hearpiece", help="The measured earpiece's device file.")] = None,
    hearpiece_model: Annotated[Path | None, Option("--hearpiece-model", help="A network trained for it.")] = None,
    seed: SeedOption = 0,
    output: Annotated[
        Path | None, Option("--output", "-o", help="The folder to write. Default: reproduction, or reproduction-quick.")
    ] = None,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Make the paper's tables and figures, beside the published values. Run it again to resume."""
    from dpanc.cli.output import progress, show, table
    from dpanc.errors import InputError
    from dpanc.experiments.reproduce import reproduce
    from dpanc.experiments.retraining import Retraining
    from dpanc.simulation import Corpus

    if recipe is None and (training or steps):
        raise InputError("--train-recordings and --steps are settings of training: add --recipe paper")
    made = reproduce(
        output or Path("reproduction-quick" if quick else "reproduction"),
        items or (),
        recordings=Corpus.open(*recordings or ()),
        methods=dict.fromkeys(methods or ()),
        models=models,
        retraining=None if recipe is None else Retraining(recipe, Corpus.open(*training) if training else None, steps),
        hearpiece=hearpiece,
        hearpiece_model=hearpiece_model,
        quick=quick,
        seed=seed,
        jobs=jobs,
        scheduler=scheduler,
        progress=progress,
    )
    tables = [f"{name}\n{table(header, rows)}\n" for name, (header, rows) in made.tables.items()]
    record = {name: {"header": header, "rows": rows} for name, (header, rows) in made.tables.items()}
    text = "\n".join([*tables, *made.notes, f"Wrote {made.report}, with each table and figure as a file beside it"])
    show({"report": made.report, "notes": made.notes, "tables": record}, text, as_json=as_json)
