"""A compiled transform that turns convolution modulo zⁿ + 1 into products, for loops that cannot leave Numba.

Numba has no FFT, and calling SciPy's four times in each step of a solve costs several times the arithmetic. Since
zⁿ + 1 = (z^m − j)(z^m + j), a real sequence of n = 2 m samples is the complex one x[:m] + j x[m:] modulo z^m − j.
Each stage splits z^m − c into z^(m/2) ∓ √c. The bins come out shuffled, which products do not mind.
"""

from functools import lru_cache

import numpy as np

from dpanc.dsp.arrays import Array
from dpanc.dsp.compiled import compiled


@lru_cache(maxsize=8)
def twiddles(n: int) -> Array:
    """(stages, 2, n / 4) real and imaginary parts of √c, for a power of two n ≥ 4."""
    angles, stages = np.array([np.pi / 2]), []
    while len(angles) < n // 2:
        halved = np.resize(angles / 2, n // 4)
        stages.append([np.cos(halved), np.sin(halved)])
        angles = np.stack([angles / 2, angles / 2 + np.pi], axis=1).ravel()
    return np.array(stages, dtype=np.float32)


@compiled
def forward(rows: Array, roots: Array) -> Array:
    """The n / 2 bins of each of (R, n) float32 rows: real parts, then imaginary parts. `rows` is overwritten."""
    quarter = np.uint64(roots.shape[2])  # unsigned indices need no check for a sign, so the loops vectorise
    one, half = np.uint64(1), quarter + quarter
    source, target = rows, np.empty_like(rows)
    for stage in range(len(roots)):
        for row in range(len(rows)):
            for i in range(quarter):
                real, imag = source[row, i + quarter], source[row, i + quarter + half]
                turned_real = real * roots[stage, 0, i] - imag * roots[stage, 1, i]
                turned_imag = real * roots[stage, 1, i] + imag * roots[stage, 0, i]
                real, imag = source[row, i], source[row, i + half]
                target[row, i + i], target[row, i + i + one] = real + turned_real, real - turned_real
                target[row, i + i + half], target[row, i + i + one + half] = imag + turned_imag, imag - turned_imag
        source, target = target, source
    return source


@compiled
def backward(rows: Array, roots: Array) -> Array:
    """Undo `forward`, but for a factor of n / 2. `rows` is overwritten."""
    quarter = np.uint64(roots.shape[2])
    one, half = np.uint64(1), quarter + quarter
    source, target = rows, np.empty_like(rows)
    for stage in range(len(roots) - 1, -1, -1):
        for row in range(len(rows)):
            for i in range(quarter):
                even_real, odd_real = source[row, i + i], source[row, i + i + one]
                even_imag, odd_imag = source[row, i + i + half], source[row, i + i + one + half]
                real, imag = even_real - odd_real, even_imag - odd_imag
                target[row, i], target[row, i + half] = even_real + odd_real, even_imag + odd_imag
                target[row, i + quarter] = real * roots[stage, 0, i] + imag * roots[stage, 1, i]
                target[row, i + quarter + half] = imag * roots[stage, 0, i] - real * roots[stage, 1, i]
        source, target = target, source
    return source


@compiled
def convolve(matrices: Array, roots: Array, signals: Array, result: Array) -> None:
    """Write Σ_l h_kl * x_l modulo zⁿ + 1 to `result`. Both are (K, L ≤ n); `matrices` is `forward` of h / (n / 2)."""
    size, length = signals.shape
    half = np.uint64(matrices.shape[2] // 2)
    spectra, mixed = np.zeros((size, matrices.shape[2]), np.float32), np.zeros((size, matrices.shape[2]), np.float32)
    for k in range(size):
        for i in range(length):
            spectra[k, i] = signals[k, i]
    spectra = forward(spectra, roots)
    for k in range(size):
        for other in range(size):
            for f in range(half):
                real, imag = spectra[other, f], spectra[other, f + half]
                weight_real, weight_imag = matrices[k, other, f], matrices[k, other, f + half]
                mixed[k, f] += weight_real * real - weight_imag * imag
                mixed[k, f + half] += weight_real * imag + weight_imag * real
    mixed = backward(mixed, roots)
    for k in range(size):
        for i in range(length):
            result[k, i] = mixed[k, i]
