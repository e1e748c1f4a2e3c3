"""One item's part of the report. Every table and figure also becomes a file, with its numbers as CSV."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from dpanc.dsp.arrays import Array
from dpanc.experiments.results import Results
from dpanc.formats.csv_out import write_csv
from dpanc.report.page import Page
from dpanc.report.style import save_figure

Rows = Iterable[Sequence[object]]

_MINUS = re.compile(r"(?<!\w)-(?=\d)")  # in a CSV file, text that begins with a hyphen would have to be escaped
_INNER_SPACE = re.compile(r" (?=[±=/])|(?<=[±=/]) ")


class Section:
    """Writes to a page, and to files in `folder`."""

    def __init__(self, page: Page, folder: Path) -> None:
        self._page, self._folder = page, folder
        self.tables: dict[str, tuple[Sequence[str], list[Sequence[object]]]] = {}

    def text(self, text: str) -> None:
        self._page.text(text)

    def note(self, text: str) -> None:
        """A paragraph that stands out."""
        self._page.note(text)

    def failures(self, results: Results) -> None:
        """A note for each entrant that failed on any case."""
        for line in results.failure_notes():
            self.note(line)

    def audio(self, clips: Mapping[str, Array], sample_rate: int, caption: str = "") -> None:
        """Players for (n,) clips, at one playback gain."""
        self._page.audio(clips, sample_rate, caption)

    def table(self, name: str, header: Sequence[str], rows: Rows, caption: str = "") -> None:
        """A table on the page, and `name`.csv."""
        self.tables[name] = header, (listed := list(rows))
        signed = _replaced(listed, _MINUS, "−")
        self._page.table(header, _replaced(signed, _INNER_SPACE, "\N{NO-BREAK SPACE}"), caption)
        self.numbers(name, header, signed)

    def figure(self, name: str, figure: Figure, caption: str, header: Sequence[str], rows: Rows) -> None:
        """A figure on the page, `name`.png, and what it plots as `name`.csv."""
        self._page.figure(figure, caption)
        save_figure(figure, self._folder / f"{name}.png")
        self.numbers(name, header, rows)

    def numbers(self, name: str, header: Sequence[str], rows: Rows) -> None:
        """`name`.csv alone."""
        write_csv(self._folder / f"{name}.csv", header, rows)


def _replaced(rows: Rows, pattern: re.Pattern[str], text: str) -> list[list[object]]:
    return [[pattern.sub(text, cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
