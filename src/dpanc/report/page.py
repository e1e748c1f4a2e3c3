"""One self-contained HTML page of headings, text, tables, figures and audio. It has no script and fetches nothing."""

import base64
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import soundfile
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from dpanc.dsp.arrays import Array, real_array
from dpanc.dsp.resample import resample
from dpanc.formats.files import PathLike, write_text
from dpanc.report.style import picture

_PIXELS_PER_INCH = 105
_PLAYBACK_PEAK = 0.5
_BROWSER_RATES = (8_000, 48_000)


class Page:
    """Parts appear in the order in which they are added. All text is shown as it is, never as markup."""

    def __init__(self, title: str, summary: str = "") -> None:
        self._title, self._summary = title, summary
        self._parts: list[dict[str, Any]] = []

    def heading(self, text: str) -> None:
        self._add("heading", text=text)

    def text(self, text: str) -> None:
        self._add("text", text=text)

    def note(self, text: str) -> None:
        """A paragraph that stands out: a warning, or what a result does not show."""
        self._add("note", text=text)

    def cards(self, values: Mapping[str, str]) -> None:
        """A row of headline figures, by their labels."""
        self._add("cards", cards=dict(values))

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]], caption: str = "") -> None:
        """Floats get one decimal, and None and NaN a dash. The first column is set left and the others right."""
        self._add("table", header=header, rows=[[_cell(value) for value in row] for row in rows], caption=caption)

    def figure(self, figure: Figure, caption: str) -> None:
        width = round(figure.get_figwidth() * _PIXELS_PER_INCH)
        self._add("figure", source=_embedded("image/png", picture(figure)), caption=caption, width=width)

    def audio(self, clips: Mapping[str, Array], sample_rate: int, caption: str = "") -> None:
        """Players for (n,) clips by their labels, all at one gain, which puts the highest peak at −6 dBFS."""
        rate = int(np.clip(sample_rate, *_BROWSER_RATES))
        sounds = {
            label: resample(real_array(clip, label, dimensions=(1,))[None], sample_rate, rate)[0]
            for label, clip in clips.items()
        }
        gain = _PLAYBACK_PEAK / (max(np.abs(sound).max(initial=0) for sound in sounds.values()) or 1)
        players = {label: _embedded("audio/wav", _wav(gain * sound, rate)) for label, sound in sounds.items()}
        self._add("audio", players=players, caption=caption)

    def html(self) -> str:
        templates = Environment(loader=PackageLoader("dpanc.report"), autoescape=True, undefined=StrictUndefined)
        return templates.get_template("page.html").render(title=self._title, summary=self._summary, parts=self._parts)

    def save(self, path: PathLike) -> None:
        """Write the page, whole or not at all."""
        write_text(path, self.html())

    def _add(self, kind: str, **fields: Any) -> None:
        self._parts.append({"kind": kind, **fields})


def _cell(value: object) -> str:
    if isinstance(value, float | np.floating):
        return "–" if np.isnan(value) else f"{value:z.1f}".replace("-", "−")
    return "–" if value is None else str(value)


def _wav(sound: Array, sample_rate: int) -> bytes:
    buffer = io.BytesIO()
    soundfile.write(buffer, sound, sample_rate, "PCM_16", format="WAV")
    return buffer.getvalue()


def _embedded(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
