"""Results go to standard output, as text or JSON. Progress goes to standard error."""

import json
import logging
import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

_SECONDS_BETWEEN_LINES = 5.0


def show(result: Mapping[str, Any], text: str, *, as_json: bool) -> None:
    """Print `text`, or `result` as strict JSON: arrays become lists, NaN null, and other objects their `str`."""
    print(json.dumps(_plain(result), indent=2) if as_json else text)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int) else str(value)


@contextmanager
def notes_once() -> Iterator[Callable[[Iterable[str]], None]]:
    """Give a function that puts notes on standard error, but for those that the library has logged meanwhile."""
    logger = logging.getLogger("dpanc")
    seen: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        count = len(seen)
        seen.add(record.getMessage())
        return len(seen) > count

    def say(notes: Iterable[str]) -> None:
        for note in notes:
            logger.warning(note)

    logger.addFilter(is_new)
    try:
        yield say
    finally:
        logger.removeFilter(is_new)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Aligned columns, the first set left and the others right. Floats get one decimal, and None a dash."""
    lines = [list(header), *([_cell(value) for value in row] for row in rows)]
    first, *others = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join("  ".join([line[0].ljust(first), *map(str.rjust, line[1:], others)]).rstrip() for line in lines)


def _cell(value: object) -> str:
    value = _plain(value)
    return f"{value:z.1f}" if isinstance(value, float) else "-" if value is None else str(value)


@contextmanager
def progress(description: str, total: float) -> Iterator[Callable[[float], None]]:
    """Give a function that adds to the work done. A terminal shows a bar; a log gets a line every few seconds."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(escape(description), total=total)
            yield lambda amount: bar.advance(task, amount)
        return
    done, last_line = 0.0, time.monotonic()

    def advance(amount: float) -> None:
        nonlocal done, last_line
        done += amount
        if time.monotonic() - last_line >= _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            print(f"{description}: {done / (total or 1):.0%}", file=sys.stderr)

    yield advance


def counted(blocks: Iterable[Any], advance: Callable[[float], None]) -> Iterator[Any]:
    """Pass (channel, n) blocks on, and tell `advance` each n."""
    for block in blocks:
        yield block
        advance(block.shape[-1])
