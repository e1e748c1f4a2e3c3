"""What `dpanc live` shows on standard error: a fixed panel on a terminal, or a line now and then in a log."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from dpanc.hardware.live import Live, Tally

_PANEL_SECONDS, _LOG_SECONDS = 0.25, 5.0
_METER_DB, _METER_CELLS, _NAME_CELLS = 72, 18, 12
_OTHER_LINES, _TYPING_LINES = 7, 3


def describe(tally: Tally) -> str:
    return (
        f"{tally.seconds:.1f} s, {tally.banks} banks, {tally.sent} frames sent, {tally.dropouts} dropouts, "
        f"{tally.cpu_share:.0%} of a core"
    )


def findings(live: Live) -> str:
    """The kept and the noise directions, and what the latest bank is expected to give."""
    text, bank = f"keeping {', '.join(map(str, live.tracker.keep))}", live.bank
    if bank is None:
        return f"{text}; waiting for sound"
    if bank.scene is None or bank.expected is None:
        return text
    noises = ", ".join(f"{round(angle) % 360}°" for angle in bank.scene.noise_directions) or "no one direction"
    return f"{text}; noise from {noises}; expected NR {bank.expected.nr:z.1f} dB"


def notes(live: Live) -> str:
    return "; ".join((*live.tracker.notes, *(live.bank.notes if live.bank else ())))


def panel(live: Live, rows: int) -> list[str]:
    """The panel's lines, with the level meters in columns of `rows`."""
    names = [*live.tracker.device.channel_names, "ear"]
    meters = []
    for name, peak in zip(names, live.take_peaks().clip(-99), strict=False):
        bar = "#" * min(round(_METER_CELLS * (1 + peak / _METER_DB)), _METER_CELLS)
        reading = "CLIP" if peak > -0.01 else f"{peak:4.0f}"
        meters.append(f"{name[:_NAME_CELLS]:{_NAME_CELLS}} {bar:.<{_METER_CELLS}} {reading}")
    return [
        f"{live.capture.card.name} at {live.capture.sample_rate} Hz; peak levels in dBFS",
        *("   ".join(meters[row::rows]) for row in range(rows)),
        "",
        findings(live),
        notes(live),
        describe(live.tally),
        "",
        "Type degrees (30, or 350..10) and Enter to keep another direction. Ctrl-C ends.",
    ]


@contextmanager
def viewing(live: Live) -> Iterator[Callable[[], None]]:
    """Give the function for `Live.run` to call after each block."""
    on_terminal = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    period = _PANEL_SECONDS if on_terminal else _LOG_SECONDS
    columns, height = os.get_terminal_size(sys.stderr.fileno()) if on_terminal else (0, 0)
    rows = max(min(len(live.capture.inputs), (height or 24) - _OTHER_LINES - _TYPING_LINES), 1)
    shown = 0.0

    def show() -> None:
        nonlocal shown
        if live.tally.seconds - shown < period:
            return
        shown = live.tally.seconds
        if on_terminal:
            lines = ("".join(filter(str.isprintable, line))[: (columns or 80) - 1] for line in panel(live, rows))
            _send("\x1b7\x1b[H" + "\x1b[K\n".join(lines) + "\x1b[K\x1b8")  # the cursor goes back to what is being typed
        else:
            _send("; ".join(filter(None, [describe(live.tally), findings(live), notes(live)])) + "\n")

    if on_terminal:  # only the lines under the panel scroll, so typing and messages leave it alone
        below = rows + _OTHER_LINES + 1
        _send("\n" * (height or 24) + f"\x1b[{below};r\x1b[{below};1H")
    try:
        yield show
    finally:
        if on_terminal:
            _send("\x1b7\x1b[r\x1b8")


def _send(text: str) -> None:
    with suppress(OSError):  # losing the view must not stop the banks
        print(text, end="", file=sys.stderr, flush=True)
