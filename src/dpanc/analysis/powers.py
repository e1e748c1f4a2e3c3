"""How much each source, a diffuse field and the microphones' own noise contribute at each frequency."""

from dataclasses import dataclass

import numpy as np

from dpanc.analysis.bearings import Projection
from dpanc.dsp.arrays import Array
from dpanc.dsp.compiled import compiled
from dpanc.dsp.stacks import diagonal, product, row_products

_LEAKAGE = 1e-3  # share of a bin's power that a frame spreads away from the sources' responses
_USUAL_HISS = 2e-3  # share of the mean power; a remainder above it is more likely sound than sensor noise
_QUIETEST_HISS = 1e-4
_HISS_PRIOR = 0.2
_DOUBT = 0.03  # standard errors of one frame by which the diffuse level is marked down
_DIFFUSE_REACH = 20  # bins on each side that share a diffuse ratio
_LOADING = 1e-3
_LOADING_BY_DIFFUSE = 0.3
_TINY = 1e-30


@dataclass(frozen=True, eq=False)
class Powers:
    """R ≈ Σ_s sources_s a_s a_sᴴ + diffuse Γ + sensor I, with `sources` (S, F) and the others (F,)."""

    sources: Array
    diffuse: Array
    sensor: Array


def fit_powers(covariance: Array, responses: Array, field: Array, *, response_error: float) -> Powers:
    """Fit balanced (K, K, F) covariances R with (S, K, F) `responses` and the (K, K, F) diffuse `field` Γ.

    What the sources cannot explain is shared between Γ and I. The sources get the rest, by loaded least squares.
    `response_error` is the share of the power that wrong responses would leave, which is no sign of diffuse sound.
    """
    size = len(covariance)
    total, unit = diagonal(covariance).real.sum(axis=0) / size, diagonal(field).real.sum(axis=0) / size + _TINY
    if len(responses) < size:
        split = Projection(covariance, responses)
        belief = max(1 - response_error * size * total.sum() / (split.left.sum() + _TINY), 0)
        diffuse, sensor = _share_remainder(covariance, split, field, total, unit, belief)
    else:
        diffuse, sensor = _USUAL_HISS * total / unit, np.full(len(total), _USUAL_HISS)
    loading = _LOADING + _LOADING_BY_DIFFUSE * float(diffuse @ unit) / len(unit)
    unmixing = Projection(covariance, responses, loading).unmixing
    explained = covariance - diffuse * field
    diagonal(explained)[:] -= sensor
    return Powers(np.maximum(row_products(product(unmixing, explained), unmixing), 0), diffuse, sensor)


def _share_remainder(
    covariance: Array, split: Projection, field: Array, total: Array, unit: Array, belief: float
) -> tuple[Array, Array]:
    """Least squares for P R P ≈ diffuse P Γ P + sensor P, pooled over neighbouring bins by their precision."""
    free = diagonal(split.rejection).real.sum(axis=0)
    typical = np.partition(split.left, len(total) // 2)[len(total) // 2]
    left = np.maximum(split.left - _LEAKAGE * len(covariance) * total, np.minimum(split.left, typical))
    hiss = left / free
    stray = product(product(split.rejection, field), split.rejection)
    overlap = diagonal(stray).real.sum(axis=0)
    energy, matched = (row_products(stray, other).sum(axis=0) for other in (stray, covariance))
    # Where Γ looks like I, at high frequencies or with one free dimension, only the prior tells them apart.
    evidence = matched * left / (split.left + _TINY) + overlap * (
        _HISS_PRIOR * np.maximum(hiss - _USUAL_HISS, 0) - hiss
    )
    contrast = np.maximum(energy - overlap**2 / free, 0) + _HISS_PRIOR * overlap**2 / free
    precision = total / (left + _LEAKAGE * total + 1e-9) ** 2
    evidence, certainty = smoothed(precision * np.array([evidence, contrast * total]), _DIFFUSE_REACH)
    ratio = belief * (evidence - _DOUBT * np.sqrt(certainty)) / (certainty + _TINY)
    diffuse = total * np.minimum(np.maximum(ratio, 0), 1 / unit)
    return diffuse, np.maximum(np.maximum(left - diffuse * overlap, 0.1 * left) / free, _QUIETEST_HISS)


@compiled
def smoothed(powers: Array, reach: int) -> Array:
    """(S, F) powers under a triangular window that takes in `reach` bins on each side."""
    count, bins = powers.shape
    result = np.empty((count, bins))
    for s in range(count):
        for f in range(bins):
            total, weights = 0.0, 0
            for other in range(max(f - reach, 0), min(f + reach + 1, bins)):
                weight = reach + 1 - abs(other - f)
                total += weight * powers[s, np.uint64(other)]
                weights += weight
            result[s, f] = total / weights
    return result
