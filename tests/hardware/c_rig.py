"""Exported C, compiled strictly and with sanitizers, and run."""

import struct
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dpanc.hardware.export import export

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Wdouble-promotion", "-Wshadow", "-Werror"]
SANITIZED = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def compile_c(sources, target, *flags):
    done = subprocess.run(["cc", *STRICT, *flags, *sources, "-o", target], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return target


@dataclass
class Played:
    drive: np.ndarray
    accepted: int
    rejected: int
    limited: int


class Firmware:
    """The C runtime, built around one bank."""

    def __init__(self, bank, folder, *, limit=None, flags=SANITIZED):
        export(bank, "c", folder, name="test", limit=limit)
        sources = [Path(__file__).with_name("host.c"), folder / "dpanc.c", folder / "dpanc_test.c"]
        self.program = compile_c(sources, folder / "host", f"-I{folder}", *flags)

    def play(self, *events):
        """Each event is (K, n) references, or bytes from the host."""
        script = b"".join(
            struct.pack("II", 1, len(event)) + event
            if isinstance(event, bytes)
            else struct.pack("II", 0, event.shape[1]) + event.T.astype("f4").tobytes()
            for event in events
        )
        done = subprocess.run([self.program], input=script, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return Played(np.frombuffer(done.stdout, "f4"), *map(int, done.stderr.split()))
