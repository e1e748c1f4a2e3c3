"""`dpanc export`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dpanc.cli.options import JsonOption


def command(
    bank_file: Annotated[Path, Argument(metavar="BANK", help="A bank from `dpanc design`.")],
    format: Annotated[str, Option("--format", "-f", help="c, cmsis, wav, mat or csv.")],
    output: Annotated[Path, Option("--output", "-o", help="A folder for c and cmsis, or else a file.")],
    name: Annotated[str | None, Option("--name", help="C names start with dpanc_NAME. Default: the bank's.")] = None,
    limit: Annotated[float | None, Option("--limit", help="The C runtime's largest drive; 1 is full scale.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Write a bank for a DSP or another tool, with vectors for checking firmware."""
    from dataclasses import asdict, astuple

    from dpanc.bank import FilterBank
    from dpanc.cli.output import show, table
    from dpanc.hardware.export import export
    from dpanc.hardware.export.package import about

    bank = FilterBank.load(bank_file)
    done = export(bank, format.lower(), output, name=name or bank_file.stem, limit=limit, spare=[bank_file])
    doubled = f", and {bank.taps.size:,} more during a cross-fade" if format.lower() == "c" else ""
    lines = [
        *(f"Wrote {file}" for file in done.files),
        "",
        *about(bank),
        "",
        f"Operations: {done.operations:,} multiply-accumulates a sample "
        f"({done.operations * bank.sample_rate / 1e6:,.1f} million a second){doubled}.",
        "Memory in bytes: " + "; ".join(f"{what} {size:,}" for what, size in done.memory.items()) + ".",
        f"Headroom: the drive is {done.drive_level:+.1f} dB against the loudest reference.",
    ]
    if done.costs:
        scene = "the scene that the design found" if bank.scene else "white noise from all round"
        header = ["Numbers", "Input peak dBFS", "NR", "Distortion", "NR lost", "Distortion added"]
        rows = [[*row[:2], *(f"{value:z.2f}" for value in row[2:])] for row in map(astuple, done.costs)]
        lines += ["", f"Predicted for {scene}, in dB:", table(header, rows)]
    conventions = {"sample_rate": bank.sample_rate, "channels": bank.device.channel_names, "about": about(bank)}
    show(asdict(done) | conventions, "\n".join(lines), as_json=as_json)
