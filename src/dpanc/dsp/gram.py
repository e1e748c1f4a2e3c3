"""Gram matrices of tapped signals, and their exact inverses, without forming either.

With X[n, (k, l)] = x_k[n − l], XᵀX differs from itself shifted by one tap only in its first block row and column and
by the two ends of the signals. That displacement has rank 2K + 2, and the generalised Schur algorithm (Kailath and
Sayed, "Displacement structure", SIAM Review 37, 1995) turns it into the inverse's in O(K³L²) steps and O(K²L) memory.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft, linalg

from dpanc.dsp.arrays import Array
from dpanc.dsp.compiled import compiled

_LANCZOS_STEPS = 100
_LANCZOS_RESIDUAL = 1e-7  # the largest eigenvalues come in close pairs, which a looser bound cannot tell apart


def convolve(signals: Array, taps: Array) -> Array:
    """The full convolution of (..., N) signals with (G,) taps."""
    length = signals.shape[-1] + len(taps) - 1
    n_fft = fft.next_fast_len(length, real=True)
    return np.asarray(fft.irfft(fft.rfft(signals, n_fft) * fft.rfft(taps, n_fft), n_fft)[..., :length])


def correlate(targets: Array, signals: Array, taps: int) -> Array:
    """c[j, k, l] = Σ_n t_j[n] x_k[n − l] over n ≥ L − 1: (J, N) and (K, N) give (J, K, L)."""
    n_fft = fft.next_fast_len(signals.shape[1], real=True)
    spectra, reversed_targets = fft.rfft(signals, n_fft), fft.rfft(targets[:, taps - 1 :], n_fft).conj()
    return np.stack([fft.irfft(target * spectra, n_fft)[:, taps - 1 :: -1].copy() for target in reversed_targets])


@dataclass(frozen=True, eq=False)
class ShiftSum:
    """The symmetric matrix Σ_i s_i Σ_m (Zᵐ a_i)(Zᵐ a_i)ᵀ, where Z delays by one tap and drops the last.

    Attributes:
        generator: (R, K, L), the a_i.
        signs: (R,), the s_i, each ±1.
    """

    generator: Array
    signs: Array

    @cached_property
    def _spectra(self) -> Array:
        n_fft = 2 * fft.next_fast_len(self.generator.shape[-1], real=True)
        return np.ascontiguousarray(fft.rfft(self.generator, n_fft).transpose(2, 0, 1))

    def times(self, vectors: Array) -> Array:
        """The product with each of (B, K, l) vectors, by FFT. With l < L, the leading block of the matrix is used."""
        taps, n_fft = vectors.shape[-1], 2 * (len(self._spectra) - 1)
        spectra = fft.rfft(vectors.T, n_fft, axis=0)
        shifts = fft.irfft((self._spectra @ spectra.conj()).conj(), axis=0)[:taps] * self.signs[:, None]
        return np.asarray(fft.irfft(self._spectra.mT @ fft.rfft(shifts, n_fft, axis=0), axis=0)[:taps].T)

    def between_filters(self, filters: Array) -> Array:
        """C A Cᵀ for C = [Conv(c_1) … Conv(c_K)] and (K, N) `filters`, as a dense matrix of order L + N − 2.

        The matrix A must vanish from tap L − 1 on, as that of `Gram.inverse` does.
        """
        order = self.generator.shape[-1] + filters.shape[-1] - 2
        n_fft = fft.next_fast_len(order + 1, real=True)
        rows = fft.irfft((fft.rfft(self.generator, n_fft) * fft.rfft(filters, n_fft)).sum(axis=1), n_fft)[:, :order]
        product = (rows.T * self.signs) @ rows
        for row in range(1, order):
            product[row, 1:] += product[row - 1, :-1]
        return np.asarray(product)


@dataclass(frozen=True, eq=False)
class Gram:
    """XᵀX over the rows in which every tap holds a sample. The Gram matrices of several signals add.

    Attributes:
        column: (K, K, L), [j, k, l] being the entry of row (k, l) and column (j, 0).
        heads: (S, K, L), for each of S signals the row just before the first, without its tap 0.
        tails: the same for the last row.
    """

    column: Array
    heads: Array
    tails: Array

    @classmethod
    def of(cls, signals: Array, taps: int) -> "Gram":
        """For (K, N) signals, with N ≥ `taps`."""
        head, tail = np.zeros((2, 1, len(signals), taps))
        head[0, :, 1:], tail[0, :, 1:] = signals[:, : taps - 1][:, ::-1], signals[:, :-taps:-1]
        return cls(correlate(signals, signals, taps), head, tail)

    def __add__(self, other: "Gram") -> "Gram":
        return Gram(
            self.column + other.column, np.vstack([self.heads, other.heads]), np.vstack([self.tails, other.tails])
        )

    def then(self, later: "Gram") -> "Gram":
        """With the rows that follow this one's last, of the same signal."""
        return Gram(self.column + later.column, self.heads, later.tails)

    def scaled(self, gains: Array) -> "Gram":
        """That of the signals times (K,) `gains`."""
        rows = gains[:, None]
        return Gram(self.column * rows * rows[..., None], self.heads * rows, self.tails * rows)

    @cached_property
    def largest_eigenvalue(self) -> float:
        """λ_max, by the Lanczos iteration."""
        channels, _, taps = self.column.shape
        scale = np.trace(self.column[..., 0]) + np.sum(self.heads**2)
        if not scale:
            return 0.0
        shifted = self._generator(scale)  # loaded, so that a dead channel leaves the first block regular
        basis = np.zeros((_LANCZOS_STEPS + 1, channels * taps))
        basis[0] = np.random.default_rng(0).standard_normal(channels * taps)
        basis[0] /= np.linalg.norm(basis[0])
        diagonal, beside = np.zeros((2, _LANCZOS_STEPS))
        largest = 0.0
        for step in range(_LANCZOS_STEPS):
            image = shifted.times(basis[step].reshape(1, channels, taps)).ravel() - scale * basis[step]
            overlaps = basis[: step + 1] @ image
            image -= overlaps @ basis[: step + 1]
            diagonal[step], beside[step] = overlaps[-1], np.linalg.norm(image)
            if step % 4 == 3 or beside[step] <= 1e-9 * scale:
                values, vectors = linalg.eigh_tridiagonal(diagonal[: step + 1], beside[:step])
                largest = values[-1]
                if beside[step] * abs(vectors[-1, -1]) <= _LANCZOS_RESIDUAL * largest:
                    break
            basis[step + 1] = image / beside[step]
        return float(largest)

    def inverse(self, loading: float) -> ShiftSum:
        """(XᵀX + loading · I)⁻¹, bordered by one tap of zeros. `loading` is positive."""
        channels, _, taps = self.column.shape
        own = self._generator(loading)
        rank = len(own.signs)
        # The inverse is the Schur complement of [[A, I], [I, 0]], whose generator has A's on top.
        generator = np.zeros((rank, taps + 1, channels))
        generator[:, :taps] = own.generator.mT
        whitening = np.linalg.inv(own.generator[:channels, :, 0]).T
        generator[:channels, taps] = generator[rank // 2 : rank // 2 + channels, taps] = whitening
        _eliminate(generator.reshape(rank, -1), channels, taps)
        return ShiftSum(generator.mT, -own.signs)

    def _generator(self, loading: float) -> ShiftSum:
        channels = len(self.column)
        column = self.column.copy()
        column[..., 0] += loading * np.eye(channels)
        first = np.tensordot(np.linalg.inv(np.linalg.cholesky(column[..., 0])), column, axes=1)
        rest = first.copy()
        rest[..., 0] = 0
        generator = np.vstack([first, self.heads, rest, self.tails])
        return ShiftSum(generator, np.repeat([1.0, -1.0], len(generator) // 2))


@compiled
def _eliminate(generator: Array, channels: int, taps: int) -> None:
    """`taps` Schur steps, in place, on an (R, (L + 1) K) generator whose first R / 2 vectors are positive.

    Only L + 1 blocks are ever non-zero: each step uses up one of the upper matrix and begins one of the lower.
    """
    rank, height = generator.shape
    half = rank // 2
    turned = np.empty_like(generator)
    # The leading block of each vector, followed by an identity that collects the transformation.
    small = np.empty((rank, channels + rank))
    mirrored = np.empty(channels + rank)
    for tap in range(taps):
        for column in range(rank):
            for row in range(channels + rank):
                small[column, row] = generator[column, row] if row < channels else 0.0
            small[column, channels + column] = 1.0
        for pivot in range(channels):
            for first, stop in ((pivot, half), (half, rank)):
                _reflect(small, pivot, first, stop, mirrored)
            ratio = small[half, pivot] / small[pivot, pivot]
            cosine = np.sqrt((1 - ratio) * (1 + ratio))
            for row in range(pivot, channels + rank):  # a hyperbolic rotation, in the form that is stable
                small[pivot, row] = (small[pivot, row] - ratio * small[half, row]) / cosine
                small[half, row] = cosine * small[half, row] - ratio * small[pivot, row]
        np.dot(np.ascontiguousarray(small[:, channels:]), generator, turned)
        for column in range(rank):  # the pivots move on by a block, as the window does, so they keep their places
            source, target = turned[column, 0 if column < channels else channels :], generator[column]
            for row in range(len(source)):
                target[row] = source[row]
            target[len(source) :] = 0.0
        lower = height - (tap + 2) * channels
        generator[:channels, lower : lower + channels] = 0.0  # nothing shifts from the upper matrix into the lower


@compiled
def _reflect(small: Array, pivot: int, first: int, stop: int, mirrored: Array) -> None:
    """A Householder reflection of columns `first` to `stop` that gathers row `pivot` into the first of them."""
    norm = 0.0
    for column in range(first, stop):
        norm += small[column, pivot] ** 2
    if norm < 1e-200:
        return
    norm = np.sqrt(norm) if small[first, pivot] >= 0 else -np.sqrt(norm)
    small[first, pivot] += norm
    scale = 1 / (norm * small[first, pivot])
    length = small.shape[1]
    for row in range(length):
        mirrored[row] = 0.0
    for column in range(first, stop):
        weight = small[column, pivot]
        for row in range(pivot + 1, length):
            mirrored[row] += weight * small[column, row]
    for column in range(first, stop):
        weight = small[column, pivot] * scale
        for row in range(pivot + 1, length):
            small[column, row] -= weight * mirrored[row]
        small[column, pivot] = 0.0
    small[first, pivot] = -norm
