"""One look for every plot. Draw inside `plot_style()`, which is also a decorator."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import MappingProxyType
from typing import Any

import matplotlib
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from dpanc.errors import FileError
from dpanc.formats.files import PathLike, written_whole

INK, MUTED, RULE = "#1c2430", "#66707e", "#dfe3e9"
KEPT, NOISE = "#1a8f6a", "#d9541e"
PALETTE = ("#2563c9", NOISE, KEPT, "#8a4fc7", "#c99a06", "#2aa5c4", "#c2417f", MUTED)
METHOD_COLOURS = tuple(colour for colour in PALETTE if colour not in (KEPT, NOISE))
SPECTROGRAM_COLOURS = "magma"
RIM_MARK = MappingProxyType(
    {"linestyle": "", "marker": "o", "markersize": 9, "markeredgecolor": "white", "clip_on": False, "zorder": 4}
)
_PICTURE_FORMATS = ("png", "svg", "pdf")


@contextmanager
def plot_style() -> Iterator[None]:
    """A context, or a decorator, under which figures get the project's look."""
    settings: Any = {
        "font.size": 9.5,
        "text.color": INK,
        "text.usetex": False,
        "axes.prop_cycle": cycler(color=PALETTE),
        "axes.edgecolor": RULE,
        "axes.labelcolor": MUTED,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlesize": 10.5,
        "axes.titleweight": "bold",
        "axes.titlelocation": "left",
        "axes.grid": True,
        "axes.axisbelow": True,
        "grid.color": RULE,
        "grid.linewidth": 0.7,
        "xtick.color": RULE,
        "ytick.color": RULE,
        "xtick.labelcolor": MUTED,
        "ytick.labelcolor": MUTED,
        "lines.linewidth": 1.8,
        "legend.frameon": False,
        "savefig.dpi": 150,
    }
    with matplotlib.rc_context(settings):
        yield


def new_figure(width: float = 9.0, height: float = 3.4) -> Figure:
    """A figure of that many inches that lays itself out, and needs no display. The page is 9 inches wide."""
    return Figure(figsize=(width, height), layout="constrained")


def plain(text: str) -> str:
    """A user's text as a label that matplotlib does not read as mathematics."""
    return text.replace("$", r"\$")


def frequency_axis(axes: Axes, low: float, high: float) -> None:
    """Make x a logarithmic axis in hertz, labelled 50, 100, 200, 500, 1k."""
    axes.set(xscale="log", xlim=(low, high), xlabel="Frequency (Hz)")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda hz, _: f"{hz / 1000:g}k" if hz >= 1000 else f"{hz:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())


def compass(axes: Any) -> None:
    """Turn polar axes into the view from above: 0° ahead at the top, 90° on the left."""
    axes.set_theta_zero_location("N")
    axes.set_thetagrids(range(0, 360, 30))
    axes.tick_params(axis="x", pad=7)  # room for marks on the rim


def picture(figure: Figure, kind: str = "png") -> bytes:
    """The bytes of a picture file."""
    buffer = io.BytesIO()
    with plot_style():
        figure.savefig(buffer, format=kind)
    return buffer.getvalue()


def picture_kind(path: PathLike) -> str:
    """png, svg or pdf, by the name's ending."""
    kind = Path(path).suffix.lower().removeprefix(".")
    if kind not in _PICTURE_FORMATS:
        raise FileError(f"cannot write a picture to {path}: end the name with .png, .svg or .pdf")
    return kind


def save_figure(figure: Figure, path: PathLike) -> None:
    """Write a .png, .svg or .pdf, whole or not at all."""
    content = picture(figure, picture_kind(path))
    with written_whole(path) as scratch:
        scratch.write_bytes(content)
