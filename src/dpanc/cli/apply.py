"""`dpanc apply`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dpanc.cli.options import ChannelsOption, DurationOption, ErrorChannelOption, JsonOption, StartOption


def command(
    bank_file: Annotated[Path, Argument(metavar="BANK", help="A bank from `dpanc design`.")],
    recording: Annotated[Path, Argument(help="The microphones' recording.")],
    *,
    output: Annotated[Path, Option("--output", "-o", help="The loudspeaker's signal to write, a .wav file.")],
    device: Annotated[str | None, Option("--device", "-d", help="Refuse a bank that does not fit this device.")] = None,
    channels: ChannelsOption = None,
    error_channel: ErrorChannelOption = None,
    start: StartOption = 0.0,
    duration: DurationOption = None,
    as_json: JsonOption = False,
) -> None:
    """Filter a recording into the loudspeaker's drive signal, at the device's rate."""
    from dpanc.analysis.health import ChannelHealth
    from dpanc.analysis.intake import checked_blocks
    from dpanc.bank import FilterBank
    from dpanc.cli.inputs import load_device, open_references, without_error
    from dpanc.cli.output import counted, notes_once, progress, show
    from dpanc.dsp.fir import filter_blocks
    from dpanc.dsp.spectra import decibels
    from dpanc.formats.audio import audio_writer
    from dpanc.formats.files import refuse_overwrite

    refuse_overwrite(output, bank_file, recording)
    bank, notes = FilterBank.load(bank_file), []
    made_for, rate = bank.device, bank.sample_rate
    if device is not None:
        from dpanc.device.file import files_of

        target = load_device(device, made_for.filter_length)
        refuse_overwrite(output, *files_of(device))
        bank.require_fits(target)
        if target != made_for:
            notes.append(f"{device} differs from the {made_for.name!r} that the bank was made for: design again for it")
    source = open_references(
        recording, made_for, channels=channels, error_channel=error_channel, start=start, duration=duration
    )
    source = without_error(source, made_for)
    health, samples, peak = ChannelHealth(made_for.channels), 0, 0.0
    with (
        progress("Filtering", source.samples) as advance,
        audio_writer(output, rate, channels=1, samples=round(source.seconds * rate)) as write,
    ):
        blocks = checked_blocks(counted(source.blocks(), advance), source.sample_rate, made_for, health=health)
        for drive in filter_blocks(bank.taps, blocks):
            write(drive)
            samples, peak = samples + len(drive), max(peak, float(abs(drive).max()))
    for name, taps, works, clipped in zip(
        made_for.channel_names, bank.taps, health.working, health.clipped, strict=True
    ):
        if taps.any() and not works:
            notes.append(f"{name} is dead or drops out, and the bank relies on it: design again from this recording")
        if clipped:
            notes.append(f"{name} clips in {clipped} samples: record at a lower gain")
    with notes_once() as say:
        say(notes)
    level = f"peak {decibels(peak**2):+.1f} dBFS" if peak else "silent"
    result = {"output": output, "sample_rate": rate, "samples": samples, "peak": peak, "notes": notes}
    show(result, f"Wrote {output}: {samples / rate:.2f} s at {rate} Hz, {level}", as_json=as_json)
