"""The solver beside dense solves of the same size, and how its time grows."""

from functools import partial
from itertools import cycle

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import linalg, signal

import dpanc
from dpanc.device.presets import ring

RING = ring()
NOISES = ("engine", "pink", "fan", "drill")


def scenes(device, count, noises=1, **settings):
    rng = np.random.default_rng(0)
    for index in range(count):
        sources = [f"{rng.choice(NOISES)}@{rng.uniform(20, 340):.1f}" for _ in range(noises)]
        yield dpanc.Scene(device, "speech@0", sources, **{"duration": 0.5} | settings).render(index)


def designer(device, sounds, *, error=False):
    """Each call designs for the next of the sounds."""
    turns = cycle([(sound.references, sound.error if error else None) for sound in sounds])

    def design():
        references, ear = next(turns)
        return dpanc.design(references, device.sample_rate, device, keep=0, error=ear)

    return design


def cholesky(matrix, target):
    matrix[np.diag_indices(len(matrix))] += 1e-6 * np.trace(matrix) / len(matrix)
    return linalg.cho_solve(linalg.cho_factor(matrix.T, overwrite_a=True, check_finite=False), -target)


def dense_from_signals(device, sound):
    """Equation (19) as it is written, given the separated signals."""

    def filtered(part):
        played = signal.lfilter(device.secondary_path, 1, part[:-1]) / np.linalg.norm(part[-1])
        rows = sliding_window_view(played, device.filter_length, axis=1)[..., ::-1].transpose(1, 0, 2)
        return rows.reshape(len(rows), -1)

    noise, desired = filtered(sound.noise), filtered(sound.desired)
    ear = sound.noise[-1, -len(noise) :] / np.linalg.norm(sound.noise[-1])
    return cholesky(noise.T @ noise + 0.1 * (desired.T @ desired), noise.T @ ear)


def dense_from_spectra(device, sound):
    """The cheapest dense solve: correlations by FFT, laid out as a block-Toeplitz matrix."""
    length, n_fft = device.filter_length, 2 * len(sound)
    played = np.fft.rfft(sound.references, n_fft) * np.fft.rfft(device.secondary_path, n_fft)
    lags = np.fft.irfft(played.conj()[:, None] * played)
    matrix = np.block([[linalg.toeplitz(pair[:length], pair[-np.arange(length)]) for pair in row] for row in lags])
    return cholesky(matrix, np.fft.irfft(played.conj() * np.fft.rfft(sound.error, n_fft))[:, :length].ravel())


def run(bench):
    def beside_dense(size, device, sounds, **options):
        dense = partial(dense_from_signals, device, sounds[0])
        bench.call("solver", size, designer(device, sounds, **options), "dense (19), Cholesky", dense)

    def beside_real_time(size, device, sound, repeats=1):
        def design():
            return dpanc.design((sound.references for _ in range(repeats)), device.sample_rate, device, keep=0)

        bench.call("solver", size, design, "real time", repeats * len(sound) / device.sample_rate)

    usual = list(scenes(RING, 15))
    beside_dense("ring6, 0.5 s", RING, usual)
    lagged = partial(dense_from_spectra, RING, usual[0])
    bench.call("solver", "ring6, 0.5 s", designer(RING, usual), "dense from FFT lags, Cholesky", lagged)
    beside_dense("three noises", RING, list(scenes(RING, 7, noises=3)))
    beside_dense("room, 4 s, error mic", RING, list(scenes(RING, 3, room=dpanc.Room(), duration=4)), error=True)
    for microphones, taps in ((2, 64), (16, 128), (32, 64)):
        device = ring(microphones).with_filter_length(taps)
        beside_dense(f"{microphones} mics × {taps} taps", device, list(scenes(device, 3)))
    beside_real_time("6 × 2,560 taps, 0.5 s", RING.with_filter_length(2560), usual[0])
    beside_real_time("ring6, 5 s", RING, usual[0], 10)
    beside_real_time("ring6, 50 s", RING, usual[0], 100)
    for microphones, taps in ((6, 1536), (6, 4096), (32, 4096))[: 3 if bench.large else 1]:
        device = ring(microphones, 48000).with_filter_length(taps)
        beside_real_time(f"{microphones} × {taps:,} taps, 48 kHz, 0.5 s", device, next(scenes(device, 1)))
    if bench.large:
        beside_real_time("ring6, 1 h", RING, next(scenes(RING, 1, duration=4)), 900)
    fixed = partial(dpanc.design_fixed, RING, keep=0)
    bench.call("fixed bank", "ring6", fixed, "dense from FFT lags, Cholesky", lagged)
