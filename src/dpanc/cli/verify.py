"""`dpanc verify`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from dpanc.cli.options import ChannelsOption, DurationOption, ErrorChannelOption, JsonOption, StartOption

DISAGREES = 3  # 1 is bad input, and 2 a wrong command line


def command(
    bank_file: Annotated[Path, Argument(metavar="BANK", help="The bank that the prototype ran.")],
    off: Annotated[Path, Option("--off", help="The ear with control off; better, the references too.")],
    on: Annotated[Path, Option("--on", help="The same channels with control on.")],
    error_channel: ErrorChannelOption = None,
    channels: ChannelsOption = None,
    playing: Annotated[str, Option("--playing", help="With no references: noise or desired.")] = "noise",
    tolerance: Annotated[float, Option("--tolerance", help="Decibels by which a band may differ.")] = 3.0,
    start: StartOption = 0.0,
    duration: DurationOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compare recordings from a prototype's ear with the prediction, by octave. Exit status 3 if they disagree."""
    from dataclasses import asdict

    from dpanc.bank import FilterBank
    from dpanc.cli.inputs import open_references
    from dpanc.cli.output import show, table
    from dpanc.errors import InputError
    from dpanc.formats.audio import Recording, open_recording
    from dpanc.hardware.verify import verify

    bank = FilterBank.load(bank_file)

    def opened(path: Path) -> Recording:
        count = len(open_recording(path).channels)
        if count > 1 and error_channel is None:
            raise InputError(f"{path} has {count} channels: name the ear's with --error-channel")
        if count > 1 and (channels or count == bank.device.channels + 1):
            return open_references(
                path, bank.device, channels=channels, error_channel=error_channel, start=start, duration=duration
            )
        ear = error_channel if error_channel and count > 1 else 0
        return open_recording(path, channels=[ear], start=start, duration=duration)

    before, after = opened(off), opened(on)
    if before.sample_rate != after.sample_rate:
        raise InputError(f"{off} and {on} have different sample rates: record both with the same settings")
    found = verify(bank, before.blocks(), after.blocks(), before.sample_rate, playing=playing, tolerance=tolerance)

    verdicts = {True: "agrees", False: "DIFFERS", None: "too quiet"}
    rows: list[list[object]] = [
        [f"{band.centre:.0f}", band.share, band.measured, band.predicted, verdicts[band.agrees]] for band in found.bands
    ]
    rows.append(["all", 0.0, found.measured, found.predicted, ""])
    basis = "the recorded references" if len(before.channels) > 1 else f"the bank's own scene (playing: {playing})"
    lines = [
        f"Fall in level at the ear, in dB. Predicted from {basis}.",
        table(["Octave Hz", "Share", "Measured", "Predicted", ""], rows),
        f"The prototype {'agrees with' if found.agrees else 'differs from'} the prediction (within {tolerance:g} dB).",
    ]
    if found.fault:
        lines.append(f"It acts as if the drive were {found.fault}.")
    elif not found.agrees:
        lines.append("No one fault explains it: check which take is which, the channels, the sources and the limiter.")
    if not found.agrees and len(before.channels) == 1:
        lines.append("A prediction from the scene can be several dB off: record the references too, to be sure.")
    show(asdict(found) | {"agrees": found.agrees, "predicted_from": basis}, "\n".join(lines), as_json=as_json)
    if not found.agrees:
        raise Exit(DISAGREES)
