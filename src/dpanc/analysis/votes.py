"""Votes for directions, from the spatial covariance of a short stretch of sound.

In each bin, M = ε (R + εI)⁻¹ with ε just above the noise eigenvalues is close to the projector onto the noise
subspace: MUSIC, with no count of the sources and no eigendecomposition. A direction's misfit is ‖M a‖² for its unit
response a, and each deep minimum of that casts a vote. Short stretches matter in rooms, where the direct sound
dominates a bin only now and then.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from dpanc.analysis.covariance import Covariance, bin_frequencies
from dpanc.device import Device
from dpanc.dsp.arrays import Array
from dpanc.dsp.compiled import compiled
from dpanc.dsp.stacks import diagonal, inverse, product

CELLS = 360  # votes are counted to the nearest degree
_SCAN_STEP = 2
_FRAME_SECONDS = 0.032
_BAND = (100.0, 8000.0)
_PAIR_WORTH = 1.4  # independent samples in two neighbouring bins of a Hann frame
_TRUSTED_RANGE = 3e-3  # eigenvalues this far below the mean are the array's own errors
# A Hann window leaks sound into empty bins, where it would vote for a wrong direction. A bound, by pairs of bins:
_LEAK_REACH = 24
_LEAKAGE = np.array([0.1 / apart**6 if abs(apart) > 1 else 0 for apart in range(-_LEAK_REACH, _LEAK_REACH + 1)])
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
        self._device = replace(device, band=(_BAND[0], min(_BAND[1], 0.45 * device.sample_rate)))
        self.frame = 2 * round(_FRAME_SECONDS * device.sample_rate / 2)
        self._channels = list(channels)
        frequencies, known = _pairs(bin_frequencies(self._device, self.frame)) / 2, device.field.directions(1)
        responses = device.responses(known, frequencies)[:, self._channels].transpose(2, 0, 1)
        self.responses = np.zeros((len(frequencies), CELLS, len(channels)), np.complex64)
        lengths = np.linalg.norm(responses, axis=2, keepdims=True)
        self.responses[:, np.rint(known).astype(int) % CELLS] = responses / (lengths + 1e-30)
        scan = self.responses[:, ::_SCAN_STEP]
        on_grid = np.any(scan, axis=(0, 2), keepdims=True)  # a lone measured azimuth may be an odd degree
        scan = np.where(on_grid, scan, self.responses[:, 1::_SCAN_STEP]).transpose(0, 2, 1)
        self._scan = np.ascontiguousarray(np.stack([scan.real, scan.imag], axis=1))
        self._unknown = np.asarray(~scan.any(axis=1), np.float32)

    def cast(self, sound: Array, votes: Array) -> Array:
        """Add the weights that (K, n) `sound` casts, and their squares, to `votes` (2, F, CELLS). Returns (CELLS,)."""
        covariance, size = Covariance(self._device, self.frame), len(self._channels)
        covariance.feed(sound[self._channels])
        matrices = _pairs(covariance.matrices())
        power = diagonal(matrices).real.mean(axis=0)
        leaked = np.convolve(power, _LEAKAGE)[_LEAK_REACH:-_LEAK_REACH]
        matrices *= 1 / (_TRUSTED_RANGE * power + leaked + 1e-9 * power.max() + 1e-300)
        diagonal(matrices)[:] += 1
        # The harmonic mean of the eigenvalues is near the noise's, which scatter up to the Marchenko–Pastur edge.
        noise = size / diagonal(inverse(matrices)).real.sum(axis=0)
        threshold = noise * (1 + np.sqrt(size / (_PAIR_WORTH * covariance.frames))) ** 2
        diagonal(matrices)[:] += threshold
        soft = inverse(matrices) * threshold
        squared = product(soft, soft)
        sharper = 3 * squared - 2 * product(squared, soft)  # pushes the eigenvalues towards 0 and 1
        return _count(sharper, self._scan, self._unknown, votes)


ballot = lru_cache(maxsize=4)(Ballot)


def _pairs(values: Array) -> Array:
    """Neighbouring bins summed in twos, which halves the work and steadies the estimate."""
    return np.asarray(values[..., :-1:2] + values[..., 1::2])


@compiled
def _count(projectors: Array, scan: Array, unknown: Array, votes: Array) -> Array:
    bins, _, size, count = scan.shape
    cast = np.zeros(CELLS)
    misfit, real, imag = np.empty(count, np.float32), np.empty(count, np.float32), np.empty(count, np.float32)
    for f in range(bins):
        for a in range(count):
            misfit[a], real[a], imag[a] = unknown[f, a], 0, 0
        for i in range(size):
            for j in range(size):
                m_real, m_imag = np.float32(projectors[i, j, f].real), np.float32(projectors[i, j, f].imag)
                for a in range(count):
                    real[a] += m_real * scan[f, 0, j, a] - m_imag * scan[f, 1, j, a]
                    imag[a] += m_real * scan[f, 1, j, a] + m_imag * scan[f, 0, j, a]
            for a in range(count):
                misfit[a] += real[a] * real[a] + imag[a] * imag[a]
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
                cast[cell] += weight
                votes[0, f, cell] += weight
                votes[1, f, cell] += weight * weight
    return cast
