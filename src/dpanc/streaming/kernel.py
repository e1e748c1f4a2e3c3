"""What happens to each sample between the microphones and the loudspeaker. The exported C runtime does the same."""

import numpy as np

from dpanc.dsp.arrays import Array
from dpanc.dsp.compiled import compiled
from dpanc.dsp.fir_kernels import fir_sample

LARGEST_SAMPLE = 1e12  # beyond this a sample is corrupt, and its square would overflow single precision
DEAD_BELOW = 0.01  # of the step that the other references take
RUNAWAY = 2.0  # times the headroom
MAX_OVERLOAD = 1e3  # so that the limiter lets go within half a second of any accident
SMALLEST_LEVEL = 1e-20

# Places in the `settings` and `state` arrays, and in each channel's row of `watch`.
LIMIT, HEADROOM, DECAY, FADE, FAULT = range(5)
CLOCK, FADED, WAIT, GATE, LEVEL, OVERLOAD, LIMITED = range(7)
LAST, LIFELESS, USED = range(3)


@compiled
def screen_sample(block: Array, n: int, watch: Array, fault: float) -> float:
    """Note column `n` of the references in `watch` (K, 3), and return their size.

    A corrupt sample is a fault at once, and its channel's last one stands in for it. A channel is also at fault once
    it has moved 40 dB less than the others `fault` times in a row. Sizes and steps are those of the second largest
    channel, if there are more than two, so that one microphone's glitch misleads nothing.
    """
    channels = len(watch)
    top_size = size = top_step = step = 0.0
    for k in range(channels):
        loud, moved = abs(block[k, n]), abs(block[k, n] - watch[k, LAST])
        if loud <= LARGEST_SAMPLE:
            size, top_size = max(size, min(loud, top_size)), max(top_size, loud)
            step, top_step = max(step, min(moved, top_step)), max(top_step, moved)
    if channels <= 2:
        size, step = top_size, top_step
    for k in range(channels):
        if abs(block[k, n]) <= LARGEST_SAMPLE:
            still = abs(block[k, n] - watch[k, LAST]) <= DEAD_BELOW * step
            watch[k, LIFELESS] = min(watch[k, LIFELESS] + 1, fault) if still else 0.0
            watch[k, LAST] = block[k, n]
        else:
            watch[k, LIFELESS] = fault
    return size


@compiled
def screen_block(block: Array, watch: Array, fault: float, lowest: Array, highest: Array) -> None:
    """Screen a (K, n) block, and widen (K,) `lowest` and `highest` to its samples. A fault makes `highest` infinite."""
    for n in range(block.shape[1]):
        screen_sample(block, n, watch, fault)
        for k in range(len(watch)):
            lowest[k] = min(lowest[k], watch[k, LAST])
            highest[k] = max(highest[k], watch[k, LAST]) if watch[k, LIFELESS] < fault else np.inf


@compiled
def run_samples(
    tape: Array,
    start: int,
    stop: int,
    banks: Array,
    history: Array,
    watch: Array,
    feedback: Array,
    echoes: Array,
    settings: Array,
    state: Array,
) -> None:
    """Turn columns `start` to `stop` of the references `tape[:K]` into the drive `tape[K]`.

    The references are left as the filters saw them, with the feedback taken out, or as NaN where they are at fault.

    Args:
        banks: (2, K, L) the old and the new taps, reversed in time.
        history: (K, 2L) past samples, stored twice so that the last L are always contiguous.
        watch: (K, 3) each channel's last sample, its run of lifeless ones, and whether the new bank uses it.
        feedback: (N, K) the modelled paths to the references from a delay of one sample on, or (N, 2K) in a simulated
            loop, with the true paths after them.
        echoes: (max(N, 1), 2K) a ring of what past drive samples add to the coming references, by both sets of paths.
    """
    channels, length = banks.shape[1], banks.shape[2]
    old, new = banks[0], banks[1]
    fade, fault, decay = settings[FADE], settings[FAULT], settings[DECAY]
    place, echo = int(state[CLOCK]) % length, int(state[CLOCK]) % len(echoes)
    for n in range(start, stop):
        for k in range(channels):
            if tape[k, n]:  # a simulated microphone that is dead does not hear the loudspeaker either
                tape[k, n] += echoes[echo, channels + k]
        state[LEVEL] = max(screen_sample(tape, n, watch, fault), state[LEVEL] * decay, SMALLEST_LEVEL)
        for k in range(channels):
            history[k, place] = history[k, place + length] = tape[k, n] = watch[k, LAST] - echoes[echo, k]
            echoes[echo, k] = echoes[echo, channels + k] = 0.0
            if watch[k, LIFELESS] == fault:
                tape[k, n] = np.nan
                if watch[k, USED]:
                    state[WAIT] = length

        wanted = np.float64(fir_sample(new, history, place + length))
        if state[FADED] < fade:
            state[FADED] += 1
            wanted += (1 - state[FADED] / fade) * (fir_sample(old, history, place + length) - wanted)
        ceiling = settings[HEADROOM] * state[LEVEL]
        if abs(wanted) > RUNAWAY * ceiling:
            state[WAIT] = length

        # A bank's channels cancel one another, so it is silenced for as long as a fault is in its history.
        if state[WAIT]:
            state[WAIT] -= 1
            state[GATE] = max(state[GATE] - 1 / fault, 0.0)
        else:
            state[GATE] = min(state[GATE] + 1 / fade, 1.0)
        wanted *= state[GATE]

        ceiling = min(ceiling, settings[LIMIT])
        state[OVERLOAD] = max(min(abs(wanted) / ceiling, MAX_OVERLOAD), state[OVERLOAD] * decay, 1.0)
        state[LIMITED] += abs(wanted) > settings[LIMIT]
        tape[channels, n] = drive = min(max(wanted / state[OVERLOAD], -ceiling), ceiling)

        place = place + 1 if place + 1 < length else 0
        echo = ahead = echo + 1 if echo + 1 < len(echoes) else 0
        for delay in range(len(feedback)):
            for path in range(feedback.shape[1]):
                echoes[ahead, path] += feedback[delay, path] * drive
            ahead = ahead + 1 if ahead + 1 < len(echoes) else 0
    state[CLOCK] += stop - start
