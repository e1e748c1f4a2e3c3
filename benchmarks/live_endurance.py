"""Ten minutes of `dpanc live` at six channels and 48 kHz, on a JACK server of its own: lost blocks and CPU share.

Each device gets its own `live` process, and all listen at once. What they save is compared with what was played,
sample for sample. It needs jackd, JACK-Client, and 0.7 GB of scratch space for each device.
"""

import argparse
import json
import runpy
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from dpanc import Device
from dpanc.formats.audio import open_recording
from dpanc.hardware.frames import decode_frames
from dpanc.simulation import Scene

# By its path, since some packages install a `tests` of their own.
RIG = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "tests" / "hardware" / "jack_rig.py")))
RATE = 48_000
CPU_BUDGET = 0.25


def wrong_samples(saved: Path, played: np.ndarray) -> int:
    """A lost or repeated block puts every later sample out of place."""
    wrong, position = 0, None
    for block in open_recording(saved).blocks():
        first, position = RIG.find_start(block, played) if position is None else (0, position)
        expected = played[:, np.arange(position, position + block.shape[1]) % played.shape[1]]
        wrong += np.count_nonzero((block != expected)[:, first:].any(axis=0))
        position += block.shape[1]
    return wrong


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.live_endurance", description=__doc__)
    parser.add_argument("devices", nargs="*", default=["ring6", "ring6@48000"])
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--period", type=int, default=2048, help="samples in each of the server's cycles")
    arguments = parser.parse_args()
    scene = Scene(Device.load(f"ring6@{RATE}"), desired="speech@0", noise=["engine@100", "fan@230"], duration=20)
    played, passed = scene.render(0).references, True
    print(
        "| Device | Seconds | Dropouts | Samples out of place | Frames | Share of a core |\n|---|--:|--:|--:|--:|--:|"
    )
    with tempfile.TemporaryDirectory() as scratch, RIG.jack_server(RATE, arguments.period, Path(scratch)) as server:
        server.add_microphones(played)
        sessions = []
        for index, device in enumerate(arguments.devices):
            saved, frames = Path(scratch, f"{index}.wav"), Path(scratch, f"{index}.bin")
            options = ["--audio-device", "microphones", "--duration", arguments.seconds, "--save", saved, "-o", frames]
            live = server.dpanc("live", "--device", device, "--keep", 0, *options, "--json", stderr=None)
            sessions.append((device, saved, frames, live))
        if any([live.wait() for *_, live in sessions]):  # noqa: C419 (wait for all of them)
            raise SystemExit(1)
        for device, saved, frames, live in sessions:
            tally, wrong = json.load(live.stdout), wrong_samples(saved, played)
            whole = sum(1 for _ in decode_frames(frames.read_bytes()))
            cells = [device, f"{tally['seconds']:.0f}", tally["dropouts"], wrong, whole, f"{tally['cpu_share']:.1%}"]
            print("|", " | ".join(map(str, cells)), "|")
            passed &= not (tally["dropouts"] or wrong) and whole == tally["banks"] and tally["cpu_share"] < CPU_BUDGET
    raise SystemExit(0 if passed else "there was a dropout or a loss, or a session took over a quarter of a core")


if __name__ == "__main__":
    main()
