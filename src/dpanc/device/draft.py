"""A commented device file from a survey of the user's files, and from answers about what they do not tell."""

import os
import re
from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
import tomlkit

from dpanc.device.core import MAX_DIRECTIONS
from dpanc.device.schema import FORMAT_VERSION, UNANSWERED
from dpanc.device.survey import Finding
from dpanc.errors import DeviceError, InputError
from dpanc.formats.settings import suggestion

_QUESTIONS = MappingProxyType(
    {
        "sample_rate": ("data-rate", "At what rate in hertz was {} sampled?"),
        "azimuths": ("azimuths", "What are the azimuths of {}, in order (0,90,180 or first:step:last)?"),
        "clockwise": ("clockwise", "Do the azimuths of {} run clockwise, with 90° on the right (yes or no)?"),
        "unit": ("unit", "Is {} in m, cm or mm?"),
    }
)
_COMMENTS = MappingProxyType(
    {
        "file": "relative to this file",
        "axes": "check the order",
        "sample_rate": "hertz, or the variable that holds them",
        "azimuths": "degrees, or the variable that holds them",
        "clockwise": "true if 90° is on the right",
        "channels": "names, or numbers from 0",
        "unit": '"m", "cm" or "mm"; x is ahead and y to the left, from the error microphone',
        "distance": "metres of free air from the loudspeaker to the error microphone",
    }
)
_OPTIONAL = """\
# band = [20, 2500]          # hertz
# filter_length = 256        # taps for each reference; 32 ms by default
# gain_limit = 20            # dB by which the drive may exceed the references
# latency = 20e-6            # seconds in the loop that the secondary path does not hold already
# channel_delays = [0, 1e-3] # seconds for each reference, such as a link to the far ear
"""


class Draft:
    """Builds the text of the file at `path`. `ask(option, question)` gives an answer, or None to leave it open.

    Attributes:
        open_questions: by the option that answers them. Their keys hold "?" in the file.
    """

    def __init__(self, path: Path, ask: Callable[[str, str], str | None]) -> None:
        self._path, self._ask = path, ask
        self.open_questions: dict[str, str] = {}
        self.remarks: list[str] = []

    def text(self, findings: Sequence[Finding], feedback: Sequence[Finding], sample_rate: int) -> str:
        """The whole file. A finding that is one path is a secondary path."""
        directions, positions, secondary = (
            [found for found in findings if found.role == role] for role in ("directions", "positions", "path")
        )
        if bool(directions) + len(positions) != 1:
            raise DeviceError(
                "a device needs responses from several directions or one table of microphone positions, and these "
                f"files hold {'more than that: leave some out' if positions else 'neither: add such a file'}"
            )
        tables = self._measured(directions) if directions else [self._table("[geometry]", positions[0], "positions")]
        for found in secondary:
            channels = self._channels("secondary-channels", f"is the secondary path in {found.path.name}", [found])
            tables.append(self._table("[[secondary]]", found, channels=self._named(channels)))
        for found in feedback:
            channels = self._channels("feedback-channels", f"are the feedback paths in {found.path.name}", [found])
            tables.append(self._table("[[feedback]]", found, channels=self._named(channels)))
        if not secondary:
            tables.append(self._without_secondary(in_air=bool(positions)))
        top = {"version": FORMAT_VERSION, "name": self._path.stem, "sample_rate": sample_rate}
        remarks = "".join(_comment(remark) for remark in self.remarks)
        return "\n".join([remarks + tomlkit.dumps(top)[:-1] + "  # the rate of the DSP\n" + _OPTIONAL, *tables])

    def _measured(self, findings: list[Finding]) -> list[str]:
        references = self._channels("references", "are the references, in the order of your recordings", findings)
        error = self._channels("error", "is the error microphone", findings)
        if error and len(error) > 1:
            raise InputError("a device is one ear: name one error microphone")
        for name in findings[0].numbers:
            if len({found.numbers.get(name) for found in findings}) > 1:
                values = ", ".join(f"{found.numbers.get(name, np.nan):g} in {found.path.name}" for found in findings)
                self.remarks.append(f"{name} is {values}. If that is a time origin, set `delay` (seconds) to match.")
        groups = [(found, None) for found in findings] if references is None else []
        runs = [
            (run[0][0], run) for run in (list(run) for _, run in groupby(references or [], lambda pick: id(pick[0])))
        ]
        tables = [self._table("[[references]]", found, channels=self._named(run)) for found, run in groups + runs]
        return [*tables, self._table("[error]", error[0][0] if error else findings[-1], channels=self._named(error))]

    def _without_secondary(self, *, in_air: bool) -> str:
        question = "How many metres is the loudspeaker from the error microphone?"
        if in_air and (answer := self._ask("loudspeaker-distance", question)):
            return _lines("[secondary]", {"distance": _number(answer)})
        self.remarks.append("There is no secondary path yet, and designing filters needs one: see [secondary].")
        return (
            '# [secondary]\n# file = "secondary.wav"  # loudspeaker to error microphone; or distance = 0.06 (metres)\n'
        )

    def _table(self, title: str, found: Finding, file_key: str = "file", **more: Any) -> str:
        keys = {file_key: found.path} | found.keys | more
        paths = keys[file_key]
        keys[file_key] = [self._relative(path) for path in paths] if isinstance(paths, list) else self._relative(paths)
        for key in [key for key, value in keys.items() if value is None]:
            option, question = _QUESTIONS[key]
            answer = self._answer(option, question.format(found.path.name))
            keys[key] = UNANSWERED if answer is None else _parsed(key, answer)
        return _comment(found.summary) + _lines(title, keys)

    def _relative(self, path: Path) -> str:
        return Path(os.path.relpath(path.parent.resolve() / path.name, self._path.resolve().parent)).as_posix()

    def _answer(self, option: str, question: str) -> str | None:
        if (answer := self._ask(option, question)) is None:
            self.open_questions.setdefault(option, question)
        return answer

    def _channels(self, option: str, role: str, findings: list[Finding]) -> list[tuple[Finding, int]] | None:
        """Each chosen channel's file and number there. Answers count through all the files."""
        offered = [(found, index) for found in findings for index in range(len(found.channels))]
        if len(offered) == 1:
            return offered
        names = [found.channels[index] for found, index in offered]
        listing = ", ".join(f"{number} {name}".strip() for number, name in enumerate(names))
        if (answer := self._answer(option, f"Which of the channels ({listing}) {role}?")) is None:
            return None
        return [offered[number] for item in re.split("[,;]", answer) for number in _numbers(item.strip(), names)]

    @staticmethod
    def _named(picks: list[tuple[Finding, int]] | None) -> Any:
        if picks is None:
            return UNANSWERED
        names = picks[0][0].channels
        return [names[index] if names[index] and names.count(names[index]) == 1 else index for _, index in picks]


