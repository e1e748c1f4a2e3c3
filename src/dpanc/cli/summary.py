"""What `dpanc design` says about the bank that it made."""

from pathlib import Path
from typing import Any

from dpanc.bank import FilterBank
from dpanc.cli.output import table
from dpanc.formats.audio import Recording
from dpanc.metrics import by_direction

_TABLE_STEP_DEGREES = 15
_MUCH_DISTORTION_DB = -8


def summarise(
    bank: FilterBank, source: Recording | None, output: Path, report: Path | None
) -> tuple[dict[str, Any], str]:
    """The result for programs, and the same for people. `source` is None for a fixed bank."""
    device, expected, (channels, taps) = bank.device, bank.expected, bank.taps.shape
    noise_directions = bank.scene.noise_directions if bank.scene and source else None
    result = {
        "output": output,
        "report": report,
        "device": device.name,
        "sample_rate": device.sample_rate,
        "channels": channels,
        "taps": taps,
        "method": bank.method,
        "weight": bank.weight,
        "keep": bank.keep,
        "seconds": source.seconds if source else None,
        "noise_directions": noise_directions,
        "expected_nr": expected.nr if expected else None,
        "expected_distortion": expected.distortion if expected else None,
        "notes": bank.notes,
    }
    lines = [("Recording", _described(source, channels) if source else "none, so the bank is fixed")]
    lines.append(("Kept", ", ".join(f"{sector}°" for sector in bank.keep)))
    if noise_directions is not None:
        found = ", ".join(f"{round(angle) % 360}°" for angle in noise_directions)
        lines.append(("Noise from", found or "no one direction"))
    if expected:
        lines.append(("Expected", f"noise reduction {expected.nr:z.1f} dB, distortion {expected.distortion:z.1f} dB"))
        if bank.weight is not None and bank.taps.any() and expected.distortion > _MUCH_DISTORTION_DB:
            lines.append(("", f"the kept sound changes much: a --weight above {bank.weight:g} protects it better"))
    origin = f", by {bank.method}" if source else ""
    lines.append(("Bank", f"{output}: {channels} × {taps} taps at {device.sample_rate} Hz{origin}"))
    lines += [("Report", str(report))] if report else []
    text = "\n".join(f"{label:<12}{value}" for label, value in lines)
    if source is None:
        rows = _direction_rows(bank)
        result["by_direction"] = [dict(zip(("azimuth", "nr", "kept"), row, strict=True)) for row in rows]
        cells = [(f"{azimuth:g}°", nr, "kept" if kept else "") for azimuth, nr, kept in rows]
        text += "\n\n" + table(["Sound from", "NR (dB)", ""], cells)
    return result, text


def _direction_rows(bank: FilterBank) -> list[tuple[float, float, bool]]:
    """Azimuth, NR of white sound from there alone, and whether it is kept."""
    azimuths = bank.device.field.directions(_TABLE_STEP_DEGREES)
    reductions, _ = by_direction(bank.taps, bank.device, azimuths)
    return [
        (float(azimuth), float(nr), any(sector.distance(azimuth) < 1e-6 for sector in bank.keep))
        for azimuth, nr in zip(azimuths, reductions, strict=True)
    ]


def _described(source: Recording, references: int) -> str:
    text = f"{source.path}: {source.seconds:.2f} s at {source.sample_rate} Hz"
    if source.channels[:references] != tuple(range(references)):
        text += f"; the device's channels are the file's {', '.join(map(str, source.channels[:references]))}"
    return text + (f"; error microphone on {source.channels[-1]}" if len(source.channels) > references else "")
