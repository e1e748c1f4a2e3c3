"""`dpanc simulate`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from dpanc.cli.options import JsonOption

_SOURCE = "SOUND@DEGREES"


def command(
    scene_file: Annotated[Path | None, Argument(help="A scene as a TOML file. Options replace its values.")] = None,
    *,
    output: Annotated[Path, Option("--output", "-o", help="The folder for the WAV files.")],
    device: Annotated[str | None, Option("--device", "-d", help="A preset (ring6) or a device file.")] = None,
    desired: Annotated[list[str] | None, Option(metavar=_SOURCE, help="A sound to keep. Repeatable.")] = None,
    noise: Annotated[list[str] | None, Option(metavar=_SOURCE, help="A noise. Repeatable.")] = None,
    snr: Annotated[float | None, Option(help="dB of desired sound over noise, at the ear.  [default: -10]")] = None,
    duration: Annotated[float | None, Option(help="Seconds.  [default: the file's length, or 4]")] = None,
    sensor_snr: Annotated[
        float | None, Option(help="dB of each channel over its sensor noise; inf for none.  [default: 30]")
    ] = None,
    level: Annotated[float | None, Option(help="dBFS RMS of the louder kind, at the ear.  [default: -30]")] = None,
    rt60: Annotated[float | None, Option(help="Put the scene in a room with this reverberation time.")] = None,
    full_band: Annotated[bool, Option("--full-band", help="Keep the sound above the device's band.")] = False,
    realizations: Annotated[int, Option(help="Independent waveforms of the same scene, in a/, b/, ...")] = 1,
    seed: Annotated[int | None, Option(min=0, help="The same seed gives the same sound.  [default: 0]")] = None,
    as_json: JsonOption = False,
) -> None:
    """Render what a device hears in a scene.

    SOUND is an audio file, a folder of them, or one of gaussian, pink, brown, coloured, engine, fan, drill, hammer,
    wind, alarm, horn, siren, speech and tone:440. Options may follow the direction, as in
    engine@90,level=-6,start=1,stop=3,speed=20,distance=2.
    """
    import math
    from dataclasses import replace

    from dpanc.cli.output import progress, show
    from dpanc.device import Device
    from dpanc.errors import InputError
    from dpanc.simulation import Room, Scene
    from dpanc.simulation.save import save_scene

    options = {"snr": snr, "duration": duration, "sensor_snr": sensor_snr, "level": level, "seed": seed}
    settings: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
    settings |= {"sensor_snr": None} if sensor_snr == math.inf else {}
    settings |= {"full_band": True} if full_band else {}
    ear = None if device is None else Device.load(device)
    if scene_file is None:
        if ear is None:
            raise InputError("name a device, as in --device ring6, or give a scene file")
        if not (desired or noise):
            raise InputError("name at least one source, as in --desired talker.wav@0 --noise engine@90")
        scene = Scene(ear, desired or (), noise or (), **settings)
    elif desired or noise:
        raise InputError("give the sources in the scene file or with --desired and --noise, not both")
    else:
        scene = replace(Scene.load(scene_file, ear), **settings)
    if rt60 is not None:
        scene = replace(scene, room=replace(scene.room, rt60=rt60) if scene.room else Room(rt60=rt60))
    with progress("Rendering", scene.samples) as advance:
        summary = save_scene(scene, output, realizations=realizations, advance=advance)
    show(summary, _text(summary, output), as_json=as_json)


def _text(summary: dict[str, Any], folder: Path) -> str:
    from dpanc.cli.output import table

    rows = [
        [source["name"], kind, *(source[key] for key in ("azimuth", "speed", "level", "start", "stop"))]
        for kind in ("desired", "noise")
        for source in summary[kind]
    ]
    snr = "" if summary["snr"] is None else f", SNR {summary['snr']:g} dB"
    band = "{:g}-{:g} Hz".format(*summary["band"])
    return "\n".join(
        [
            f"{summary['duration']:g} s on {summary['device']} at {summary['sample_rate']} Hz, {band}{snr}",
            table(["source", "kind", "degrees", "deg/s", "level dB", "start s", "stop s"], rows),
            f"Wrote to {folder}: {', '.join(summary['files'])}, scene.json",
            "references.wav is what the device hears. "
            f"In mixture.wav and its parts, channel {summary['error_channel']} is the error microphone.",
        ]
    )
