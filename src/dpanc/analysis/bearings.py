"""Finding the directions of sources, and the microphones' gains, from a spatial covariance.

Both minimise Σ_f log tr(P R), the log of the power left after projecting out every source's response.
"""

from dataclasses import dataclass

import numpy as np

from dpanc.analysis.steering import SteeringTable
from dpanc.directions import separation
from dpanc.dsp.arrays import Array
from dpanc.dsp.compiled import compiled
from dpanc.dsp.stacks import adjoint, diagonal, inverse, product, row_products

TOLERANCE = 6.0  # degrees by which a stated direction may be off
_SILENT_TOLERANCE = 12.0  # the same, when nothing is heard from it: losing a talker is worse than keeping a noise
MOST_SOURCES = 8
_LEAST_EVIDENCE = 0.12  # mean fall of the log power per dimension that makes a source real
_REVERBERANT = 0.015  # share of the power that no few plane waves explain, above which reflections are assumed
_PLAIN_EVIDENCE = 0.6  # what a further source must show among reflections
_SHORTCUTS = 3  # searches in a row that take the reflections for granted
_NEAREST = 4.0  # degrees; two sources closer than this are one
_FLOOR = 2e-3  # of a bin's power; it hides a frame's leakage, which would pass for a source
_GAIN_STIFFNESS = 2.0  # pull of a log gain toward 0
_LARGEST_LOG_GAIN = 0.35  # 3 dB
_STATED_STIFFNESS = 2e-3  # pull toward a stated azimuth, per square degree
_DAMPING = 1e-4
_LARGEST_STEP = 3.0  # degrees
_MOST_STEPS = 6
_SETTLED = 0.02  # a step that promises less than this is the last


@dataclass(frozen=True, eq=False)
class Bearings:
    """`azimuths` (S,) in degrees, the stated ones first, and each microphone's fitted gain (K,).

    When the scene is `reverberant`, only the plainest sources are listed, and nothing stated is second-guessed.
    `shortcuts` is how many of the following searches may then stop at those.
    """

    azimuths: Array
    gains: Array
    reverberant: bool
    shortcuts: int = 0


class Projection:
    """Splits (K, K, F) covariances R between (S, K, F) responses and the rest.

    Attributes:
        unmixing: B = (AᴴA + δ)⁻¹Aᴴ, (S, K, F), with the responses as the columns of A.
        rejection: P = I − A B, (K, K, F).
        left: tr(P R), (F,).
    """

    def __init__(self, covariance: Array, responses: Array, loading: Array | float = 1e-6) -> None:
        self.columns, rows = np.ascontiguousarray(responses.transpose(1, 0, 2)), responses.conj()
        gram = product(rows, self.columns)
        norms = diagonal(gram).real
        norms += loading * (norms + 1e-9 * norms.max(initial=1e-200))
        self.unmixing = product(inverse(gram), rows)
        self.rejection = product(self.columns, -self.unmixing)
        diagonal(self.rejection)[:] += 1
        self.left = row_products(self.rejection, covariance).sum(axis=0)


def balanced(covariance: Array) -> tuple[Array, Array]:
    """The covariance with each channel at mean power 1, and the (K,) factors on the signals that make it so."""
    factors = 1 / np.sqrt(diagonal(covariance).real.mean(axis=1))
    return covariance * np.outer(factors, factors)[..., None], factors


def find_bearings(covariance: Array, table: SteeringTable, stated: Array, last: Bearings | None = None) -> Bearings:
    """Add sources to the `stated` azimuths until one more explains little. `covariance` is (K, K, F), not silent.

    `last` is what was found a moment ago with the same table and stated azimuths. It saves most of the search.
    """
    covariance, factors = balanced(covariance)
    covariance, factors = covariance[..., table.bins].copy(), factors / factors.mean()
    if len(covariance) == 2 and len(stated) == 1:
        return _beside_stated(covariance, table, stated, factors)
    diagonal(covariance)[:] += _floor(covariance)
    if last is not None and not last.reverberant:
        search = _Search(covariance, table, stated, factors, last)
        search.follow()
        if search.unexplained() <= _REVERBERANT:
            return search.bearings()
    search = _Search(covariance, table, stated, factors)
    plain = search.azimuths
    shortcuts = 0 if last is None else last.shortcuts
    while evidence := search.add_source(_PLAIN_EVIDENCE if shortcuts and len(plain) > len(stated) else _LEAST_EVIDENCE):
        if len(plain) == len(stated) or (evidence > _PLAIN_EVIDENCE and len(plain) == len(search.azimuths) - 1):
            plain = search.azimuths
    if search.unexplained() > _REVERBERANT:
        azimuths, left = np.concatenate([stated, plain[len(stated) :]]), (shortcuts - 1) % (_SHORTCUTS + 1)
        return Bearings(azimuths, np.ones(len(covariance)), reverberant=True, shortcuts=left)
    return search.bearings()


