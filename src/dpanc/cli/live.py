"""`dpanc live`"""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from dpanc.cli.options import (
    ChannelsOption,
    JsonOption,
    MethodOption,
    ModelOption,
    TapsOption,
    WeightOption,
)

_LONGEST_LINE = 1024


def command(
    source: Annotated[str | None, Option("--device", "-d", help="A preset (ring6) or a device file.")] = None,
    keep: Annotated[list[str] | None, Option("--keep", "-k", help="Degrees, or a sector. Repeatable.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="A file, pipe or port for the frames.")] = None,
    audio_device: Annotated[str | None, Option("--audio-device", help="A number or name from --list.")] = None,
    list_devices: Annotated[bool, Option("--list", help="List the audio devices, and do nothing else.")] = False,
    channels: ChannelsOption = None,
    error_channel: Annotated[int | None, Option("--error-channel", min=0, help="An input to save last.")] = None,
    rate: Annotated[int | None, Option("--rate", min=1, max=768_000, help="The sound card's sample rate.")] = None,
    save: Annotated[Path | None, Option("--save", help="Record the inputs, for `dpanc run`.")] = None,
    duration: Annotated[float | None, Option("--duration", help="Stop after this many seconds.")] = None,
    interval: Annotated[
        float | None, Option("--interval", help="Seconds between banks. Default: 0.064, or more to spare the CPU.")
    ] = None,
    method: MethodOption = "solver",
    model: ModelOption = None,
    weight: WeightOption = 0.1,
    taps: TapsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Estimate banks from a sound card, and publish them as frames for a DSP. It plays no anti-noise itself.

    Frames go to --output, or to standard output if that is a pipe or a file. A line on standard input, such as 30 or
    350..10, changes the kept direction.
    """
    import gc
    from dataclasses import asdict

    from dpanc.cli.inputs import choose_method, load_device, parse_channels
    from dpanc.cli.live_view import describe, viewing
    from dpanc.cli.output import show
    from dpanc.device.file import files_of
    from dpanc.errors import InputError
    from dpanc.formats.files import refuse_overwrite
    from dpanc.hardware.live import Live
    from dpanc.hardware.publish import publishing
    from dpanc.streaming.tracker import DEFAULT_INTERVAL, Tracker

    if list_devices:
        _list_devices(as_json)
        return
    if source is None or not keep:
        raise InputError("give --device and --keep, or --list to see the audio devices")
    device = load_device(source, taps)
    unused = (channel for channel in range(device.channels + 1) if channel != error_channel)
    inputs = list(parse_channels(channels)) if channels else list(unused)[: device.channels]
    if len(inputs) != device.channels or error_channel in inputs:
        raise InputError(f"--channels must name the {device.channels} references, and not the error microphone")
    output = None if output == Path("-") else output
    refuse_overwrite(output, save, model, *files_of(source))
    refuse_overwrite(save, model, *files_of(source))
    tracker = Tracker(
        device, keep, choose_method(method, model), weight, DEFAULT_INTERVAL if interval is None else interval
    )
    inputs += [] if error_channel is None else [error_channel]
    live = Live(
        tracker,
        inputs=inputs,
        audio_device=audio_device,
        sample_rate=rate,
        save=save,
        duration=duration,
        paced=interval is None,
    )

    # The audio callback needs the interpreter promptly: no long collections, and short turns.
    gc.freeze()
    sys.setswitchinterval(0.001)
    has_reader = output is not None or not (as_json or sys.stdout.isatty())
    with publishing(output) if has_reader else nullcontext() as publisher:
        print(f"Listening to {live.capture.card.name!r} at {live.capture.sample_rate} Hz.", file=sys.stderr, flush=True)
        with _stopped_by_signals(live.stop), viewing(live) as watch:
            threading.Thread(target=_read_lines, args=(live.requests.put,), daemon=True).start()
            live.run(publisher, watch=watch)
    gone = "The reader of the frames has gone. " if publisher and publisher.closed else ""
    print(f"{gone}Ended after {describe(live.tally)}.", file=sys.stderr)
    if as_json:
        show(asdict(live.tally) | {"sample_rate": live.capture.sample_rate}, "", as_json=True)


def _list_devices(as_json: bool) -> None:
    from dataclasses import asdict

    from dpanc.cli.output import show, table
    from dpanc.hardware.soundcard import audio_devices

    cards = audio_devices()
    rows = [(f"{card.index} {card.name}", card.host, card.inputs, card.outputs, card.sample_rate) for card in cards]
    text = table(["Audio device", "Driver", "Inputs", "Outputs", "Rate"], rows) if cards else "No audio devices."
    show({"devices": list(map(asdict, cards))}, text, as_json=as_json)


@contextmanager
def _stopped_by_signals(stop: Callable[[], None]) -> Iterator[None]:
    """Ctrl-C, a request to terminate and a closed terminal all end the session between two blocks."""
    handlers = {name: lambda *_: stop() for name in ("SIGINT", "SIGTERM", "SIGHUP")}
    numbered = {getattr(signal, name): handler for name, handler in handlers.items() if hasattr(signal, name)}
    # A signal that is ignored already, as under nohup, stays so.
    earlier = {
        number: signal.signal(number, handler)
        for number, handler in numbered.items()
        if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _read_lines(take: Callable[[str], None]) -> None:
    if hasattr(signal, "SIGTTIN"):  # in the background, reading the terminal then fails and does not halt the process
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTIN])
    # Unbuffered, since a thread that waits inside sys.stdin holds a lock that Python needs to exit.
    with suppress(OSError), open(0, "rb", buffering=0, closefd=False) as typed:
        while line := typed.readline(_LONGEST_LINE):
            for request in line.decode("utf-8-sig", "replace").splitlines():
                take(request)
