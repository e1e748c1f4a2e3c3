"""From votes for directions to sources: take the highest peak, discount the votes that it explains, and repeat."""

import numpy as np

from dpanc.analysis.votes import CELLS
from dpanc.directions import separation
from dpanc.dsp.arrays import Array

MOST_SOURCES = 12
_REACH = 15
_KERNEL = np.exp(-0.5 * (np.arange(-_REACH, _REACH + 1) / 3.0) ** 2)
_NEAREST_DEGREES = 8
_DISTINCT = 0.3  # a vote counts fully where this much of its response lies outside the span of the sources'
_BASIS_LOADING = 0.01

# What makes a peak a source. These were set on simulated rooms, free fields and diffuse fields.
_LEAST_SIGMAS = 3.5  # below it is chance
_LEAST_MEAN_WEIGHT, _LEAST_CONTRAST = 0.35, 14  # below both is diffuse sound, whose votes are weak and spread out
_LEAST_STRENGTH = 0.12  # below it are a room's reflections,
_EXACT_WEIGHT, _LEAST_EXACT_STRENGTH = 0.85, 0.01  # but those never fit exactly, as the few bins of a tone do


def smoothed(counts: Array, kernel: Array = _KERNEL) -> Array:
    """(CELLS,) counts blurred by 3° round the circle."""
    return np.convolve(np.concatenate([counts[-_REACH:], counts, counts[:_REACH]]), kernel, "valid")


class Tally:
    """`votes` (2, F, CELLS) holds sums of weights and of their squares, and `responses` is (F, CELLS, K)."""

    def __init__(self, votes: Array, responses: Array) -> None:
        places = np.flatnonzero(votes[0].ravel() > 0)
        self._bins, self._cells = np.divmod(places, CELLS)
        self._weights, self._squares = votes.reshape(2, -1)[:, places]
        self._responses, self._voted_for = responses, responses.reshape(-1, responses.shape[2])[places]
        self._unexplained, self._near_a_source = np.ones(len(places)), np.zeros(len(places), bool)
        self._basis: list[Array] = []
        self._outside = np.ones(len(places))
        self.azimuths: list[float] = []
        self.heights: list[float] = []

    def find_sources(self, wanted: int | None) -> None:
        """Fill `azimuths` and `heights` with the sources that stand out, or with the `wanted` likeliest."""
        exact = self._squares > _EXACT_WEIGHT * self._weights
        while len(self.azimuths) < (wanted or MOST_SOURCES) and (
            self._take_peak(self._unexplained, _LEAST_STRENGTH)
            or self._take_peak(self._unexplained * exact, _LEAST_EXACT_STRENGTH)
            or (wanted and self._take_peak(self._unexplained, None))
        ):
            pass

    def genuine_share(self) -> Array:
        """(CELLS,) the part of each direction's votes that is no skirt or grating lobe of a source elsewhere."""
        counted = self._weights * np.maximum(self._unexplained, self._near_a_source)
        return np.asarray(self._by_cell(counted) / (self._by_cell(self._weights) + 1e-30))

    def twin(self, azimuth: float) -> int | None:
        """A separate direction with the same response, such as a line array's mirror image."""
        sample, cell = self._responses[:: max(len(self._responses) // 6, 1)], round(azimuth) % CELLS
        likeness = np.mean(np.abs(sample @ sample[:, cell, :, None].conj())[..., 0] ** 2, axis=0)
        likeness[separation(np.arange(CELLS), cell) < 2 * _NEAREST_DEGREES] = 0
        return int(likeness.argmax()) if likeness.max() > 0.9995 else None

    def _take_peak(self, share: Array, least_strength: float | None) -> bool:
        """Accept the highest peak when this `share` of each vote counts, if it is a source. None waives that test."""
        curve = smoothed(self._by_cell(self._weights * share))
        peak = int(curve.argmax())
        height = float(curve[peak] - curve.mean())
        if height <= (least_strength or 0) * max(self.heights, default=0):
            return False
        if least_strength is not None:
            mean_weight = smoothed(self._by_cell(self._squares * share))[peak] / curve[peak]
            scatter = np.sqrt(smoothed(self._by_cell(self._squares * share**2), _KERNEL**2)[peak])
            diffuse = mean_weight < _LEAST_MEAN_WEIGHT and curve[peak] < _LEAST_CONTRAST * curve.mean()
            if diffuse or height < _LEAST_SIGMAS * scatter:
                return False
        before, after = curve[peak] - curve[peak - 1], curve[peak] - curve[(peak + 1) % CELLS]
        self.azimuths.append(round(float(peak + (before - after) / (2 * (before + after) or 1)), 2) % 360)
        self.heights.append(height)
        self._explain(peak)
        return True

    def _explain(self, cell: int) -> None:
        """Extend each bin's basis of the sources' responses by Gram–Schmidt, and discount the votes that it spans."""
        novel = self._responses[:, cell]
        for earlier in self._basis:
            novel = novel - earlier * np.vecdot(earlier, novel)[:, None]
        self._basis.append(novel / np.sqrt(np.vecdot(novel, novel).real + _BASIS_LOADING)[:, None])
        self._outside -= np.abs(np.vecdot(self._basis[-1][self._bins], self._voted_for)) ** 2
        self._near_a_source |= separation(self._cells, cell) < _NEAREST_DEGREES
        self._unexplained = np.where(self._near_a_source, 0, np.clip(self._outside / _DISTINCT, 0, 1) ** 2)

    def _by_cell(self, values: Array) -> Array:
        return np.bincount(self._cells, values, CELLS)
