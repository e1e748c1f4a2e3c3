"""Fractional delays."""

import numpy as np

from dpanc.dsp.arrays import Array


def lagrange_delay(samples: float, *, order: int = 3) -> Array:
    """A causal FIR that delays by `samples`, with unit gain at 0 Hz: h[n] = Π_{k≠n} (D − k) / (n − k)."""
    whole = max(int(np.floor(samples - (order - 1) / 2)), 0)
    nodes = np.arange(order + 1)
    taps = [np.prod((samples - whole - nodes[nodes != n]) / (n - nodes[nodes != n])) for n in nodes]
    return np.pad(taps, (whole, 0))
