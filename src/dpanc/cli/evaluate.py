"""`dpanc evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from dpanc.cli.options import DeviceOption, JsonOption, SeedOption, TapsOption

if TYPE_CHECKING:
    from dpanc.experiments.entrants import Entrant
    from dpanc.experiments.results import Results

RecordingsOption = Annotated[
    list[Path] | None, Option("--recordings", help="A folder of audio, or a data set. Repeatable. Default: synthetic.")
]
JobsOption = Annotated[int | None, Option("--jobs", "-j", min=1, help="Processes. Default: one for each core.")]
SchedulerOption = Annotated[
    str | None, Option("--scheduler", help="Run the cases on the Dask cluster at this address.")
]

_USUAL_METHODS = ("solver", "ssanc", "wiener")
_TITLES = {"nr": "NR (dB)", "distortion": "distortion (dB)", "snr_out": "output SNR (dB)", "stoi": "STOI"}


def command(
    *,
    device: DeviceOption = "ring6",
    methods: Annotated[
        list[str] | None,
        Option(
            "--method",
            help="solver, network, wiener, ssanc, hear-through, fxlms, oracle, off or module:name. Repeatable. "
            f"Default: {', '.join(_USUAL_METHODS)}.",
        ),
    ] = None,
    models: Annotated[
        list[Path] | None, Option("--model", help="A trained model, or a folder of them. Repeatable.")
    ] = None,
    weights: Annotated[list[float] | None, Option("--weight", help="λ. Repeatable. Default: 0.1.")] = None,
    ratios: Annotated[list[float] | None, Option("--r-f", help="SSANC's r_f. Repeatable. Default: 10000.")] = None,
    taps: TapsOption = None,
    recordings: RecordingsOption = None,
    desired: Annotated[
        list[str] | None, Option("--desired", help="gaussian, alarm, horn, siren or speech. Repeatable. Default: all.")
    ] = None,
    cases: Annotated[int, Option("--cases", help="How many cases.")] = 330,
    snr: Annotated[float, Option("--snr", help="dB at the ear before control.")] = -10.0,
    seconds: Annotated[float, Option("--seconds", help="How long a method listens, and how long it is scored.")] = 0.5,
    seed: SeedOption = 0,
    output: Annotated[Path, Option("--output", "-o", help="The folder for the CSV files.")] = Path("evaluation"),
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score methods on the same seeded cases. Run it again to resume."""
    from dpanc.cli.inputs import load_device
    from dpanc.cli.output import progress, show
    from dpanc.errors import DpancError
    from dpanc.experiments.evaluate import evaluate
    from dpanc.simulation import Corpus

    results = evaluate(
        _entrants(methods or ([] if models else list(_USUAL_METHODS)), models or [], weights or [0.1], ratios or []),
        load_device(device, taps),
        cases=cases,
        recordings=Corpus.open(*recordings or ()),
        desired=desired or (),
        snr=snr,
        seconds=seconds,
        seed=seed,
        output=output,
        jobs=jobs,
        scheduler=scheduler,
        progress=progress,
    )
    tables = {"summary": results.summary_table(), "differences": results.difference_table()}
    record = {name: [dict(zip(header, row, strict=True)) for row in rows] for name, (header, rows) in tables.items()}
    setting = {
        "device": results.cases.device.name,
        "corpus": results.cases.corpus.name,
        "cases": cases,
        "output": output,
    }
    show(
        setting | record,
        f"{_text(results)}\n\nWrote cases.csv, summary.csv and differences.csv in {output}",
        as_json=as_json,
    )
    if broken := [label for label in results.rows if results.failures(label) == cases]:
        raise DpancError(f"{broken[0]} failed on every case: {results.rows[broken[0]][0]['failure']}")


def _entrants(methods: list[str], models: list[Path], weights: list[float], ratios: list[float]) -> list["Entrant"]:
    from dpanc.experiments.entrants import Entrant, models_in
    from dpanc.methods.ssanc import Ssanc

    entrants = []
    for name in dict.fromkeys([*methods, *["ssanc"] * bool(ratios)]):
        if name == "network" and models:
            continue
        entrant = Entrant.of(name, weights[0])
        if name == "ssanc" and ratios:
            entrants += [Entrant(f"ssanc r_f={r_f:g}", Ssanc(r_f=r_f)) for r_f in dict.fromkeys(ratios)]
        elif len(weights) > 1 and name not in ("wiener", "ssanc", "hear-through", "fxlms", "off"):
            entrants += map(entrant.at_weight, dict.fromkeys(weights))
        else:
            entrants.append(entrant)
    paths = dict.fromkeys(path for place in models for path in models_in(place))
    return entrants + [Entrant.of_model(path, str(path)) for path in paths]


def _text(results: "Results") -> str:
    from dpanc.cli.output import table

    cases, (first, *others) = results.cases, results.rows
    metrics = [name for name in _TITLES if name in results.metrics]
    titles = [_TITLES[name] for name in metrics]
    means = [
        [label, *(str(results.spread(label, name)) for name in metrics), results.failures(label)]
        for label in results.rows
    ]
    parts = [
        f"{len(cases):,} cases of {cases.corpus.name} on {cases.device.name}, at {cases.snr:g} dB SNR. Mean ± sd:",
        table(["method", *titles, "failed"], means),
        *(f"{one.label}: {one.origin}" for one in results.entrants if one.recipe),
    ]
    if others:
        differences = [
            [label, *(results.difference(label, first, name).interval for name in metrics)] for label in others
        ]
        parts += [
            f"\nPaired differences from {first}, with 95 % confidence intervals:",
            table(["method", *titles], differences),
        ]
    return "\n".join(parts)
