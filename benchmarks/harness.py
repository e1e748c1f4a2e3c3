"""Times a call or a command beside its peer, in the same run and on one thread."""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_SECONDS_PER_CALL = 0.3

# A child starts with its parent's peak memory, so a bare interpreter stands between the two.
_MEASURE = (
    "import resource, subprocess, sys, time; start = time.perf_counter();"
    "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
    "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)"
)


@dataclass(frozen=True)
class Row:
    feature: str
    size: str
    seconds: float
    peak_bytes: int
    peer: str
    peer_seconds: float


@dataclass
class Bench:
    """Collects rows. `folder` is scratch space. Only when `large` do cases take more than a few seconds."""

    folder: Path
    large: bool
    show: Callable[[Row], None]
    rows: list[Row] = field(default_factory=list)

    def call(self, feature: str, size: str, ours: Callable, peer: str, theirs: Callable | float) -> None:
        """Time a Python call. `theirs` is the peer's call, or a stated baseline in seconds such as real time."""
        tracemalloc.start()
        ours()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        self._add(feature, size, median_seconds(ours), peak, peer, theirs)

    def command(self, feature: str, size: str, arguments: list, peer: str, theirs: Callable | float, *, cold=False):
        """Time `dpanc ARGUMENTS` in `folder`. When `cold`, nothing has been compiled yet."""
        with tempfile.TemporaryDirectory() as empty:
            seconds, peak = self._run(arguments, {"NUMBA_CACHE_DIR": empty} if cold else {})
        if not cold and seconds < 20:  # the first run may have compiled, or found the disk cache cold
            seconds, peak = min((seconds, peak), self._run(arguments, {}))
        self._add(f"`dpanc` {feature}", size, seconds, peak, peer, theirs)

    def _run(self, arguments: list, settings: Mapping[str, str]) -> tuple[float, int]:
        program = [sys.executable, "-c", _MEASURE, sys.executable, "-m", "dpanc", *map(str, arguments)]
        done = subprocess.run(program, cwd=self.folder, env=os.environ | settings, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(done.stderr)
        seconds, peak = done.stdout.split()
        return float(seconds), int(peak)

    def _add(self, feature, size, seconds, peak, peer, theirs) -> None:
        self.rows.append(
            Row(feature, size, seconds, peak, peer, median_seconds(theirs) if callable(theirs) else theirs)
        )
        self.show(self.rows[-1])


def median_seconds(function: Callable) -> float:
    """The median time of as many calls as fit in a moment. A quick function's first call is not counted."""
    times: list[float] = []
    while sum(times[1:]) < _SECONDS_PER_CALL and sum(times) < 10 * _SECONDS_PER_CALL:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    counted = sorted(times[1:] or times)
    return counted[len(counted) // 2]
