"""`--help`, `demo`, `design` and `apply`, from the start of the process to its end."""

import subprocess
import sys

import numpy as np
import soundfile

from dpanc.device.presets import ring
from dpanc.simulation import Scene

RING = ["--device", "ring6", "--keep", "0", "-o", "filters.npz"]

# What a user would write without `apply`. It holds the whole recording in memory.
SCRIPT = """
import numpy as np, soundfile
from scipy import signal
sound, rate = soundfile.read("take.wav", dtype="float32")
sound = signal.resample_poly(sound.T, 8000, rate, axis=1)
drive = signal.oaconvolve(sound, np.load("filters.npz")["taps"].astype("float32"), axes=1).sum(axis=0)
soundfile.write("peer.wav", drive[: sound.shape[1]], 8000, "FLOAT")
"""


def record(path, rate, seconds):
    """A 16-bit recording of speech and an engine, four seconds of it over and over."""
    sound = Scene(ring(6, rate), "speech@0", "engine@100", duration=4).render(0).references
    frames = np.ascontiguousarray(sound.T * 32767, dtype=np.int16)
    with soundfile.SoundFile(path, "w", rate, 6, "PCM_16") as file:
        for _ in range(seconds // 4):
            file.write(frames)


def run(bench):
    def script():
        subprocess.run([sys.executable, "-c", SCRIPT], cwd=bench.folder, check=True)

    design, apply = ["design", "take.wav", *RING], ["apply", "filters.npz", "take.wav", "-o", "drive.wav"]
    bench.command("--help", "", ["--help"], "budget", 0.3)
    record(bench.folder / "take.wav", 8000, 4)
    bench.command("design", "6 channels, 8 kHz, 4 s", design, "budget", 1.5)
    bench.command("design, first ever", "the same, compiling", design, "warm", bench.rows[-1].seconds, cold=True)
    bench.command("design --report", "the same", [*design, "--report", "report.html"], "real time", 4.0)
    bench.command("apply", "the same", apply, "SciPy script", script)
    bench.command("design, fixed bank", "no recording", ["design", *RING], "budget", 1.5)
    bench.command("demo", "two methods, 4 s", ["demo"], "real time", 4.0)
    record(bench.folder / "take.wav", 48000, 120)
    bench.command("design", "6 channels, 48 kHz, 2 min", design, "real time", 120.0)
    bench.command("apply", "the same", apply, "SciPy script", script)
    if bench.large:
        record(bench.folder / "take.wav", 48000, 3600)
        bench.command(
            "design --report", "6 channels, 48 kHz, 1 h", [*design, "--report", "r.html"], "real time", 3600.0
        )
        bench.command("apply", "the same", apply, "real time", 3600.0)