def _numbers(item: str, names: list[str]) -> list[int]:
    """The channels that a name, a number, a range, or several of them between spaces stand for."""
    lowered = [name.lower() for name in names]
    if item and lowered.count(item.lower()) == 1:
        return [lowered.index(item.lower())]
    if (ends := re.fullmatch(r"([0-9]{1,4})(?: *- *([0-9]{1,4}))?", item)) is not None:
        first, last = int(ends[1]), int(ends[2] or ends[1])
        if first <= last < len(names):
            return list(range(first, last + 1))
    elif len(words := item.split()) > 1:
        return [number for word in words for number in _numbers(word, names)]
    by_name = any(names) and not ends and item.lower() not in lowered
    remedy = suggestion(item, names) if by_name else f"give numbers from 0 to {len(names) - 1}"
    raise InputError(f"{item!r} is not one of the channels: {remedy}")


def _parsed(key: str, answer: str) -> Any:
    answer = answer.strip().lower()
    if key == "clockwise":
        if answer not in ("yes", "y", "true", "no", "n", "false"):
            raise InputError(f"{answer!r} does not say whether the azimuths run clockwise: answer yes or no")
        return answer[0] in "yt"
    if key != "azimuths":
        return answer if key == "unit" else _number(answer)
    values = [_number(part) for part in re.split(r"[\s,;:]+", answer)]
    if ":" not in answer:
        return values
    if len(values) != 3 or not values[1] or not 0 <= (values[2] - values[0]) / values[1] < MAX_DIRECTIONS:
        raise InputError(f"{answer!r} is not a range of azimuths: write first:step:last, as in 0:15:345")
    return np.arange(values[0], values[2] + values[1] / 2, values[1]).round(6).tolist()


def _number(text: str) -> float:
    if not re.fullmatch(r"[-+]?[0-9]{0,9}\.?[0-9]{1,9}", text.strip()):
        raise InputError(f"{text!r} is not a number: write one as in 48000 or 7.5")
    return float(text) if "." in text else int(text)


def _lines(title: str, keys: dict[str, Any]) -> str:
    lines = (
        tomlkit.dumps({key: value})[:-1] + f"  # {_COMMENTS.get(key)}" * (key in _COMMENTS)
        for key, value in keys.items()
    )
    return "\n".join([title, *lines, ""])


def _comment(text: str) -> str:
    return f"# {''.join(letter if letter.isprintable() else ' ' for letter in text)}\n"
