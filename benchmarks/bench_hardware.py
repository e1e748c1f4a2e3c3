"""The C runtime, export, frames, verification, and the host's work in `live`."""

import ctypes
import subprocess
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from scipy import signal

import dpanc
from dpanc.dsp.resample import resample_blocks
from dpanc.formats.audio import write_audio
from dpanc.hardware.export import FORMATS, export
from dpanc.hardware.frames import Frame, decode_frames
from dpanc.hardware.live import RESAMPLING
from dpanc.hardware.verify import verify
from dpanc.metrics import at_ear
from dpanc.simulation import Scene
from dpanc.streaming.tracker import Tracker

SERIAL_BYTES_PER_SECOND = 100_000


def run(bench):
    for source in ("ring6", "ring6@48000"):
        device = dpanc.Device.load(source)
        sound = Scene(device, desired="speech@0", noise="engine@90", duration=4).render(0).mixture
        bank = dpanc.design(sound[:-1], device.sample_rate, device, keep=0)
        size = f"6 × {device.filter_length:,} taps"
        c_runtime(bench, bank, sound[:-1, : device.sample_rate // 4], size)
        live(bench, device, size)
        for format in FORMATS if source == "ring6" else ("c", "cmsis"):
            path = bench.folder / (source if format in ("c", "cmsis") else f"taps.{format}")
            bench.call(f"export {format}", size, partial(export, bank, format, path), "budget", 1.0)
        frame = Frame(bank.taps, device.sample_rate)
        link = len(frame.encode()) / SERIAL_BYTES_PER_SECOND
        bench.call("frame, encoded and read", size, partial(round_trip, frame), "sending it at 1 Mbaud", link)
        if source == "ring6":
            bank.save(bench.folder / "bank.npz")
            for format in ("c", "cmsis"):
                bench.command(f"export {format}", size, ["export", "bank.npz", "-f", format, "-o", "c"], "budget", 1.5)
            for seconds in (12, 600) if bench.large else (12,):
                verification(bench, bank, np.tile(sound, seconds // 4), seconds)


def round_trip(frame):
    return next(decode_frames(frame.encode()))


def c_runtime(bench, bank, references, size):
    """With all its protection, beside Arm's bare filters."""
    folder = bench.folder / f"runtime{bank.sample_rate}"
    export(bank, "c", folder)
    sources = [Path(__file__).with_name("time_runtime.c"), *folder.glob("*.c")]
    subprocess.run(["cc", "-O3", "-shared", "-fPIC", f"-I{folder}", *sources, "-o", folder / "timed.so"], check=True)
    loops, arm = ctypes.CDLL(folder / "timed.so"), ctypes.CDLL(find_spec("cmsisdsp_filtering").origin)
    samples, reversed_taps = (np.array(part, "f4", order="C") for part in (references.T, bank.taps[:, ::-1]))
    ours, theirs = np.zeros((2, len(samples)), "f4")
    peer = partial(loops.run_cmsis, arm.arm_fir_init_f32, arm.arm_fir_f32, reversed_taps.ctypes)
    bench.call(
        "C runtime",
        f"{size}, 0.25 s",
        partial(loops.run_dpanc, samples.ctypes, ours.ctypes, len(samples)),
        "CMSIS-DSP `arm_fir_f32`, also sample by sample",
        partial(peer, samples.ctypes, theirs.ctypes, len(samples)),
    )
    assert np.median(np.abs(ours - theirs)) < 1e-2 * theirs.std(), "the two do not run the same filters"


def live(bench, device, size):
    """All that `live` computes for a capture at 48 kHz, with no estimate skipped."""
    scene = Scene(dpanc.Device.load("ring6@48000"), desired="speech@0", noise="engine@90", duration=2)
    blocks = np.array_split(scene.render(0).references, 100, axis=1)

    def follow():
        tracker = Tracker(device, 0)
        for block in resample_blocks(blocks, 48_000, device.sample_rate, quality=RESAMPLING):
            tracker.feed(block)
            if bank := tracker.estimate():
                Frame(bank.taps, device.sample_rate).encode()

    bench.call("live estimation", f"{size}, 2 s at 48 kHz", follow, "real time", 2.0)


def verification(bench, bank, off, seconds):
    on = np.vstack([off[:-1], at_ear(bank.taps, bank.device, off)]).astype("f4")
    size = f"2 × {seconds} s, 7 channels"

    def with_scipy():
        added = sum(signal.oaconvolve(x, w) for x, w in zip(off[:-1], bank.taps, strict=True))
        predicted = off[-1] + signal.oaconvolve(added, bank.device.secondary_path)[: off.shape[1]]
        return [signal.welch(one, nperseg=2048) for one in (*off, *on, predicted)]

    bench.call("verify", size, partial(verify, bank, off, on, 8000), "SciPy `oaconvolve` and `welch`", with_scipy)
    write_audio(bench.folder / "off.wav", off, 8000)
    write_audio(bench.folder / "on.wav", on, 8000)
    arguments = ["verify", "bank.npz", "--off", "off.wav", "--on", "on.wav", "--error-channel", 6]
    bench.command("verify", size, arguments, "the recordings' length", 2.0 * seconds)