def _floor(covariance: Array) -> Array:
    return np.asarray(_FLOOR * (diagonal(covariance).real.sum(axis=0) / len(covariance) + 0.01))


def _beside_stated(covariance: Array, table: SteeringTable, stated: Array, factors: Array) -> Bearings:
    """Any two directions explain two microphones. But R P R holds nothing of the stated source, so search that."""
    split = Projection(covariance, table.at(stated)[0] * factors[:, None])
    others = product(product(covariance, split.rejection), covariance) / (split.left + _FLOOR)
    others /= diagonal(others).real.mean() + 1e-12
    diagonal(others)[:] += _floor(others)
    search = _Search(others, table, stated[:0], factors)
    plain = search.add_source() > 0 and search.unexplained() <= _REVERBERANT
    return Bearings(np.append(stated, search.azimuths if plain else []), np.ones(2), reverberant=not plain)


class _Search:
    def __init__(
        self, covariance: Array, table: SteeringTable, stated: Array, factors: Array, start: Bearings | None = None
    ) -> None:
        self._covariance, self._table, self._stated, self._factors = covariance, table, stated, factors
        self.azimuths = stated.astype(float) if start is None else start.azimuths
        self.log_gains = np.zeros(len(covariance)) if start is None else np.log(start.gains)
        self._centres = stated.astype(float)  # toward which the stated sources are pulled
        self._corrected: set[int] = set()
        self._project()

    def bearings(self) -> Bearings:
        return Bearings(self.azimuths, np.exp(self.log_gains), reverberant=False)

    def follow(self) -> None:
        """Bring the start up to date: drop the sources that have stopped, move the rest, and add new ones."""
        known = len(self._stated)
        while len(self.azimuths) > known and (evidence := self._evidence()[known:]).min() < _LEAST_EVIDENCE:
            self.azimuths = np.delete(self.azimuths, known + evidence.argmin())
            self._project()
        self._settle()
        while self.add_source():
            pass

    def add_source(self, least_evidence: float = _LEAST_EVIDENCE) -> float:
        """Add the best direction and refine all. Returns the evidence for it, or 0 if there is too little."""
        free = len(self._covariance) - len(self.azimuths)
        if free < 2 or len(self.azimuths) >= MOST_SOURCES:
            return 0.0
        rejection = self._split.rejection
        remainder = product(product(rejection, self._covariance), rejection)
        by_bins, by_power = _scan(self._table.scan_vectors, self._weights, remainder, rejection, self._left)
        # A rumble fills few bins but holds the power. After it is found, its leakage would pass for another.
        scores = (by_bins + by_power) / 2 if len(self.azimuths) == len(self._stated) else by_bins
        if len(self.azimuths):
            scores[separation(self._table.scan_azimuths[:, None], self.azimuths).min(axis=1) < _NEAREST] = -np.inf
        best = int(scores.argmax())
        evidence = float(scores[best] - np.log(free / (free - 1)))
        if evidence < least_evidence:
            return 0.0
        self.azimuths = np.append(self.azimuths, self._table.scan_azimuths[best])
        self._project()
        self._settle()
        return self.add_source(least_evidence) if self._correct_stated() else evidence

    def _correct_stated(self) -> bool:
        """Take a source that is near enough to a stated direction for that direction, stated a little wrongly."""
        known = len(self._stated)
        apart = separation(self._stated[:, None], self.azimuths[known:])
        for stated, found in np.argwhere(apart < _SILENT_TOLERANCE):
            nearest = min(apart[stated, found], separation(self.azimuths[stated], self.azimuths[known + found]))
            if stated not in self._corrected and (nearest < TOLERANCE or self._evidence()[stated] < _LEAST_EVIDENCE):
                self._corrected.add(stated)
                self._centres[stated] = self.azimuths[stated] = self.azimuths[known + found]
                self.azimuths = np.delete(self.azimuths, known + found)
                self._project()
                self._settle()
                return True
        return False

    def _evidence(self) -> Array:
        """(S,) the evidence for each source: without it, tr(P R) would grow by (B R Bᴴ)_ss / (B Bᴴ)_ss."""
        unmixing, free = self._split.unmixing, len(self._covariance) - len(self.azimuths)
        own = row_products(product(unmixing, self._covariance), unmixing) / row_products(unmixing, unmixing)
        return np.asarray(np.log1p(own / self._left).sum(axis=1) / len(self._left) - np.log((free + 1) / free))

    def _settle(self) -> None:
        for _ in range(_MOST_STEPS):
            if self._refine() < _SETTLED:
                break

    def unexplained(self) -> float:
        """The power left in each free dimension, as a share of a microphone's."""
        return float(self._left.mean() / max(len(self._covariance) - len(self.azimuths), 1) - _FLOOR)

    def _project(self) -> None:
        self._weights = self._factors * np.exp(self.log_gains)
        responses, slopes = self._table.at(self.azimuths)
        self._slopes = slopes * self._weights[:, None]
        self._split = Projection(self._covariance, responses * self._weights[:, None])
        self._left = self._split.left

    def _refine(self) -> float:
        """One Gauss–Newton step on all azimuths and gains. Returns the fall in mean log power that it promised."""
        split, count, known = self._split, len(self.azimuths), len(self._stated)
        heard = product(split.unmixing, self._covariance) / self._left  # B R
        sources = product(heard, adjoint(split.unmixing))  # Ŝ = B R Bᴴ
        turned = product(split.rejection, np.ascontiguousarray(self._slopes.transpose(1, 0, 2)))  # P D
        turned_rows = adjoint(turned)
        radiated = product(split.columns, sources)  # A Ŝ
        pull = np.concatenate(
            [row_products(heard, turned_rows), row_products(product(split.columns, heard), split.rejection)]
        ).sum(axis=1) / len(self._left)
        hessian = np.empty((len(pull), len(pull)))
        hessian[:count, :count] = _mean_products(product(turned_rows, turned), sources)
        hessian[count:, count:] = _mean_products(split.rejection, product(radiated, adjoint(split.columns)))
        hessian[count:, :count] = _mean_products(turned, radiated)
        hessian[:count, count:] = hessian[count:, :count].T
        stiffness = [_STATED_STIFFNESS] * known + [_DAMPING] * (count - known) + [_GAIN_STIFFNESS] * len(self.log_gains)
        strayed = (self.azimuths[:known] - self._centres + 180) % 360 - 180
        pull[:known] -= _STATED_STIFFNESS * strayed
        pull[count:] -= _GAIN_STIFFNESS * self.log_gains
        step = np.linalg.solve(hessian + np.diag(stiffness), pull)
        turns = _limited(step[:count], _LARGEST_STEP)
        turns[:known] = _limited(strayed + turns[:known], TOLERANCE) - strayed
        self.azimuths = self._table.served(self.azimuths + turns)
        self.log_gains = _limited(self.log_gains + step[count:], _LARGEST_LOG_GAIN)
        self.log_gains -= self.log_gains.sum() / len(self.log_gains)
        self._project()
        return float(step @ pull)


