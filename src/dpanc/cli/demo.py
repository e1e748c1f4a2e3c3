"""`dpanc demo`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

from dpanc.cli.options import JsonOption, SeedOption


def command(
    output: Annotated[Path, Option("--output", "-o", help="The folder to write.")] = Path("demo"),
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Hear and see the solver and the network on a simulated scene. It needs no data."""
    from dataclasses import asdict

    from dpanc.cli.output import show, table
    from dpanc.experiments.demo import KEEP, NOISE, SNR, run_demo

    scores = {method: asdict(trial.spectra.scores()) for method, trial in run_demo(output, seed=seed).items()}
    rows = [(method, *values.values()) for method, values in scores.items()]
    again = ["dpanc", "design", str(output / "simulated.wav"), "--device", "ring6", "--keep", f"{KEEP:g}"]
    paragraphs = [
        f"Simulated on ring6: a siren at {KEEP:g}° to keep, and a fan at {NOISE:g}° that is {-SNR:g} dB louder.",
        table(["Method", "Noise reduction (dB)", "Distortion (dB)", "SNR after (dB)"], rows),
        f"Open {output / 'report.html'} to listen.\nThen try: {shlex.join(again)} -o filters.npz --report report.html",
    ]
    show({"report": output / "report.html", "methods": scores}, "\n\n".join(paragraphs), as_json=as_json)
