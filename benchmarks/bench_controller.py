"""`Controller` with its estimation, and `dpanc run`, against real time."""

from functools import partial

import numpy as np

import dpanc
from dpanc.device.presets import ring
from dpanc.simulation import Room, Scene
from dpanc.streaming.loop import ClosedLoop
from dpanc.streaming.runtime import Runtime

SECONDS = 3
MOVING = "engine@100,speed=20"
SCENE = """device = "ring6"
duration = {seconds}
desired = {{sound = "speech", azimuth = 0}}
noise = {{sound = "engine", azimuth = 60, speed = {speed}}}
"""


def stream(make, references, ear, size):
    controller = make()
    for start in range(0, references.shape[1], size):
        controller.process(references[:, start : start + size])
        if ear is not None:
            controller.observe(ear[start : start + size])


def time_controller(bench, case, device, noise=MOVING, *, method="solver", size=64, observe=True, room=None):
    """The ear is recorded in a closed loop first, so that the simulated air is not timed."""
    sound = Scene(device, "speech@0", noise, duration=SECONDS, room=room).render().mixture
    make = partial(dpanc.Controller, device, 0, method)
    loop = ClosedLoop(make(), observe=observe)
    played = [loop.run(block) for block in np.split(sound, range(size, sound.shape[1], size), axis=1)]
    drive, ear = np.hstack([(block.drive, block.ear) for block in played])
    assert ear.std() < 0.9 * sound[-1].std() and not loop.controller.muted
    references = sound[:-1].astype(float)
    if device.feedback_paths is not None:
        references += [np.convolve(drive, path)[: len(drive)] for path in device.feedback_paths]
    shape = f"{device.channels} × {device.filter_length:,} taps, {device.sample_rate // 1000} kHz, blocks of {size}"
    ours = partial(stream, make, references, ear if observe else None, size)
    bench.call(f"`Controller`, {method}{', observing' * observe}", f"{shape}; {case}", ours, "real time", SECONDS)


def run(bench):
    device = ring()
    time_controller(bench, "a moving noise", device)
    time_controller(bench, "the same", device, observe=False)
    time_controller(bench, "the same", device, size=8)
    time_controller(bench, "the same", device, method="network")
    time_controller(bench, "the same, with feedback", ring(feedback=True))
    time_controller(bench, "three noises", device, ["engine@100", "pink@200", "drill@290"])
    time_controller(bench, "a room", device, "engine@100", room=Room())
    time_controller(bench, "a moving noise", ring(4).with_filter_length(64))
    time_controller(bench, "the same", ring(6, 48000), size=256)
    if bench.large:
        time_controller(bench, "the same", ring(32), size=256)

    references = Scene(device, "speech@0", MOVING, duration=SECONDS).render().references.astype(float)
    runtime = Runtime(device)
    runtime.load(dpanc.design(references, 8000, device, keep=0).taps)
    filtering = partial(stream, lambda: runtime, references, None, 64)
    bench.call("`Controller`'s filtering alone", "6 × 256 taps, 8 kHz, blocks of 64", filtering, "real time", SECONDS)

    for seconds in (10, 600) if bench.large else (10,):
        (bench.folder / "scene.toml").write_text(SCENE.format(seconds=seconds, speed=200 / seconds))
        arguments = ["run", "scene.toml", "-o", "out"]
        bench.command("run", f"a scene of {seconds} s, with audio and report", arguments, "real time", float(seconds))
