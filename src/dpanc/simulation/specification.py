"""Sources as users write them: `talker.wav@0`, or `engine@90,level=-6,start=2`."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType

from dpanc.errors import FileError, InputError
from dpanc.formats.audio import open_recording
from dpanc.formats.files import PathLike
from dpanc.simulation.corpus import Clips, Recordings
from dpanc.simulation.recorded import AudioFile
from dpanc.simulation.sound import Sound
from dpanc.simulation.source import Source
from dpanc.simulation.synthetic import SYNTHETIC, tone

_ALIASES: Mapping[str, str] = MappingProxyType({"white": "gaussian", "colored": "coloured"})
# Each option, and the unit that may follow its number.
_UNITS: Mapping[str, str] = MappingProxyType(
    {"level": "db", "start": "s", "stop": "s", "speed": "°/s", "distance": "m", "channel": ""}
)

logger = logging.getLogger("dpanc")


def as_sound(name: PathLike, *, channel: int | None = None, folder: PathLike = "") -> Sound:
    """A synthetic sound (`engine`, `tone:440`), an audio file, or a folder to draw a clip from.

    Paths are relative to `folder`. Of a file's several channels, one `channel` can be picked in place of their mean.
    """
    word = name.strip().lower() if isinstance(name, str) else ""
    word = _ALIASES.get(word, word)
    path = Path(folder, name)
    if word in SYNTHETIC or word.startswith("tone:"):
        sound = SYNTHETIC.get(word) or tone(_number(word.removeprefix("tone:"), "hz", f"the tone in {name!r}"))
    elif (not word and isinstance(name, str)) or not os.path.exists(path):  # noqa: PTH110 (never raises)
        remedy = "check the path" if path.suffix else _suggestion(word, [*SYNTHETIC, "tone:440"])
        raise FileError(f"{str(name)!r} is neither a file nor a synthetic sound: {remedy}")
    elif path.is_dir():
        sound = Clips(str(name), tuple(clip.path for clip in Recordings.open(path).clips))
    else:
        recording = open_recording(path, channels=None if channel is None else [channel])
        if len(recording.channels) > 1:
            logger.info(
                "%s has %d channels, and their mean is used: channel=0 picks one", name, len(recording.channels)
            )
        return AudioFile(recording)
    if channel is not None:
        raise InputError(f"only a file has channels to pick from, and {name} is not one: leave the channel out")
    return sound


def as_source(specification: str | Source) -> Source:
    """Read `SOUND@AZIMUTH`, and any options after it, each as in `,level=-6`."""
    if isinstance(specification, Source):
        return specification
    name, at, place = specification.rpartition("@")
    if not at:
        raise InputError(f"{specification!r} has no direction: write SOUND@DEGREES, as in talker.wav@0 or engine@90")
    if "@" in name and not os.path.exists(name.strip()):  # noqa: PTH110
        raise InputError(f"there is no file {name!r}: check the path, or if that is two sources, give them one by one")
    azimuth, *settings = place.rstrip(", ").split(",")
    options: dict[str, float] = {}
    for setting in settings:
        key, equals, value = (part.strip().lower() for part in setting.partition("="))
        if not equals and key[:1].isdigit():
            raise InputError(f"{specification!r} has a comma in a number: write decimals with a point, as in 7.5")
        if key not in _UNITS:
            raise InputError(f"{specification!r} has an unknown option {key!r}: {_suggestion(key, list(_UNITS))}")
        if key in options:
            raise InputError(f"{specification!r} sets {key} twice: give it once")
        options[key] = _number(value, _UNITS[key], f"the {key} in {specification!r}")
    degrees = _number(azimuth, "°", f"the direction in {specification!r}")
    channel = options.pop("channel", None)
    if channel is not None and not channel.is_integer():
        raise InputError(f"the channel in {specification!r} must be a whole number, counted from 0")
    sound = as_sound(name.strip(), channel=None if channel is None else int(channel))
    return Source(sound, degrees, name=name.strip(), **options)


def _number(text: str, unit: str, what: str) -> float:
    try:
        return float(text.strip().removesuffix(unit).replace("−", "-"))
    except ValueError as failure:
        raise InputError(f"{what} must be a number, as in 30 or -7.5, not {text!r}") from failure


def _suggestion(word: str, choices: list[str]) -> str:
    from dpanc.formats.settings import suggestion  # only on failure, since it imports pydantic

    return suggestion(word, choices)
