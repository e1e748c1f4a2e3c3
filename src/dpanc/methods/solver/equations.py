"""The normal equations of (16) from cross-spectra, solved within the safety limits."""

from functools import lru_cache

import numpy as np
from scipy import fft

from dpanc.analysis.covariance import band_bins, frame_length
from dpanc.device import Device
from dpanc.dsp import toeplitz
from dpanc.dsp.arrays import Array
from dpanc.dsp.spectra import frequency_response
from dpanc.dsp.stacks import diagonal
from dpanc.methods.solver.limits import limits_of

_OUTSIDE_PENALTY = 1e-3
_DRIVE_PENALTY = 1e-3
_RIDGE = 1e-6
_TOLERANCE = 0.01
_MOST_ROUNDS = 12
ROUNDS=[]

def design_grid(device: Device) -> int:
    """Points of the transform on which the equations are formed: no lag of the filters may wrap round."""
    span = max(device.filter_length, (device.filter_length + len(device.secondary_path) + 1) // 2)
    return max(frame_length(device), 2 * int(fft.next_fast_len(span, real=True)))


@lru_cache(maxsize=8)
def _speaker(device: Device, n_fft: int) -> tuple[Array, Array]:
    """Mean G and mean |G|² over the device's secondary paths, in every bin."""
    responses = frequency_response(device.secondary_paths, np.fft.rfftfreq(n_fft, 1 / device.sample_rate), device.sample_rate)
    return responses.mean(axis=0), np.mean(np.abs(responses) ** 2, axis=0)


def solve_taps(
    device: Device, noise: Array, desired: Array, weight: float, *, n_fft: int, working: Array, start: Array | None = None
) -> Array:
    """The (K, L) taps that minimise (16) for cross-spectra (K + 1, K + 1, F) in the band's bins of `n_fft` points.

    Two penalties on sound from all round join (16): on what the loudspeaker adds outside the band, and on the drive.
    Each grows, at the frequencies where its limit is passed, until the taps meet both limits.
    """
    grid, length = design_grid(device), device.filter_length
    limits, used = limits_of(device, grid), np.flatnonzero(working)
    pairs = np.s_[:-1, :-1] if working.all() else np.ix_(used, used)
    band, (speaker, speaker_power) = band_bins(device, n_fft), _speaker(device, n_fft)
    noise_scale, desired_scale = (n_fft / 2 / (part[-1, -1].real.sum() + 1e-300) for part in (noise, desired))

    symbol = np.zeros((len(used), len(used), n_fft // 2 + 1), np.complex64)
    symbol[..., band] = (noise[pairs] + weight * desired_scale / noise_scale * desired[pairs]).transpose(1, 0, 2) * (
        noise_scale * speaker_power[band]
    )
    symbol = toeplitz.coarsened(symbol, length, grid)
    cross = np.zeros((len(used), n_fft // 2 + 1), complex)
    cross[:, band] = noise[used, -1] * (-noise_scale * speaker[band])
    target = fft.irfft(cross.conj())[:, :length]
    diagonal(symbol)[:] += _RIDGE * diagonal(symbol).real.mean()

    field, inside = limits.field[pairs].transpose(1, 0, 2).astype(np.complex64), band_bins(device, grid)
    ear, heard = limits.field[-1, -1].real, diagonal(limits.field)[:-1].real.mean(axis=0)
    on_rise = _OUTSIDE_PENALTY * _speaker(device, grid)[1] / (ear + 0.01 * ear[inside].mean())
    outside = np.ones(len(ear))
    outside[inside] = 0
    on_rise, on_drive = on_rise * outside, _DRIVE_PENALTY / 10 ** (device.gain_limit / 10) / (heard + 0.01 * heard.mean())

    taps = np.zeros((device.channels, length))
    start = None if start is None else start[used]
    for r in range(_MOST_ROUNDS):
        penalised = symbol + field * (on_rise + on_drive).astype(np.float32)
        taps[used] = start = toeplitz.solve(penalised, target, constant=1.0, tolerance=_TOLERANCE, start=start)
        rise, drive = limits.excess(taps)
        if max(rise.max(initial=0), drive.max()) <= 1:
            ROUNDS.append(r+1)
            return taps
        rise, drive = limits.by_bin(rise, drive)
        on_rise *= np.where(rise > 0, np.clip(2 * rise**2, 2, 30), 1)
        on_drive *= np.where(drive > 0, np.clip(3 * drive**2, 3, 100), 1)
    ROUNDS.append(99)
    while max(excess.max(initial=0) for excess in limits.excess(taps)) > 1:
        taps *= 0.9
    return taps
