"""Loading, interpolating, checking and measuring devices, each beside the same job done with the usual libraries."""

import subprocess
import sys

import numpy as np
import sofar
from scipy.interpolate import CubicSpline
from scipy.linalg import cho_factor
from scipy.signal import fftconvolve, resample_poly

import dpanc
from benchmarks.harness import median_seconds
from dpanc.device.presets import ring
from dpanc.formats.audio import write_audio
from dpanc.hardware.check import check_device
from dpanc.hardware.check_wiring import check_wiring
from dpanc.hardware.measure import deconvolve, exponential_sweep
from dpanc.simulation import Scene

RATE = 48_000


def write_device(folder, azimuths, elevations, channels, taps):
    """A SOFA file of a ring with decaying echoes, and a device file that takes all its channels."""
    grid = np.array([(a, e, 2.0) for e in np.arange(elevations) * 5.0 for a in np.arange(azimuths) * 360 / azimuths])
    times = np.arange(taps) - 64 + ring(channels - 1).field.leads(grid[:, 0])[..., None] * RATE
    echoes = np.random.default_rng(0).normal(0, 0.003, times.shape) * np.exp(-5 * np.arange(taps) / taps)
    sofa = sofar.Sofa("GeneralFIR")
    sofa.Data_IR, sofa.Data_Delay = np.sinc(times) * np.exp(-((times / 9) ** 2)) + echoes, np.zeros((1, channels))
    sofa.SourcePosition, sofa.Data_SamplingRate = grid, RATE
    sofar.write_sofa(folder / "paths.sofa", sofa)
    (folder / "device.toml").write_text(
        f'sample_rate = 8000\nresponses.file = "paths.sofa"\nreferences.channels = {list(range(channels - 1))}\n'
        f"error.channel = {channels - 1}\nsecondary.distance = 0.06"
    )
    return folder / "device.toml"


def by_hand(path):
    """The horizontal ring at 8 kHz, padded so that it keeps its pre-ringing."""
    sofa = sofar.read_sofa(path, verify=False, verbose=False)
    horizontal = sofa.Data_IR[sofa.SourcePosition[:, 1] == 0]
    return resample_poly(np.pad(horizontal, ((0, 0), (0, 0), (96, 96))), 1, 6, axis=-1) * 6


def loading(bench, azimuths, elevations, channels, taps):
    path = write_device(bench.folder, azimuths, elevations, channels, taps)
    size = f"SOFA, {azimuths * elevations:,} directions × {channels} × {taps:,} taps"
    peer = "sofar and `resample_poly`", lambda: by_hand(bench.folder / "paths.sofa")
    bench.call("`Device.load`", size, lambda: dpanc.Device.load(path), *peer)
    return dpanc.Device.load(path)


def interpolation(bench, device):
    azimuths, hertz, field = np.arange(0.5, 360), np.arange(257) * 8000 / 512, device.field

    def splines():
        spectra = np.fft.rfft(field.impulse_responses, 512)
        spectra = np.concatenate([spectra, spectra[:1]])
        knots, parts = np.append(field.azimuths, 360), (np.abs(spectra), np.unwrap(np.angle(spectra)))
        level, phase = (CubicSpline(knots, part, bc_type="periodic")(azimuths) for part in parts)
        return level * np.exp(1j * phase)

    size = f"{len(field.azimuths)} to 360 azimuths, {device.channels + 1} channels"
    peer = "`CubicSpline` of level and phase"
    bench.call("`Device.responses`", size, lambda: device.responses(azimuths, hertz), peer, splines)


def measuring(bench, channels, seconds):
    random, sweep = np.random.default_rng(0), exponential_sweep(RATE, seconds)
    paths = random.normal(0, 0.1, (channels, 400)) * np.exp(-np.arange(400) / 50)
    heard = np.vstack([fftconvolve(sweep[None], paths)[:, : len(sweep)], sweep])
    heard += random.normal(0, 1e-4, heard.shape)
    played = sweep[: round(seconds * RATE)]
    inverse = played[::-1] * (10 / (RATE / 2)) ** np.linspace(0, 1, len(played))
    size = f"{channels} channels and a loop-back, {seconds} s at 48 kHz"
    peer = "inverse sweep by `fftconvolve`", lambda: fftconvolve(heard, inverse[None], axes=1)
    bench.call("`deconvolve`", size, lambda: deconvolve(heard, sweep, RATE, loopback=channels), *peer)
    write_audio(bench.folder / "sweep.wav", sweep, RATE)
    write_audio(bench.folder / "take.wav", heard, RATE)
    arguments = ["measure", "responses", "take.wav", "--sweep", "sweep.wav", "--loopback", channels, "-o", "paths.wav"]
    bench.command("measure responses", size, arguments, "real time", len(sweep) / RATE)


def checking(bench, device):
    found, unknowns = check_device(device), device.channels * device.filter_length
    designs = len(found.azimuths) + 8 * (len(found.by_latency.values) + len(found.by_taps.values))
    matrix = np.eye(unknowns) + 0.5
    peer = "as many Cholesky factorisations, and nothing else", designs * median_seconds(lambda: cho_factor(matrix))
    bench.command("device check", f"4 × 256 taps, {designs} designs", ["device", "check", "device.toml"], *peer)


def run(bench):
    device = loading(bench, 48, 2, 5, 384)
    interpolation(bench, device)
    answers = ["--references", "0-3", "--error", 4, "-o", "drafted.toml", "--force"]
    inspect = [sys.executable, "-c", "import sofar; sofar.read_sofa('paths.sofa').inspect()"]
    peer = "sofar's `inspect`", lambda: subprocess.run(inspect, cwd=bench.folder, capture_output=True, check=True)
    bench.command("device init", "that SOFA file", ["device", "init", "paths.sofa", *answers], *peer)
    checking(bench, device)
    sound = Scene(ring(), "speech@0", ["pink@100"], snr=-10, duration=10).render(0).references[[1, 0, 2, 3, 4, 5]]
    bench.call(
        "`check_wiring`", "`ring6`, 10 s, one swap", lambda: check_wiring(sound, 8000, ring()), "real time", 10.0
    )
    measuring(bench, 6, 3)
    loading(bench, 72, 10, 3, 512)
    if bench.large:
        loading(bench, 180, 2, 33, 2048)
        measuring(bench, 32, 20)