def _limited(values: Array, bound: float) -> Array:
    return np.asarray(np.minimum(np.maximum(values, -bound), bound))


def _mean_products(left: Array, right: Array) -> Array:
    """Mean over frequency of Re(left ⊙ conj(right))."""
    return np.asarray(np.vecdot(left.view(float), right.view(float)) / left.shape[-1])


@compiled
def _scan(vectors: Array, weights: Array, remainder: Array, rejection: Array, power: Array) -> tuple[Array, Array]:
    """How far each direction lowers the log of tr(P R P): by aᴴ(P R P)a / aᴴP a in each bin.

    Returns the fall in the mean over bins of that log, and in the log of the sum over bins.
    """
    bins, _, size, count = vectors.shape
    explained, novel = np.empty(count, np.float32), np.empty(count, np.float32)
    left, summed = np.ones(count), np.zeros(count)
    for f in range(bins):
        for a in range(count):
            explained[a], novel[a] = 0, 3e-5
        for i in range(size):
            for j in range(i + 1):
                scale = weights[i] * weights[j] * (1 if i == j else 2)
                r_real, r_imag = (
                    np.float32(scale * remainder[i, j, f].real),
                    np.float32(scale * remainder[i, j, f].imag),
                )
                p_real, p_imag = (
                    np.float32(scale * rejection[i, j, f].real),
                    np.float32(scale * rejection[i, j, f].imag),
                )
                for a in range(count):
                    real = vectors[f, 0, i, a] * vectors[f, 0, j, a] + vectors[f, 1, i, a] * vectors[f, 1, j, a]
                    imag = vectors[f, 1, i, a] * vectors[f, 0, j, a] - vectors[f, 0, i, a] * vectors[f, 1, j, a]
                    explained[a] += r_real * real + r_imag * imag
                    novel[a] += p_real * real + p_imag * imag
        for a in range(count):  # a product saves the logs; 96 factors of 1e-3 still fit a double
            kept = max(1 - explained[a] / (novel[a] * power[f]), 1e-3)
            left[a] *= kept
            summed[a] += kept * power[f]
    total = 0.0
    for f in range(bins):
        total += power[f]
    for a in range(count):
        left[a], summed[a] = -np.log(left[a]) / bins, -np.log(summed[a] / total)
    return left, summed
