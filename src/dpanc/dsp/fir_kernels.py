"""The compiled inner loops of FIR filtering. Taps are stored reversed, so that both operands run forwards."""

import math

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


@compiled
def add_fir_block(reversed_taps: Array, history: Array, first: int, output: Array) -> bool:
    """Add `fir_sample` at `first`, `first + 1`, … to `output` (n,). False if any of those samples is not finite."""
    channels, length = reversed_taps.shape
    faults = 0
    for channel in range(channels):
        fresh = history[channel, first : first + len(output)]
        for n in range(len(fresh)):
            faults += not abs(fresh[n]) < math.inf
    whole = len(output) - len(output) % 8
    for n in range(0, whole, 8):  # eight sums at once share each load of the taps, and hide the adder's latency
        y0 = y1 = y2 = y3 = y4 = y5 = y6 = y7 = 0.0
        for channel in range(channels):
            taps, past = reversed_taps[channel], history[channel, first + n + 1 - length :]
            for tap in range(length):
                w = taps[tap]
                y0 += w * past[tap]
                y1 += w * past[tap + 1]
                y2 += w * past[tap + 2]
                y3 += w * past[tap + 3]
                y4 += w * past[tap + 4]
                y5 += w * past[tap + 5]
                y6 += w * past[tap + 6]
                y7 += w * past[tap + 7]
        for offset, total in enumerate((y0, y1, y2, y3, y4, y5, y6, y7)):
            output[n + offset] += total
    for n in range(whole, len(output)):
        output[n] += fir_sample(reversed_taps, history, first + n)
    return faults == 0
