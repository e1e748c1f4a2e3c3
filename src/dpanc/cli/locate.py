"""`dpanc locate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dpanc.cli.options import ChannelsOption, DeviceOption, DurationOption, ErrorChannelOption, JsonOption, StartOption


def command(
    recording: Annotated[Path, Argument(help="The microphones' recording.")],
    *,
    device: DeviceOption,
    sources: Annotated[int | None, Option("--sources", help="Report this many, however faint.")] = None,
    plot: Annotated[Path | None, Option("--plot", "--output", "-o", help="Also draw a .png, .svg or .pdf.")] = None,
    channels: ChannelsOption = None,
    error_channel: ErrorChannelOption = None,
    start: StartOption = 0.0,
    duration: DurationOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find the directions of the sources in a recording."""
    from dpanc.analysis.locate import locate
    from dpanc.cli.inputs import load_device, open_references, without_error
    from dpanc.cli.output import counted, notes_once, progress, show, table
    from dpanc.device.file import files_of
    from dpanc.formats.files import refuse_overwrite

    array = load_device(device)
    refuse_overwrite(plot, recording, *files_of(device))
    if plot:
        from dpanc.report.style import picture_kind, save_figure

        picture_kind(plot)  # a wrong name shows now, not after an hour of audio
    source = open_references(
        recording, array, channels=channels, error_channel=error_channel, start=start, duration=duration
    )
    with progress("Locating", source.samples) as advance, notes_once() as say:
        blocks = counted(without_error(source, array).blocks(), advance)
        found = locate(blocks, source.sample_rate, array, sources=sources)
        say(found.notes)
    if plot:
        from dpanc.report.locate import locate_figure

        save_figure(locate_figure(found, start=start), plot)
    pairs = list(zip(found.azimuths, found.strengths, strict=True))
    rows = [
        (rank, f"{round(angle, 1) % 360:.1f}°", f"{strength:.2f}") for rank, (angle, strength) in enumerate(pairs, 1)
    ]
    nothing = "No source stands out: the recording is silent, diffuse or faint."
    text = table(["Source", "Direction", "Strength"], rows) if rows else nothing
    result = {
        "sources": [{"azimuth": azimuth, "strength": strength} for azimuth, strength in pairs],
        "seconds": found.seconds,
        "plot": plot,
        "notes": found.notes,
    }
    show(result, text, as_json=as_json)
