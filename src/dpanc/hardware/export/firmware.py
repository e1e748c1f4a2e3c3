"""A bank as C source: for the dpanc runtime, or as tables for CMSIS-DSP."""

import re
from importlib.resources import files
from pathlib import Path
from types import MappingProxyType
from typing import Any

import jinja2
import numpy as np

from dpanc.bank import FilterBank
from dpanc.dsp.arrays import Array
from dpanc.hardware.export.fixed_point import FixedBank
from dpanc.hardware.export.package import FULL_SCALE, Content, Package, about, check_input, convolved
from dpanc.hardware.frames import Frame, frame_size

TOLERANCE = 1e-5
_C_TYPES = MappingProxyType({"f32": "float", "q31": "int32_t", "q15": "int16_t"})
_HELIUM_LANES = 8
_LONGEST_NAME = 32


def c_package(bank: FilterBank, folder: Path, name: str, limit: float) -> Package:
    """The runtime, the bank with its limits and feedback paths, and a self-check across a swap."""
    from dpanc.streaming.runtime import Runtime  # no other format needs Numba

    channels, length = bank.taps.shape
    runtime, paths = Runtime(bank.device, length=length, limit=limit), bank.device.feedback_paths
    feedback = np.zeros((channels, 0)) if paths is None else paths[:, 1:]
    runtime.simulate_feedback(paths)
    sound = check_input(channels, length)
    swap_at, expected = sound.shape[1] // 2, []
    for taps, part in zip((bank.taps, bank.taps / 2), np.split(sound, [swap_at], axis=1), strict=True):
        runtime.load(taps)
        expected.append(runtime.process(part / FULL_SCALE))
    sources = _rendered(
        {"bank.h": ".h", "bank.c": ".c", "check.c": "_check.c"},
        bank,
        folder,
        name,
        length=length,
        taps=bank.taps,
        feedback=feedback,
        protection=runtime.protection,
        input=sound,
        swap_at=swap_at,
        frame=np.frombuffer(Frame(bank.taps / 2, bank.sample_rate).encode(), np.uint8),
        expected=np.concatenate(expected),
        tolerance=TOLERANCE * max(limit, 1.0),
    )
    for file in ("dpanc.h", "dpanc.c"):
        sources[folder / file] = (files("dpanc.hardware.export") / "templates" / file).read_bytes()
    memory = {
        "constants": 4 * (bank.taps.size + feedback.size),
        "RAM": 4 * (4 * bank.taps.size + feedback.shape[1]),
        "one frame": frame_size(channels, length),
    }
    return Package(sources, bank.taps.size + feedback.size, memory)


def cmsis_package(bank: FilterBank, folder: Path, name: str) -> Package:
    """Tables in float, Q31 and Q15, each with the function that sums its channels, and vectors for all three."""
    channels, length = bank.taps.shape
    even = max(length + length % 2, 4)
    row = -(-even // _HELIUM_LANES) * _HELIUM_LANES

    def table(taps: Array) -> Array:
        # Padded before it is reversed, or the zeros would be a delay.
        return np.pad(np.pad(taps, ((0, 0), (0, even - length)))[:, ::-1], ((0, 0), (0, row - even)))

    fixed = {f"q{bits}": FixedBank.of(bank.taps, bits) for bits in (31, 15)}
    sound = check_input(channels, length)
    expected = {suffix: one.run(one.integers(sound / FULL_SCALE)) for suffix, one in fixed.items()}
    sources = _rendered(
        {"cmsis.h": "_cmsis.h", "cmsis.c": "_cmsis.c", "cmsis_check.c": "_cmsis_check.c"},
        bank,
        folder,
        name,
        length=even,
        row=row,
        types=_C_TYPES,
        fixed=fixed,
        tables={"f32": table(bank.taps)} | {suffix: table(one.taps) for suffix, one in fixed.items()},
        input=sound,
        expected=expected | {"f32": convolved(bank.taps, sound / FULL_SCALE)},
    )
    memory = {"taps and state in float or Q31": 4 * channels * (row + even), "in Q15": 2 * channels * (row + even)}
    return Package(sources, channels * (even + 1), memory, tuple(fixed.values()))


def _rendered(endings: dict[str, str], bank: FilterBank, folder: Path, name: str, **values: Any) -> dict[Path, Content]:
    """Each template in `endings` as the file dpanc_NAME + its ending."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dpanc.hardware.export"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"array": _array, "number": _number, "comment": _comment}
    prefix = "dpanc_" + ("_".join(re.findall("[A-Za-z0-9]+", name)).lower()[:_LONGEST_NAME] or "bank")
    values |= {"name": prefix, "NAME": prefix.upper(), "about": about(bank)}
    values |= {"channels": bank.device.channels, "sample_rate": bank.sample_rate}
    return {
        folder / f"{prefix}{ending}": environment.get_template(f"{template}.jinja").render(values)
        for template, ending in endings.items()
    }


def _comment(line: str) -> str:
    """Without what could end or nest a comment, or join two lines (a backslash, or its trigraph)."""
    return re.sub(r"[*?\\]", "_", line)


def _number(value: float) -> str:
    """A float literal that holds all of single precision. Compilers refuse one that underflows."""
    return f"{np.float32(value).item():.8e}f"


def _array(values: Array) -> str:
    """An initialiser for a table of one or two dimensions."""
    if values.ndim == 2:
        return "{" + ", ".join(map(_array, values)) + "}"
    floats = values.dtype.kind == "f"
    words, across = list(map(_number if floats else str, values.tolist())), 6 if floats else 9
    lines = (", ".join(words[start : start + across]) for start in range(0, len(words), across))
    return "{\n    " + ",\n    ".join(lines) + "\n}"
