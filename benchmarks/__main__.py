"""Run the benchmarks and print one Markdown table."""

import argparse
import os
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks.harness import ONE_THREAD, Bench, Row

AREAS = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))


def duration(seconds: float) -> str:
    return f"{seconds:,.2f} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def show(row: Row) -> None:
    ratio = row.peer_seconds / row.seconds
    cells = [row.feature, row.size, duration(row.seconds), f"{row.peak_bytes / 1e6:.0f}", row.peer]
    print(
        "|", " | ".join([*cells, duration(row.peer_seconds), f"{ratio:,.{1 if ratio < 20 else 0}f}×"]), "|", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("areas", nargs="*", help=f"any of: {', '.join(AREAS)}")
    parser.add_argument("--large", action="store_true", help="add the long cases, such as an hour of audio")
    arguments = parser.parse_args()
    if unknown := set(arguments.areas) - set(AREAS):
        parser.error(f"no such area: {', '.join(unknown)}")
    os.environ.update(ONE_THREAD)  # before NumPy is imported
    print("| Feature | Input | Time | Peak MB | Peer or baseline | Its time | Ratio |\n|---|---|--:|--:|---|--:|--:|")
    for area in arguments.areas or AREAS:
        with tempfile.TemporaryDirectory() as folder:
            import_module(f"benchmarks.bench_{area}").run(Bench(Path(folder), arguments.large, show))


main()
