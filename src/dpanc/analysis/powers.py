"""How much each source, a diffuse field and the microphones' own noise contribute at each frequency."""

from dataclasses import dataclass

import numpy as np

from dpanc.analysis.bearings import Projection
from dpanc.dsp.arrays import Array
from dpanc.dsp.stacks import adjoint, diagonal, product, row_products

_LOADING = 3e-4
_LOADING_BY_MISFIT = 0.3
_RIDGE = 0.02
_QUIETEST = 1e-4


@dataclass(frozen=True, eq=False)
class Powers:
    """R ≈ Σ_s sources_s a_s a_sᴴ + diffuse Γ + sensor I, with `sources` (S, F) and the others (F,)."""

    sources: Array
    diffuse: Array
    sensor: Array


def fit_powers(covariance: Array, responses: Array, diffuse: Array) -> Powers:
    """Fit (K, K, F) covariances R with (S, K, F) `responses` and the (K, K, F) covariance Γ of diffuse sound.

    What the sources cannot explain is shared between Γ and I by least squares. The sources get the rest.
    """
    size, count = len(covariance), len(responses)
    total, unit = diagonal(covariance).real.mean(axis=0), diagonal(diffuse).real.mean(axis=0) + 1e-30
    split = Projection(covariance, responses)
    free = size - count
    if free > 0:
        stray = product(split.rejection, diffuse)  # P Γ
        first = diagonal(stray).real.sum(axis=0)
        stray = product(stray, split.rejection)
        second, matched = (row_products(stray, other).sum(axis=0) for other in (stray, covariance))
        contrast = second - first**2 / free + _RIDGE *(first**2 / free) + 1e-5 * unit**2
        level = np.clip((matched - first * split.left / free) / contrast, 0, total / unit)
        sensor = np.maximum(split.left - level * first, 0.1 * split.left) / free
    else:
        level, sensor = 0.01 * total / unit, 1e-3 * (total + total.mean())
    sensor = np.maximum(sensor, _QUIETEST * total.mean())
    unmixing = Projection(covariance, responses, _LOADING + _LOADING_BY_MISFIT * np.minimum(split.left/max(free,1)/(total+1e-30),1)).unmixing
    explained = covariance - level * diffuse
    diagonal(explained)[:] -= sensor
    sources = np.maximum(row_products(product(unmixing, explained), unmixing), 0)
    return Powers(sources, level, sensor)
