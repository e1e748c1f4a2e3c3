"""A compiled transform that turns convolution modulo zⁿ + 1 into products, for loops that cannot leave Numba.

Numba has no FFT, and calling SciPy's four times in each step of a solve takes five times as long. Since
zⁿ + 1 = (z^m − j)(z^m + j), a real sequence of n = 2 m samples is the complex one x[:m] + j x[m:] modulo z^m − j.
Each stage splits z^m − c into z^(m/2) ∓ √c. The bins come out shuffled, which products do not mind.

K signals go in as one flat float32 array of shape (n, K), and their bins come out as (2, K, m): real parts, then
imaginary parts. That makes each stage one long loop, with unsigned indices so that it vectorises.
"""

from functools import lru_cache

import numpy as np

from dpanc.dsp.arrays import Array
from dpanc.dsp.compiled import compiled


@lru_cache(maxsize=8)
def twiddles(n: int, signals: int) -> Array:
    """(stages, 2, K n / 4) real and imaginary parts of √c, for a power of two n ≥ 4."""
    angles, stages = np.array([np.pi / 2]), []
    while len(angles) < n // 2:
        halved = np.resize(angles / 2, signals * n // 4)
        stages.append([np.cos(halved), np.sin(halved)])
        angles = np.stack([angles / 2, angles / 2 + np.pi], axis=1).ravel()
    return np.array(stages, dtype=np.float32)


@compiled
def _split(source: Array, target: Array, roots: Array, stage: int) -> None:
    quarter = np.uint64(roots.shape[2])
    one, half = np.uint64(1), quarter + quarter
    for i in range(quarter):
        cosine, sine = roots[stage, 0, i], roots[stage, 1, i]
        real, imag = source[i + quarter], source[i + quarter + half]
        turned_real, turned_imag = real * cosine - imag * sine, real * sine + imag * cosine
        real, imag = source[i], source[i + half]
        target[i + i], target[i + i + one] = real + turned_real, real - turned_real
        target[i + i + half], target[i + i + one + half] = imag + turned_imag, imag - turned_imag


@compiled
def _merge(source: Array, target: Array, roots: Array, stage: int) -> None:
    quarter = np.uint64(roots.shape[2])
    one, half = np.uint64(1), quarter + quarter
    for i in range(quarter):
        cosine, sine = roots[stage, 0, i], roots[stage, 1, i]
        even_real, odd_real = source[i + i], source[i + i + one]
        even_imag, odd_imag = source[i + i + half], source[i + i + one + half]
        real, imag = even_real - odd_real, even_imag - odd_imag
        target[i], target[i + half] = even_real + odd_real, even_imag + odd_imag
        target[i + quarter], target[i + quarter + half] = real * cosine + imag * sine, imag * cosine - real * sine


@compiled
def forward(values: Array, roots: Array) -> Array:
    """The bins of `values`, which is overwritten."""
    spare = np.empty_like(values)
    for stage in range(len(roots)):
        _split(values, spare, roots, stage)  # written in place here, the loop does not vectorise
        values, spare = spare, values
    return values


@compiled
def backward(values: Array, roots: Array) -> Array:
    """Undo `forward`, but for a factor of m. `values` is overwritten."""
    spare = np.empty_like(values)
    for stage in range(len(roots) - 1, -1, -1):
        _merge(values, spare, roots, stage)
        values, spare = spare, values
    return values


@compiled
def convolve(matrices: Array, roots: Array, signals: Array) -> Array:
    """m Σ_l h_kl * x_l modulo zⁿ + 1, cut to the flat (L ≤ n, K) of `signals`.

    `matrices` is (K, 2 K m): row d holds the bins of h_k,(k + d) mod K for every k.
    """
    size, half = len(matrices), np.uint64(matrices.shape[1] // 2)
    padded, mixed = np.zeros(matrices.shape[1], np.float32), np.zeros(matrices.shape[1], np.float32)
    for i in range(len(signals)):
        padded[i] = signals[i]
    spectra, twice = forward(padded, roots), np.empty((2, matrices.shape[1]), np.float32)
    for i in range(half):
        twice[0, i] = twice[0, i + half] = spectra[i]
        twice[1, i] = twice[1, i + half] = spectra[i + half]
    for offset in range(size):
        shift = np.uint64(offset) * half // np.uint64(size)
        for i in range(half):
            real, imag = twice[0, i + shift], twice[1, i + shift]
            weight_real, weight_imag = matrices[offset, i], matrices[offset, i + half]
            mixed[i] += weight_real * real - weight_imag * imag
            mixed[i + half] += weight_real * imag + weight_imag * real
    return backward(mixed, roots)[: len(signals)]
