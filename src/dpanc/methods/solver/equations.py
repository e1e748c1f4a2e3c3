"""The normal equations of (16) from cross-spectra, solved within the safety limits."""

from functools import lru_cache

import numpy as np
from scipy import fft

from dpanc.analysis.covariance import band_bins, frame_length
from dpanc.analysis.diffuse import all_round
from dpanc.device import Device
from dpanc.dsp import toeplitz
from dpanc.dsp.arrays import Array
from dpanc.dsp.spectra import frequency_response, in_band
from dpanc.dsp.stacks import diagonal
from dpanc.errors import DeviceError
from dpanc.methods.solver.limits import limits_of

MOST_COEFFICIENTS = 20_000_000  # (K + 1)² L, which memory follows: about 4 GB
LOOP_GAIN_LIMIT = 7.5  # of Σ_k |W_k F_k|; above 8.2, feedback paths that are 1 dB off can howl

# Penalties at the start, against a noise of power 1.
_RISE_PENALTY = 1e-3
_BELOW_SHARE = 30.0  # of that below the band, where the neighbouring noise is strongest
_EDGE_SHARE = 0.05  # of that, for a bin that lies outside the band but holds its edge
_DRIVE_PENALTY = 1e-3
_LOOP_PENALTY = 1e-5
_RIDGE = 1e-6
_TOLERANCE = 0.002
_WARM_TOLERANCE = 0.01
_MOST_ROUNDS = 12
_RELAXATION = 0.9  # a raised penalty is taken to this power for the next bank


