"""Array types, and the checks that every array from outside passes."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dpanc.errors import InputError

Array: TypeAlias = NDArray[Any]
Tensor: TypeAlias = Any  # a NumPy array or a torch tensor, in code that serves both


def real_array(values: ArrayLike, name: str, *, dimensions: tuple[int, ...]) -> Array:
    """`values` as finite floats with one of the given numbers of dimensions. Float arrays are not copied."""
    try:
        array = np.asarray(values)
    except ValueError as ragged:
        raise InputError(f"{name} must be a rectangular array: give every row the same length") from ragged
    if array.dtype.kind not in "fiu":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}")
    if array.ndim not in dimensions:
        raise InputError(f"{name} must have {' or '.join(map(str, dimensions))} dimensions, not shape {array.shape}")
    if not np.isfinite(array).all():
        where = [int(index) for index in np.argwhere(~np.isfinite(array))[0]]
        raise InputError(f"{name} holds NaN or infinity, first at index {where}: repair it or leave that part out")
    return array if array.dtype in (np.float32, np.float64) else array.astype(np.float64)


def frozen_array(values: ArrayLike, name: str, *, dimensions: tuple[int, ...]) -> Array:
    """A checked, read-only float64 copy, for immutable objects."""
    array = np.array(real_array(values, name, dimensions=dimensions), dtype=np.float64, order="C")
    array.flags.writeable = False
    return array


def require_channels(block: Array, channels: int, name: str = "references") -> None:
    """Refuse a block that is not (channels, time), and say so if it looks transposed."""
    if block.ndim == 2 and len(block) == channels:
        return
    if block.ndim == 2 and block.shape[1] == channels:
        raise InputError(f"{name} has shape {block.shape}, which looks transposed: pass (channel, time), with .T")
    raise InputError(f"{name} has shape {block.shape}, but {channels} channels are expected: pick and order them")
