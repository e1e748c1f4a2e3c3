"""`dpanc device`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer, prompt

from dpanc.cli.options import (
    ChannelsOption,
    DurationOption,
    ErrorChannelOption,
    JsonOption,
    StartOption,
    TapsOption,
    WeightOption,
)

command = Typer(help="Describe your own device, and see what it can do.", no_args_is_help=True)


@command.command()
def init(
    files: Annotated[list[Path], Argument(help="SOFA, MAT, NumPy, WAV or text files.")],
    output: Annotated[Path, Option("--output", "-o", help="The device file to write.")] = Path("device.toml"),
    rate: Annotated[int, Option(help="The rate of the DSP in hertz.")] = 8000,
    references: Annotated[str | None, Option(help="The references in order: names, or numbers from 0.")] = None,
    error: Annotated[str | None, Option(help="The error microphone's channel.")] = None,
    secondary: Annotated[list[Path] | None, Option(help="A file with a secondary path. Repeatable.")] = None,
    secondary_channels: Annotated[str | None, Option(help="The secondary path's channel in such a file.")] = None,
    feedback: Annotated[Path | None, Option(help="A file with the feedback paths.")] = None,
    feedback_channels: Annotated[str | None, Option(help="Their channels, in the order of the references.")] = None,
    clockwise: Annotated[
        bool | None, Option("--clockwise/--counter-clockwise", help="Whether 90° is on the right or on the left.")
    ] = None,
    azimuths: Annotated[str | None, Option(help="For files that state none: 0,90,180 or 0:15:345.")] = None,
    data_rate: Annotated[float | None, Option(help="The rate of files that state none.")] = None,
    unit: Annotated[Literal["m", "cm", "mm"] | None, Option(help="The unit of a table of positions.")] = None,
    decimal: Annotated[Literal[".", ","] | None, Option(help="The decimal mark of tables, if in doubt.")] = None,
    loudspeaker_distance: Annotated[float | None, Option(help="Metres to the error microphone, in free air.")] = None,
    force: Annotated[bool, Option("--force", help="Replace a device file that exists.")] = False,
) -> None:
    """Look inside your files and write a device file. It asks for what neither they nor the options tell."""
    from dataclasses import replace

    from dpanc.device import Device
    from dpanc.device.draft import Draft
    from dpanc.device.survey import look_inside, survey
    from dpanc.errors import FileError
    from dpanc.formats.files import refuse_overwrite, write_text

    refuse_overwrite(output, *files, *secondary or [], feedback)
    if output.exists() and not force:
        raise FileError(f"{output} exists, and may hold your edits: give another name with -o, or add --force")
    named = [look_inside(path, decimal, may_be_positions=False) for path in [*(secondary or []), feedback] if path]
    findings = survey(files, decimal) + [replace(found, role="path") for found in named]
    for found in findings:
        print(f"{found.path}: {found.summary}" + f"\n  channels: {', '.join(found.channels)}" * any(found.channels))
    answers = {
        "references": references,
        "error": error,
        "secondary-channels": secondary_channels,
        "feedback-channels": feedback_channels,
        "clockwise": clockwise,
        "azimuths": azimuths,
        "data-rate": data_rate,
        "unit": unit,
        "loudspeaker-distance": loudspeaker_distance,
    }
    typed: dict[str, str] = {}

    def ask(option: str, question: str) -> str | None:
        if answers[option] is not None:
            return str(answers[option])
        if sys.stdin.isatty() and question not in typed:
            typed[question] = prompt(question, default="", show_default=False, prompt_suffix=" ", err=True).strip()
        return typed.get(question) or None

    draft, loudspeaker_to_references = Draft(output, ask), [findings.pop()] if feedback else []
    write_text(output, draft.text(findings, loudspeaker_to_references, rate))
    print(*draft.remarks, f"Wrote {output}.", sep="\n")
    if draft.open_questions:
        print('Answer these in place of each "?" in it, or run this again with --force and the options:')
        print(*(f"  --{option}: {question}" for option, question in draft.open_questions.items()), sep="\n")
    else:
        device = Device.load(output)
        print(f"It has {device.channels} reference(s) at {device.sample_rate} Hz. Next: dpanc device check {output}")


@command.command()
def check(
    device: Annotated[str, Argument(help="A preset (ring6) or a device file. Add @48000 for another rate.")],
    recording: Annotated[
        Path | None, Argument(help="A recording, to find dead, swapped and inverted channels.")
    ] = None,
    keep: Annotated[list[str] | None, Option("--keep", "-k", help="Degrees or a sector to keep. [default: 0]")] = None,
    weight: WeightOption = 0.1,
    taps: TapsOption = None,
    latency: Annotated[float | None, Option(help="Add up to this many microseconds, in steps of 10.")] = None,
    channels: ChannelsOption = None,
    error_channel: ErrorChannelOption = None,
    start: StartOption = 0.0,
    duration: DurationOption = None,
    report: Annotated[Path | None, Option("--report", help="Also write an HTML page with plots.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Show what a device can do at best, and name likely mistakes."""
    from dataclasses import asdict

    from dpanc.cli.inputs import load_device, open_references, split_error
    from dpanc.cli.output import counted, progress, show, table
    from dpanc.device.file import files_of
    from dpanc.formats.files import refuse_overwrite
    from dpanc.hardware.check import check_device
    from dpanc.hardware.check_mistakes import likely_mistakes
    from dpanc.hardware.check_tables import headline, tables

    ear, wiring = load_device(device, taps), None
    refuse_overwrite(report, recording, *files_of(device))
    if recording:
        from dpanc.hardware.check_wiring import check_wiring

        source = open_references(
            recording, ear, channels=channels, error_channel=error_channel, start=start, duration=duration
        )
        with progress("Listening", source.samples) as advance:
            references, error = split_error(counted(source.blocks(), advance), source, ear)
            wiring = check_wiring(references, source.sample_rate, ear, error=error)
    with progress("Checking", 1) as advance:
        found = check_device(ear, keep=keep or 0.0, weight=weight, latency=latency and latency * 1e-6, advance=advance)
    findings = likely_mistakes(found) + (wiring.findings(ear) if wiring else [])
    caveats = wiring.caveats(ear) if wiring else []
    if report:
        from dpanc.hardware.check_page import check_page

        check_page(found, findings + caveats).save(report)
    result = {
        "device": ear.name,
        "azimuths": found.azimuths,
        "margins": found.margins,
        "secondary_delay": found.secondary_delay,
        "resolution": found.resolution,
        **{name: asdict(getattr(found, name)) for name in ("by_direction", "by_latency", "by_taps")},
        "interpolation_error": found.interpolation_error,
        "wiring": wiring and asdict(wiring),
        "findings": findings,
    }
    parts = [f"{caption}\n{table(header, rows)}" for caption, header, rows in tables(found)]
    parts.append("\n".join(f"{label}: {value}" for label, value in headline(found).items()))
    nothing = "No likely mistake was found" + ", and no dead, swapped or inverted channel" * bool(wiring) + "."
    parts.append("\n".join([*([f"! {finding}" for finding in findings] or [nothing]), *caveats]))
    show(result, "\n\n".join(parts), as_json=as_json)
