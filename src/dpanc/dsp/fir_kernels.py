"""The compiled inner loops of FIR filtering. Taps are stored reversed, so that both operands run forwards."""

from dpanc.dsp.arrays import Array
from dpanc.dsp.compiled import compiled


@compiled
def fir_sample(reversed_taps: Array, history: Array, newest: int) -> float:
    """Σ_k Σ_l w_k[l] history[k, newest − l], for C-ordered (K, L) `w[:, ::-1]` and (K, M) `history`, newest ≥ L − 1."""
    channels, length = reversed_taps.shape
    total = 0.0
    for channel in range(channels):
        taps, past = reversed_taps[channel], history[channel, newest + 1 - length : newest + 1]
        for tap in range(length):
            total += taps[tap] * past[tap]
    return total