def design_grid(device: Device) -> int:
    """Points of the transform on which the equations are formed: no lag of the filters may wrap round."""
    span = max(device.filter_length, (device.filter_length + len(device.secondary_path) + 1) // 2)
    if (device.channels + 1) ** 2 * span > MOST_COEFFICIENTS:
        raise DeviceError(f"{device!r} is too large to solve: (channels + 1)² × taps is at most {MOST_COEFFICIENTS:,}")
    return max(frame_length(device), 2 * int(fft.next_fast_len(span, real=True)))


class Equations:
    """Minimises (16) plus three penalties, each of which grows where its limit is passed until the taps meet all.

    The penalties weigh, for sound from all round, what the loudspeaker adds outside the band and the drive; and, on a
    device with feedback paths, the gain round that loop. Each solve starts from the last.
    """

    def __init__(self, device: Device) -> None:
        self._device, self.grid = device, design_grid(device)
        self._limits = limits_of(device, self.grid)
        self._field, self._first_penalties, self._loops = _penalty_terms(device)
        self._speakers = {2 * self.grid: self._limits.speakers, self.grid: self._limits.speakers[:, ::2]}
        self._paths = device.secondary_paths
        self._raised = np.ones_like(self._first_penalties)
        self._taps: Array | None = None

    def use_secondary_path(self, path: Array) -> None:
        """Design for these (G,) taps from now on."""
        self._paths, self._speakers = np.array(path, ndmin=2), {}

    def solve(self, noise: Array, desired: Array, weight: float, *, n_fft: int, working: Array) -> Array:
        """(K, L) taps for cross-spectra (K + 1, K + 1, F) in the band's bins of `n_fft` points."""
        length, used = self._device.filter_length, np.flatnonzero(working)
        pairs = np.s_[:-1, :-1] if len(used) == len(working) else np.ix_(used, used)
        symbol, target = self._objective(
            noise[pairs], desired[pairs], noise[used, -1], _levels(noise, desired, weight), n_fft
        )
        lags = None if n_fft == self.grid else fft.irfft(symbol)[..., :length]
        speaker_power = _mean_power(self._speaker(self.grid))
        start, tolerance = (None, _TOLERANCE) if self._taps is None else (self._taps[used], _WARM_TOLERANCE)
        self._taps = taps = np.zeros((len(working), length))
        self._raised **= _RELAXATION
        for _ in range(_MOST_ROUNDS):
            rise, drive, loop = self._first_penalties * self._raised
            penalty = self._field[pairs] * (rise * speaker_power + drive).astype(np.float32)
            if self._loops is not None:
                penalty[range(len(used)), range(len(used))] += loop * self._loops[used, ::2] ** 2
            penalised = fft.irfft(symbol + penalty) if lags is None else lags + fft.irfft(penalty)[..., :length]
            taps[used] = start = toeplitz.solve(penalised, target, constant=1.0, tolerance=tolerance, start=start)
            if (excess := self._excess(taps)) is None:
                return taps
            below = excess[0, : band_bins(self._device, self.grid).start + 1]
            below[:] = 2 * below.max()  # these few bins move together, and yield slowly
            self._raised *= np.where(excess > 0, np.clip(3 * excess**2, 2, 50), 1)
        while self._excess(taps) is not None:
            taps *= 0.9
        return taps

    def _objective(
        self, noise: Array, desired: Array, to_ear: Array, levels: tuple[float, float], n_fft: int
    ) -> tuple[Array, Array]:
        """The matrix of (19) in each bin, |G|² conj(Φ_n / a_n + λ Φ_d / a_d), and its right side as (K, L) lags."""
        band, speakers = band_bins(self._device, n_fft), self._speaker(n_fft)
        speakers, (noise_scale, desired_scale) = speakers[:, band], (n_fft / 2 * level for level in levels)
        symbol = np.zeros((len(noise), len(noise), n_fft // 2 + 1), np.complex64)
        power = _mean_power(speakers)
        symbol[..., band] = (noise * (noise_scale * power) + desired * (desired_scale * power)).transpose(1, 0, 2)
        diagonal(symbol)[:] += _RIDGE * diagonal(symbol).real.sum() / diagonal(symbol).size
        cross = np.zeros(symbol.shape[1:], np.complex64)
        cross[:, band] = np.conj(to_ear * (-noise_scale / len(speakers) * speakers.sum(axis=0)))
        return symbol, fft.irfft(cross)[:, : self._device.filter_length]

    def _excess(self, taps: Array) -> Array | None:
        """None if every limit holds; otherwise (3, F) by how much each bin is near or past each limit, else 0."""
        rise, drive = self._limits.excess(taps, self._speaker(2 * self.grid))
        loop = np.zeros(self.grid + 1)
        if self._loops is not None:
            loop = ((np.abs(self._limits.filters(taps)) * self._loops).sum(axis=0) / LOOP_GAIN_LIMIT) ** 2
        if max(rise.max(initial=0), drive.max(), loop.max()) <= 1:
            return None
        fine = np.pad(np.vstack([self._limits.by_bin(rise, drive), loop * (loop > 0.7)]), ((0, 0), (1, 1)))
        return np.asarray(np.maximum(np.maximum(fine[:, :-2], fine[:, 2:]), fine[:, 1:-1])[:, ::2])

    def _speaker(self, n_fft: int) -> Array:
        """(S, F) responses of the secondary paths in every bin."""
        if n_fft not in self._speakers:
            self._speakers[n_fft] = frequency_response(self._paths, np.fft.rfftfreq(n_fft), 1)
        return self._speakers[n_fft]


def _levels(noise: Array, desired: Array, weight: float) -> tuple[float, float]:
    """1 / a_n and λ / a_d."""
    return 1 / (noise[-1, -1].real.sum() + 1e-300), weight / (desired[-1, -1].real.sum() + 1e-300)


def _mean_power(responses: Array) -> Array:
    return np.asarray((responses.real**2 + responses.imag**2).sum(axis=0) / len(responses))


@lru_cache(maxsize=4)
def _penalty_terms(device: Device) -> tuple[Array, Array, Array | None]:
    """Conjugate cross-spectra of sound from all round, the three penalties (3, F) at the start, and |F_k|."""
    grid = design_grid(device)
    field, inside = all_round(device, 2 * grid)[..., ::2], band_bins(device, grid)
    ear, heard = field[-1, -1].real, np.einsum("kkf->f", field[:-1, :-1]).real / device.channels
    rise = _RISE_PENALTY / (ear + 0.01 * ear[inside].mean())
    rise[: inside.start] *= _BELOW_SHARE
    rise[inside] *= _EDGE_SHARE
    rise[in_band(np.fft.rfftfreq(grid, 1 / device.sample_rate), device.band)] = 0
    drive = _DRIVE_PENALTY / 10 ** (device.gain_limit / 10) / (heard + 0.01 * heard.mean())
    paths = device.feedback_paths
    loops = None if paths is None else np.abs(frequency_response(paths, np.fft.rfftfreq(2 * grid), 1))
    return (
        field.conj().astype(np.complex64, order="C"),
        np.array([rise, drive, np.full(len(ear), _LOOP_PENALTY)]),
        loops,
    )
