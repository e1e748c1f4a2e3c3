"""`dpanc design`."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, format_filename

from dpanc.cli.options import (
    ChannelsOption,
    DeviceOption,
    DurationOption,
    ErrorChannelOption,
    JsonOption,
    KeepOption,
    MethodOption,
    ModelOption,
    StartOption,
    TapsOption,
    WeightOption,
)

if TYPE_CHECKING:
    from dpanc.bank import FilterBank
    from dpanc.device import Device
    from dpanc.directions import Keep
    from dpanc.formats.audio import Recording
    from dpanc.methods.base import Method

_REPORT_SECONDS = 10


def command(
    recording: Annotated[Path | None, Argument(help="The microphones' recording. Without one, a fixed bank.")] = None,
    *,
    device: DeviceOption,
    keep: KeepOption,
    output: Annotated[Path, Option("--output", "-o", help="The bank to write, an .npz file.")],
    method: MethodOption = "solver",
    model: ModelOption = None,
    weight: WeightOption = 0.1,
    taps: TapsOption = None,
    channels: ChannelsOption = None,
    error_channel: ErrorChannelOption = None,
    start: StartOption = 0.0,
    duration: DurationOption = None,
    noise_from: Annotated[
        list[str] | None, Option("--noise-from", help="A fixed bank's noise sector (90..270). Repeatable.")
    ] = None,
    report: Annotated[Path | None, Option("--report", help="Also write an HTML page with audio and plots.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Design filters that cancel the noise and keep a direction."""
    import dpanc
    from dpanc.cli.inputs import choose_method, load_device, open_references
    from dpanc.cli.output import notes_once, show
    from dpanc.cli.summary import summarise
    from dpanc.device.file import files_of
    from dpanc.directions import as_sectors
    from dpanc.errors import InputError
    from dpanc.formats.files import refuse_overwrite, written_whole

    sectors, ear = as_sectors(keep), load_device(device, taps)
    refuse_overwrite(output, recording, model, report, *files_of(device))
    refuse_overwrite(report, recording, model, *files_of(device))
    for path, suffixes in ((output, (".npz",)), (report, (".html", ".htm"))):
        if path and path.suffix.lower() not in suffixes:  # as after `-o take.wav` with the recording forgotten
            raise InputError(f"{path} is the wrong kind of name for this output: end it with {suffixes[0]}")
    source = None
    if recording is None:
        if (method, model, channels, error_channel, start, duration) != ("solver", None, None, None, 0, None):
            raise InputError(
                "--method, --model, --channels, --error-channel, --start and --duration need a recording: "
                "name one, or drop them to design a fixed bank"
            )
    elif noise_from:
        raise InputError("--noise-from is for a fixed bank, and a recording shows where its noise is: drop one of them")
    else:
        source = open_references(
            recording, ear, channels=channels, error_channel=error_channel, start=start, duration=duration
        )
    with notes_once() as say:
        if source is None:
            bank = dpanc.design_fixed(ear, keep=sectors, noise_from=noise_from or None, weight=weight)
        else:
            bank = _from_recording(source, ear, sectors, choose_method(method, model), weight)
        say(bank.notes)
    with ExitStack() as unfinished:  # if either file fails, neither appears
        if report:
            unfinished.enter_context(written_whole(report)).write_text(_report(bank, source), encoding="utf-8")
        bank.save(output)
    show(*summarise(bank, source, output, report), as_json=as_json)


def _from_recording(
    source: "Recording", device: "Device", keep: "Keep", method: "Method", weight: float
) -> "FilterBank":
    from dpanc.cli.inputs import split_error
    from dpanc.cli.output import counted, progress
    from dpanc.methods.design import design

    def one_pass(description: str, method: "Method | str") -> "FilterBank":
        with progress(description, source.samples) as advance:
            references, error = split_error(counted(source.blocks(), advance), source, device)
            return design(references, source.sample_rate, device, keep=keep, method=method, weight=weight, error=error)

    bank = one_pass("Designing", method)
    if bank.scene or method.name == "solver":
        return bank
    # A method that does not model the scene is judged on the solver's model of it.
    return replace(bank, scene=one_pass("Analysing", "solver").scene)


def _report(bank: "FilterBank", source: "Recording | None") -> str:
    from dpanc.dsp.resample import resample
    from dpanc.report.design import design_page

    if source is None:
        return design_page(bank, "A fixed bank").html()
    excerpt = source.middle(_REPORT_SECONDS)
    sound = resample(excerpt.read(), source.sample_rate, bank.sample_rate)
    title = f"Filters for {format_filename(source.path.name)}"
    return design_page(bank, title, sound, start=excerpt.first / source.sample_rate).html()
