"""`dpanc measure`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from dpanc.cli.options import JsonOption

if TYPE_CHECKING:
    from dpanc.hardware.measure import Measurement

command = Typer(help="Measure impulse responses with an exponential sweep.", no_args_is_help=True)

RateOption = Annotated[int, Option("--rate", help="The sample rate in hertz.")]
SecondsOption = Annotated[float, Option("--duration", help="Seconds of sweep. Twice as long gains 3 dB of SNR.")]
LoopbackOption = Annotated[int | None, Option("--loopback", help="The input wired to the output: it sets time zero.")]
AlignOption = Annotated[
    bool, Option("--align", help="Start at the first arrival. For directions only: latency is lost.")
]
LengthOption = Annotated[float, Option("--length", help="Seconds of each response to keep.")]
_POOR_SNR_DB = 30.0


@command.command()
def sweep(
    output: Annotated[Path, Option("--output", "-o", help="The audio file to write.")],
    rate: RateOption = 48_000,
    duration: SecondsOption = 3.0,
    level: Annotated[float, Option("--level", help="The peak in dBFS.")] = -20.0,
) -> None:
    """Write a sweep to play."""
    from dpanc.formats.audio import write_audio
    from dpanc.hardware.measure import exponential_sweep

    write_audio(output, exponential_sweep(rate, duration, level), rate)
    print(f"Wrote {output}. Play it quietly at first, and record until its silence ends.")


@command.command()
def responses(
    recordings: Annotated[list[Path], Argument(help="Recordings of the sweep.")],
    sweep: Annotated[Path, Option("--sweep", help="The file that was played.")],
    output: Annotated[Path, Option("--output", "-o", help="A folder, or a .wav file for one recording.")],
    loopback: LoopbackOption = None,
    align: AlignOption = False,
    length: LengthOption = 0.1,
    as_json: JsonOption = False,
) -> None:
    """Turn recordings of the sweep into impulse responses."""
    from dpanc.dsp.resample import resample
    from dpanc.errors import InputError
    from dpanc.formats.audio import open_recording
    from dpanc.formats.files import refuse_overwrite
    from dpanc.formats.responses import require_size
    from dpanc.hardware.measure import deconvolve

    one_file = output.suffix.lower() == ".wav"
    targets = [output if one_file else output / f"{path.stem}.wav" for path in recordings]
    if len(set(targets)) < len(targets):
        raise InputError(f"two recordings would both become {max(targets, key=targets.count)}: give a folder with -o")
    source, *takes = (open_recording(path) for path in (sweep, *recordings))
    for take in (source, *takes):
        require_size(take.path, take.samples * len(take.channels))
    for target in targets:
        refuse_overwrite(target, sweep, *recordings)
    played, results = source.read()[:1], {}
    for take, target in zip(takes, targets, strict=True):
        excitation = resample(played, source.sample_rate, take.sample_rate)[0]
        try:
            results[target] = deconvolve(
                take.read(), excitation, take.sample_rate, loopback=loopback, align=align, length=length
            )
        except InputError as failure:
            raise InputError(f"{take.path}: {failure}") from failure
    _finish(results, as_json)


@command.command()
def record(
    output: Annotated[Path, Option("--output", "-o", help="The .wav file of responses to write.")],
    inputs: Annotated[str, Option("--inputs", help="The microphones' inputs in order, from 0: 0,2,4 or 0-5.")],
    outputs: Annotated[str, Option("--outputs", help="The loudspeaker's output, and the loop-back's.")] = "0",
    loopback: LoopbackOption = None,
    align: AlignOption = False,
    audio_device: Annotated[str | None, Option("--audio-device", help="As `dpanc live --list` shows it.")] = None,
    max_level: Annotated[float, Option("--max-level", help="dBFS. The sweep starts at −50 and rises to this.")] = -20.0,
    rate: RateOption = 48_000,
    duration: SecondsOption = 3.0,
    length: LengthOption = 0.1,
    as_json: JsonOption = False,
) -> None:
    """Play the sweep through a sound card, quietly at first, and write the responses."""
    from dpanc.cli.inputs import parse_channels
    from dpanc.errors import InputError
    from dpanc.hardware.measure import deconvolve, exponential_sweep
    from dpanc.hardware.soundcard import play_and_record

    if output.suffix.lower() != ".wav":
        raise InputError(f"cannot write responses to {output}: end the name with .wav")
    if (loopback is not None) == align:
        raise InputError("a sound card's latency changes from run to run: give either --loopback or --align")
    heard = [channel for channel in parse_channels(inputs) if channel != loopback] + [loopback or 0] * (not align)
    signal = exponential_sweep(rate, duration, 0, silence=1 + 2 * min(max(length, 0), 10))
    take = play_and_record(
        signal, rate, inputs=heard, outputs=parse_channels(outputs), audio_device=audio_device, max_level_db=max_level
    )
    wired = None if align else len(heard) - 1
    result = deconvolve(take.recorded, take.gain * signal, rate, loopback=wired, align=align, length=length)
    _finish({output: result}, as_json)


def _finish(results: "dict[Path, Measurement]", as_json: bool) -> None:
    from dpanc.cli.output import show, table
    from dpanc.formats.audio import write_audio

    for target, result in results.items():
        write_audio(target, result.responses, result.sample_rate)
    rows = [
        (str(target), channel, float(result.arrivals[channel] * 1e6), float(snr), result.removed * 1e3)
        for target, result in results.items()
        for channel, snr in enumerate(result.snr)
    ]
    text = table(("Responses", "Channel", "Peak at (µs)", "SNR (dB)", "Latency removed (ms)"), rows)
    if poor := sum(row[3] < _POOR_SNR_DB for row in rows):
        text += f"\n{poor} response(s) are under {_POOR_SNR_DB:g} dB of SNR: play a louder or longer sweep."
    files = [
        {"file": target, "snr": result.snr, "arrivals": result.arrivals, "latency_removed": result.removed}
        for target, result in results.items()
    ]
    show({"responses": files}, text, as_json=as_json)
