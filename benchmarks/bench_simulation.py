"""The simulator beside pyroomacoustics, which renders the same sources to the same microphones, separated."""

import subprocess
import sys

import numpy as np
import pyroomacoustics as pra
import soundfile
import soxr

from dpanc.device.presets import ring
from dpanc.simulation import Corpus, Room, Scene

PEER = "pyroomacoustics"
AZIMUTHS = (0, 97)

PEER_SCRIPT = """
import numpy as np, pyroomacoustics as pra, soundfile
room = pra.AnechoicRoom(3, fs=8000)
angles = np.arange(7) * np.pi / 3
room.add_microphone_array(0.2 * np.stack([np.cos(angles), np.sin(angles), 0 * angles]) * (angles < 6))
for place in ([1.5, 0, 0], [0, 1.5, 0]):
    room.add_source(place, signal=np.random.default_rng().standard_normal(32_000))
for index, part in enumerate([*room.simulate(snr=30, return_premix=True), room.mic_array.signals]):
    soundfile.write(f"peer{index}.wav", part.T, 8000, "FLOAT")
"""


def peer_scene(device, seconds, room=None, realizations=1):
    rate, centre = device.sample_rate, room.listener if room else np.zeros(3)
    if room:
        box = pra.ShoeBox(room.size, fs=rate, materials=pra.Material(room.absorption), max_order=room.order)
    else:
        box = pra.AnechoicRoom(3, fs=rate)
    box.add_microphone_array((np.vstack([device.field.positions, np.zeros(3)]) + centre).T)
    for angle in np.deg2rad(AZIMUTHS):
        box.add_source(centre + 1.5 * np.array([np.cos(angle), np.sin(angle), 0]))
    rng = np.random.default_rng(0)
    for _ in range(realizations):
        for source in box.sources:
            source.add_signal(rng.standard_normal(round(seconds * rate)))
        parts = box.simulate(return_premix=True)
        box.mic_array.signals += 0.03 * rng.standard_normal(box.mic_array.signals.shape)
    return parts


def scenes(bench):
    cases = [
        ("free field, A and B", 6, 8000, 0.5, None, 2),
        ("free field", 6, 8000, 10, None, 1),
        ("free field", 2, 16_000, 3, None, 1),
        ("room, RT60 0.3 s", 6, 8000, 4, Room(), 1),
    ]
    if bench.large:
        cases += [("free field", 32, 48_000, 10, None, 1), ("room, RT60 0.6 s", 16, 48_000, 4, Room(rt60=0.6), 1)]
    for name, microphones, rate, seconds, room, count in cases:
        device = ring(microphones, rate)
        desired, noise = (f"gaussian@{azimuth}" for azimuth in AZIMUTHS)
        bench.call(
            f"Scene: {name}",
            f"{microphones} mics, {rate // 1000} kHz, {seconds:g} s",
            lambda: Scene(device, desired, noise, duration=seconds, room=room).realizations(count=count),  # noqa: B023
            PEER,
            lambda: peer_scene(device, seconds, room, count),  # noqa: B023
        )


def corpus(bench, clips=50, draws=1000):
    rng, folder = np.random.default_rng(0), bench.folder / "clips"
    folder.mkdir(exist_ok=True)
    for index in range(clips):
        soundfile.write(folder / f"clip{index}.wav", rng.uniform(-0.5, 0.5, 4 * 44_100), 44_100)
    paths, sound = sorted(folder.iterdir()), Corpus.open(folder).sound("noise")

    def plain():
        for index in rng.integers(clips, size=draws):
            soxr.resample(*soundfile.read(paths[index], 44_100, int(rng.integers(3 * 44_100)), dtype="float32"), 8000)

    bench.call(
        "Corpus excerpts, cached",
        f"{draws:,} pairs from {clips} clips",
        lambda: [sound.draw(4000, 8000, rng) for _ in range(draws)],
        "soundfile and soxr",
        plain,
    )


def run(bench):
    scenes(bench)
    corpus(bench)
    for name, seconds, room in [("moving source", 60, None), ("moving source in a room", 10, Room())]:
        scene = Scene(ring(), "speech@0", "engine@90,speed=20", duration=seconds, room=room)
        bench.call(f"Scene: {name}", f"6 mics, 8 kHz, {seconds} s", scene.render, "real time", float(seconds))
    command = ["simulate", "--device", "ring6", "--desired", "speech@0", "--noise", "engine@90", "-o", "scene"]
    script = [sys.executable, "-c", PEER_SCRIPT]
    bench.command(
        "simulate",
        "6 mics, 8 kHz, 4 s",
        command,
        f"a {PEER} script",
        lambda: subprocess.run(script, cwd=bench.folder, check=True),
    )
    if bench.large:
        bench.command("simulate", "6 mics, 8 kHz, 10 min", [*command, "--duration", 600], "real time", 600.0)
        hour = Scene(ring(), "speech@0", "engine@90,speed=20", duration=3600)
        bench.call(
            "Scene.blocks: moving source",
            "6 mics, 8 kHz, 1 h",
            lambda: sum(map(len, hour.blocks())),
            "real time",
            3600.0,
        )
