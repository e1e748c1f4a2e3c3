"""`locate` beside pyroomacoustics' NormMUSIC, which is told the number of sources. Both have their tables ready.

Each row also gives the two mean errors. `python -m benchmarks.bench_locate` compares accuracy on many more scenes.
"""

import numpy as np
from pyroomacoustics.doa import NormMUSIC
from scipy.signal import stft

import dpanc
from dpanc.device.presets import ring
from dpanc.directions import separation
from dpanc.formats.audio import write_audio
from dpanc.simulation import Room, Scene

SMALL = dpanc.Device.from_geometry(0.023 * np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]]), sample_rate=16000)
CONDITIONS = {
    "Ring, one source": (ring(), ["gaussian"], {}),
    "Ring, one source, sensor SNR −5 dB": (ring(), ["gaussian"], {"sensor_snr": -5}),
    "Ring, speech 10 dB under an engine": (ring(), ["speech", "engine"], {"snr": -10}),
    "Ring, three sources": (ring(), ["speech", "fan", "pink"], {}),
    "Ring, room (RT60 0.3 s), two sources": (ring(), ["speech", "pink"], {"room": Room((6, 5, 3), 0.3)}),
    "4.6 cm square, room, two talkers": (SMALL, ["speech", "speech"], {"room": Room((6, 5, 3), 0.3)}),
}


def simulated(device, sounds, seed, *, duration=2.0, snr=0.0, **settings):
    """References, and the true azimuths, which are at least 30° apart."""
    random = np.random.default_rng(seed)
    azimuths = (random.uniform(0, 360) + np.cumsum(random.uniform(30, 330 / len(sounds), len(sounds)))) % 360
    first, *others = (f"{sound}@{azimuth}" for sound, azimuth in zip(sounds, azimuths, strict=True))
    scene = Scene(device, first, others, duration=duration, snr=snr, full_band=True, **settings)
    return scene.render(seed).references, azimuths


def normmusic(device, sources):
    """A function from references to azimuths, on the same frames, band and 1° grid as `locate`."""
    rate = device.sample_rate
    frame = round(0.032 * rate)
    music = NormMUSIC(device.field.positions.T[:2], rate, frame, num_src=sources)

    def find(sound):
        music.locate_sources(stft(sound, nperseg=frame)[2], freq_range=[100, min(0.45 * rate, 8000)])
        return np.rad2deg(music.azimuth_recon)

    return find


def errors(found, azimuths):
    return separation(azimuths[:, None], found).min(axis=1, initial=180)


def compare(bench, device, seconds):
    sound, azimuths = simulated(device, ["speech", "fan"], 0, duration=seconds)
    peer = normmusic(device, 2)

    def ours():
        return dpanc.locate(sound, device.sample_rate, device, sources=2).azimuths

    size = f"{device.channels} microphones, {device.sample_rate // 1000} kHz, {seconds:g} s"
    size += f"; error {errors(ours(), azimuths).mean():.1f}°"
    bench.call(
        "`locate`", size, ours, f"NormMUSIC; error {errors(peer(sound), azimuths).mean():.1f}°", lambda: peer(sound)
    )


def run(bench):
    for device, seconds in [(ring(), 0.5), (ring(), 4), (SMALL, 6), (ring(16, 48000), 4), (ring(), 60)]:
        compare(bench, device, seconds)
    write_audio(bench.folder / "take.wav", simulated(ring(), ["speech", "fan"], 0, duration=60)[0], 8000)
    bench.command("locate", "6 channels, 8 kHz, 60 s", ["locate", "take.wav", "-d", "ring6"], "real time", 60.0)


def accuracy(scenes=20):
    print("| Scene | `locate` | NormMUSIC | Count right, untold |\n|---|--:|--:|--:|")
    for name, (device, sounds, settings) in CONDITIONS.items():
        peer, ours, theirs, counted = normmusic(device, len(sounds)), [], [], 0
        for seed in range(100, 100 + scenes):
            sound, azimuths = simulated(device, sounds, seed, **settings)
            ours += list(
                errors(dpanc.locate(sound, device.sample_rate, device, sources=len(sounds)).azimuths, azimuths)
            )
            theirs += list(errors(peer(sound), azimuths))
            counted += len(dpanc.locate(sound, device.sample_rate, device).azimuths) == len(sounds)
        cells = (f"{np.median(each):.2f}°, {np.sum(np.array(each) > 5)} off" for each in (ours, theirs))
        print(f"| {name} | {' | '.join(cells)} | {counted} of {scenes} |", flush=True)


if __name__ == "__main__":
    accuracy()
