"""Votes for directions, from the spatial covariance of a short stretch of sound.

In each bin, M = ε (R + εI)⁻¹ with ε just above the noise eigenvalues is close to the projector onto the noise
subspace: MUSIC, with no count of the sources and no eigendecomposition. A direction's misfit is ‖M a‖² for its unit
response a, and each deep minimum of that casts a vote. Short stretches matter in rooms, where the direct sound
dominates a bin only now and then.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from dpanc.analysis.covariance import band_bins
from dpanc.device import Device
from dpanc.dsp.arrays import Array
from dpanc.dsp.compiled import compiled
from dpanc.dsp.spectra import hann
from dpanc.dsp.stacks import diagonal, inverse, outer_sum, product

CELLS = 360  # votes are counted to the nearest degree
_SCAN_STEP = 2
_FRAME_SECONDS = 0.032
_BAND = (100.0, 8000.0)
_PAIR_WORTH = 1.4  # independent samples in two neighbouring bins of a Hann frame
_TRUSTED_RANGE = 3e-3  # eigenvalues this far below the mean are the array's own errors
_LARGEST_MISFIT = 0.3
_LEAST_DEPTH = 0.4  # of a minimum, against the mean misfit of its bin
_MODEL_ERROR = 0.005
_VAGUE_DEGREES = 10.0


class Ballot:
    """A device's responses at the working `channels`, over all the frequencies that it hears and not only its band.

    Attributes:
        responses: (F, CELLS, K) of unit length, and zero for the directions that the device does not know.
    """

    def __init__(self, device: Device, channels: tuple[int, ...]) -> None:
        self.frame = 2 * round(_FRAME_SECONDS * device.sample_rate / 2)
        self._window = hann(self.frame).astype(np.float32)
        self._channels = list(channels)
        bins = band_bins(replace(device, band=(_BAND[0], min(_BAND[1], 0.45 * device.sample_rate))), self.frame)
        pairs = np.arange(bins.start, bins.stop - 1, 2)
        self._bins = slice(bins.start, bins.start + 2 * len(pairs))
        # A Hann window leaks sound into empty bins, where it would vote for a wrong direction. This is a bound.
        apart = np.abs(pairs[:, None] - pairs) / 2
        self._leakage = np.where(apart > 1, 0.1 / np.maximum(apart, 1) ** 6, 0)
        frequencies, known = (pairs + 0.5) * device.sample_rate / self.frame, device.field.directions(1)
        responses = device.responses(known, frequencies)[:, self._channels].transpose(2, 0, 1)
        self.responses = np.zeros((len(frequencies), CELLS, len(channels)), np.complex64)
        lengths = np.linalg.norm(responses, axis=2, keepdims=True)
        self.responses[:, np.rint(known).astype(int) % CELLS] = responses / (lengths + 1e-30)
        scan = self.responses[:, ::_SCAN_STEP]
        on_grid = np.any(scan, axis=(0, 2), keepdims=True)  # a lone measured azimuth may be an odd degree
        scan = np.where(on_grid, scan, self.responses[:, 1::_SCAN_STEP]).transpose(0, 2, 1)
        self._scan = np.ascontiguousarray(np.stack([scan.real, scan.imag], axis=1))
        self._unknown = np.asarray(~scan.any(axis=1), np.float32)

    def cast(self, stretches: Array, votes: Array) -> Array:
        """Add the weights that (S, K, n) `stretches` cast, and their squares, to `votes` (2, F, CELLS).

        Returns each stretch's weights, (S, CELLS). The stretches' bins lie side by side in one stack of matrices.
        """
        size, spectra = len(self._channels), self._spectra(stretches[:, self._channels])
        matrices = outer_sum(spectra, np.ones(spectra.shape[::2]))
        power = diagonal(matrices).real.mean(axis=0).reshape(len(stretches), -1)
        leaked = power @ self._leakage + 1e-9 * power.max(axis=1, keepdims=True)
        matrices *= 1 / (_TRUSTED_RANGE * power + leaked + 1e-300).ravel()
        diagonal(matrices)[:] += 1
        # The harmonic mean of the eigenvalues is near the noise's, which scatter up to the Marchenko–Pastur edge.
        noise = size / diagonal(inverse(matrices)).real.sum(axis=0)
        threshold = noise * (1 + np.sqrt(size / (_PAIR_WORTH * len(spectra) / 2))) ** 2
        diagonal(matrices)[:] += threshold
        soft = inverse(matrices) * threshold
        squared = product(soft, soft)
        sharper = 3 * squared - 2 * product(squared, soft)  # pushes the eigenvalues towards 0 and 1
        return _count(product(sharper, sharper), self._scan, self._unknown, votes)

    def _spectra(self, stretches: Array) -> Array:
        """(2 × frames, K, S × F) of half-overlapping Hann frames.

        Neighbouring bins count as further frames of one, which halves the work and steadies the estimate.
        """
        sound = stretches - stretches.mean(axis=2, keepdims=True)  # an offset would leak upward
        sound /= np.abs(sound).max(axis=(1, 2), keepdims=True) + np.finfo(sound.dtype).tiny
        frames = sliding_window_view(sound.astype(np.float32, copy=False), self.frame, axis=2)[:, :, :: self.frame // 2]
        spectra = fft.rfft(frames * self._window, overwrite_x=True)[..., self._bins]
        count, channels, frame_count, bins = spectra.shape
        pairs = spectra.reshape(count, channels, frame_count, bins // 2, 2).transpose(2, 4, 1, 0, 3)
        return np.ascontiguousarray(pairs).reshape(2 * frame_count, channels, -1)


ballot = lru_cache(maxsize=4)(Ballot)


@compiled
def _count(squared: Array, scan: Array, unknown: Array, votes: Array) -> Array:
    bins, _, size, count = scan.shape
    stretches = squared.shape[2] // bins
    cast = np.zeros((stretches, CELLS))
    misfit, real, imag = np.empty(count, np.float32), np.empty(count, np.float32), np.empty(count, np.float32)
    for index in range(bins * stretches):
        f, stretch = divmod(index, stretches)
        for a in range(count):
            misfit[a], real[a], imag[a] = unknown[f, a], 0, 0
        for i in range(size):  # ‖M a‖² = aᴴ M² a, from one triangle of M²
            for j in range(i):
                term = 2 * squared[i, j, stretch * bins + f]
                m_real, m_imag = np.float32(term.real), np.float32(term.imag)
                for a in range(count):
                    real[a] += m_real * scan[f, 0, j, a] - m_imag * scan[f, 1, j, a]
                    imag[a] += m_real * scan[f, 1, j, a] + m_imag * scan[f, 0, j, a]
            own = np.float32(squared[i, i, stretch * bins + f].real)
            for a in range(count):
                a_real, a_imag = scan[f, 0, i, a], scan[f, 1, i, a]
                misfit[a] += a_real * (real[a] + own * a_real) + a_imag * (imag[a] + own * a_imag)
                real[a], imag[a] = 0, 0
        total = np.float32(0)
        for a in range(count):
            total += misfit[a]
        limit = min(_LARGEST_MISFIT, _LEAST_DEPTH * total / count)
        for a in range(count):
            if misfit[a] >= limit:
                continue
            before, after = misfit[a - 1] - misfit[a], misfit[a + 1 - count] - misfit[a]
            if before > 0 and after >= 0:  # a parabola through the three gives the minimum's place and its width
                cell = round((a + (before - after) / (2 * (before + after))) * _SCAN_STEP) % CELLS
                width_squared = 2 * _SCAN_STEP**2 * (misfit[a] + _MODEL_ERROR) / (before + after)
                weight = (1 - misfit[a] / limit) / np.sqrt(1 + width_squared / _VAGUE_DEGREES**2)
                cast[stretch, cell] += weight
                votes[0, f, cell] += weight
                votes[1, f, cell] += weight * weight
    return cast
