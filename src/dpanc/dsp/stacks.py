"""Linear algebra on stacks of small matrices, (rows, columns, F) with one matrix for each frequency.

Frequency is the last axis so that the inner loops vectorise; NumPy's batched routines are ten times slower here.
"""

import numpy as np

from dpanc.dsp.arrays import Array
from dpanc.dsp.compiled import compiled


def adjoint(stack: Array) -> Array:
    """Aᴴ: (I, J, F) gives (J, I, F)."""
    return np.asarray(np.conjugate(stack.transpose(1, 0, 2), order="C"))


def diagonal(stack: Array) -> Array:
    """A writable view (K, F) of the diagonals of a contiguous (K, K, F) stack."""
    return stack.reshape(-1, stack.shape[-1])[:: len(stack) + 1]


@compiled
def product(left: Array, right: Array) -> Array:
    """A B: (I, J, F) and (J, M, F) give (I, M, F)."""
    rows, inner, bins = left.shape
    result = np.zeros((rows, right.shape[1], bins), left.dtype)
    for i in range(rows):
        for m in range(right.shape[1]):
            for j in range(inner):
                for f in range(bins):
                    result[i, m, f] += left[i, j, f] * right[j, m, f]
    return result


@compiled
def row_products(left: Array, right: Array) -> Array:
    """Re diag(A Bᴴ): two (I, J, F) stacks give (I, F)."""
    rows, inner, bins = left.shape
    result = np.zeros((rows, bins))
    for i in range(rows):
        for j in range(inner):
            for f in range(bins):
                result[i, f] += left[i, j, f].real * right[i, j, f].real + left[i, j, f].imag * right[i, j, f].imag
    return result


@compiled
def inverse(stack: Array) -> Array:
    """A⁻¹ of Hermitian positive definite (K, K, F), by Gauss–Jordan elimination, which needs no pivoting there."""
    size, _, bins = stack.shape
    result = stack.copy()
    factor, pivot_row = np.empty(bins, stack.dtype), np.empty((size, bins), stack.dtype)
    for pivot in range(size):
        for f in range(bins):
            factor[f] = 1 / result[pivot, pivot, f].real
            result[pivot, pivot, f] = 1
        for j in range(size):
            for f in range(bins):
                pivot_row[j, f] = result[pivot, j, f] * factor[f].real
                result[pivot, j, f] = pivot_row[j, f]
        for i in range(size):
            if i != pivot:
                for f in range(bins):
                    factor[f] = result[i, pivot, f]
                    result[i, pivot, f] = 0
                for j in range(size):
                    for f in range(bins):
                        result[i, j, f] -= factor[f] * pivot_row[j, f]
    return result


@compiled
def outer_sum(vectors: Array, powers: Array) -> Array:
    """Σ_s p_s a_s a_sᴴ: (S, K, F) vectors and (S, F) powers give (K, K, F)."""
    count, size, bins = vectors.shape
    result = np.zeros((size, size, bins), np.complex128)
    for i in range(size):
        for j in range(i + 1):
            for s in range(count):
                for f in range(bins):
                    term = vectors[s, i, f] * np.conj(vectors[s, j, f])
                    result[i, j, f] += complex(powers[s, f] * term.real, powers[s, f] * term.imag)
            for f in range(bins):
                result[j, i, f] = np.conj(result[i, j, f])
    return result
