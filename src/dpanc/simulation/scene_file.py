"""A scene as a TOML file. Its keys are the arguments of `Scene`, `Source`, `Room`, `Hardware` and `Outage`."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from dpanc.device import Device
from dpanc.device.file import files_of
from dpanc.device.presets import PRESETS, split_rate
from dpanc.device.sources import beside
from dpanc.errors import DpancError, FileError
from dpanc.formats.files import PathLike
from dpanc.formats.settings import Settings, read_settings
from dpanc.simulation.hardware import Hardware, Outage
from dpanc.simulation.room import Room
from dpanc.simulation.scene import MAX_SOURCES, Scene
from dpanc.simulation.sound import Sound
from dpanc.simulation.source import Source
from dpanc.simulation.specification import as_sound

FORMAT_VERSION = 1


class _Table(Settings):
    """A key that is left out is None here, and takes its default from the class that the table describes."""

    def given(self, *but: str) -> dict[str, Any]:
        return {key: value for key, value in self if value is not None and key not in but}


class _Source(_Table):
    sound: str
    azimuth: float
    channel: int | None = None
    level: float | None = None
    start: float | None = None
    stop: float | None = None
    speed: float | None = None
    distance: float | None = None
    name: str | None = None


class _Room(_Table):
    size: tuple[float, float, float] | None = None
    rt60: float | None = None
    position: tuple[float, float, float] | None = None


class _Outage(_Table):
    start: float | None = None
    stop: float | None = None
    channels: tuple[int, ...] | None = None


class _Hardware(_Table):
    gains: tuple[float, ...] | None = None
    delays: tuple[float, ...] | None = None
    outages: list[_Outage] = Field(default=[], max_length=MAX_SOURCES)
    true_device: str | None = None
    secondary_gain: float | None = None
    secondary_delay: float | None = None
    secondary_inverted: bool | None = None
    feedback_gain: float | None = None


class _SceneFile(_Table):
    device: str | None = None
    duration: float | None = None
    snr: float | None = None
    sensor_snr: float | Literal[False] | None = None
    level: float | None = None
    full_band: bool | None = None
    seed: int | None = Field(None, ge=0)
    desired: list[_Source] | _Source = []  # noqa: RUF012 (pydantic copies defaults)
    noise: list[_Source] | _Source = []  # noqa: RUF012
    room: _Room | None = None
    hardware: _Hardware = _Hardware()


def load_scene(path: PathLike, device: Device | None = None) -> Scene:
    """The scene in a file, whose paths are relative to it. A `device` stands in for the one that it names."""
    written, folder = read_settings(path, _SceneFile, version=FORMAT_VERSION), Path(path).parent
    sounds: dict[tuple[str, int | None], Sound] = {}

    def source(table: _Source) -> Source:
        if (key := (table.sound, table.channel)) not in sounds:
            sounds[key] = as_sound(table.sound.replace("\\", "/"), channel=table.channel, folder=folder)
        return Source(sounds[key], name=table.name or table.sound, **table.given("sound", "channel", "name"))

    try:
        if device is None:
            if written.device is None:
                raise FileError('it names no device: add  device = "ring6"  at the top, or give --device')
            device = Device.load(_device_name(written.device, folder))
        errors, true = written.hardware, written.hardware.true_device
        hardware = Hardware(
            outages=tuple(Outage(**outage.given()) for outage in errors.outages),
            device=None if true is None else Device.load(_device_name(true, folder)),
            **errors.given("outages", "true_device"),
        )
        settings = written.given("device", "desired", "noise", "room", "hardware")
        if written.sensor_snr is False:
            settings["sensor_snr"] = None
        desired, noise = (kind if isinstance(kind, list) else [kind] for kind in (written.desired, written.noise))
        room = None if written.room is None else Room(**written.room.given())
        return Scene(device, map(source, desired), map(source, noise), room=room, hardware=hardware, **settings)
    except DpancError as failure:
        raise type(failure)(f"{path}: {failure}") from failure


def files_of_scene(path: PathLike) -> tuple[Path, ...]:
    """A scene file and every file that it names, so that no output replaces one."""
    written, folder = read_settings(path, _SceneFile, version=FORMAT_VERSION), Path(path).parent
    tables = [one for kind in (written.desired, written.noise) for one in (kind if isinstance(kind, list) else [kind])]
    devices = [_device_name(name, folder) for name in (written.device, written.hardware.true_device) if name]
    described = [file for name in devices if Path(split_rate(name)[0]).is_file() for file in files_of(name)]
    sounds = (beside(folder, table.sound) for table in tables)
    return (Path(path), *described, *filter(Path.is_file, sounds))


def _device_name(name: str, folder: Path) -> str:
    return name if split_rate(name)[0] in PRESETS else str(beside(folder, name))
