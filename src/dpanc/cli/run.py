"""`dpanc run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from dpanc.cli.options import (
    ChannelsOption,
    DurationOption,
    ErrorChannelOption,
    JsonOption,
    ModelOption,
    StartOption,
    TapsOption,
    WeightOption,
)

if TYPE_CHECKING:
    from dpanc.directions import Keep


def command(
    source: Annotated[Path, Argument(help="A recording made with control off, or a scene file (.toml).")],
    *,
    device: Annotated[
        str | None, Option("--device", "-d", help="A preset (ring6) or a device file. A scene names its own.")
    ] = None,
    keep: Annotated[
        list[str] | None,
        Option("--keep", "-k", help="Degrees to keep, or a sector (350..10). Repeatable. A scene's desired sources."),
    ] = None,
    keep_from: Annotated[
        list[str] | None,
        Option(metavar="SECONDS:DEGREES", help="From then on keep this instead, as in 2.5:90. Repeatable."),
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A folder for the report, audio and timeline.")
    ] = None,
    method: Annotated[str, Option(help="solver, network, fxlms, or module:name of one that tracks.")] = "solver",
    model: ModelOption = None,
    weight: WeightOption = 0.1,
    taps: TapsOption = None,
    interval: Annotated[float, Option(help="Seconds between estimates.")] = 0.064,
    limit: Annotated[float, Option(help="The largest drive, where 1 is full scale.")] = 1.0,
    observe: Annotated[bool, Option(help="Let the controller hear the error microphone, if there is one.")] = True,
    channels: ChannelsOption = None,
    error_channel: ErrorChannelOption = None,
    start: StartOption = 0.0,
    duration: DurationOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run the streaming controller over a recording or a simulated scene."""
    from collections import deque
    from dataclasses import asdict

    from dpanc.cli.inputs import choose_method
    from dpanc.cli.output import counted, progress, show
    from dpanc.cli.streams import recording_stream, scene_stream
    from dpanc.errors import InputError
    from dpanc.formats.files import refuse_overwrite
    from dpanc.streaming.controller import Controller
    from dpanc.streaming.loop import ClosedLoop
    from dpanc.streaming.results import file_names, save_run
    from dpanc.streaming.timeline import Timeline

    if source.suffix.lower() != ".toml":
        stream = recording_stream(source, device, taps, channels, error_channel, start, duration)
    elif (channels, error_channel, start) != (None, None, 0):
        raise InputError("--channels, --error-channel and --start are for a recording: drop them for a scene")
    else:
        stream = scene_stream(source, device, taps, duration)
    if not (keep or stream.keep):
        raise InputError("say what to keep, as in --keep 0: `dpanc locate` shows where a recording's sources are")
    chosen = choose_method(method, model)
    controller = Controller(stream.device, keep or stream.keep, chosen, weight, interval=interval, limit=limit)
    observe = observe and stream.with_ear
    if chosen.needs_error_microphone and not observe:
        raise InputError(f"method {chosen.name!r} needs the error microphone: give --error-channel, and let it observe")
    changes = _parse_changes(keep_from or [], stream.seconds)
    for directions in changes.values():
        controller.tracker.require_keepable(directions)
    paths = [output / name for name in file_names(with_ear=stream.with_ear)] if output else []
    for path in paths:
        refuse_overwrite(path, model, *stream.files)

    timeline = Timeline(ClosedLoop(controller, stream.true_device, observe=observe), stream.seconds)
    with progress("Running", stream.seconds * stream.device.sample_rate) as advance:
        windows = timeline.play(counted(stream.blocks, advance), changes)
        if output:
            title = f"The controller on {source.name}"
            save_run(output, timeline, windows, title=title, with_ear=stream.with_ear, noises=stream.noises)
        else:
            deque(windows, maxlen=0)

    last, notes = timeline.windows[-1], [*stream.notes(), *timeline.note_lines]
    result = {"seconds": last.seconds, "method": chosen.name, **asdict(timeline.settled)}
    result |= {"median_nr": timeline.median_nr, "expected_nr": timeline.expected_nr}
    result |= {"noise_directions": last.noise_directions}
    lines = [f"{last.seconds:.2f} s on {stream.device.name}, by the method {chosen.name}"]
    lines += [f"{label}: {value:z.1f} dB" for label, value in timeline.headline.items()]
    if last.noise_directions:
        lines.append("Noise at the end from " + ", ".join(f"{azimuth:.0f}°" for azimuth in last.noise_directions))
    lines += [*notes, *([f"Wrote to {output}: {', '.join(path.name for path in paths)}"] if output else [])]
    show(result | {"notes": notes, "files": paths}, "\n".join(lines), as_json=as_json)


def _parse_changes(texts: list[str], seconds: float) -> dict[float, "Keep"]:
    """`SECONDS:DEGREES` as the directions to keep from each time on. Those of the same time add up."""
    from dpanc.directions import as_sectors
    from dpanc.errors import InputError

    changes: dict[float, Keep] = {}
    for text in texts:
        try:
            time, direction = text.split(":")
            at = float(time.strip().removesuffix("s"))
        except ValueError as failure:
            raise InputError(f"--keep-from {text!r} must be SECONDS:DEGREES, as in 2.5:90") from failure
        if not 0 <= at < seconds:
            raise InputError(f"--keep-from {text!r} is outside the run's {seconds:g} s: write SECONDS:DEGREES")
        changes[at] = as_sectors([*changes.get(at, ()), direction])
    return changes
