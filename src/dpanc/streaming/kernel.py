"""What happens to each sample between the microphones and the loudspeaker. The exported C runtime does the same."""

import numpy as np

from dpanc.dsp.arrays import Array
from dpanc.dsp.compiled import compiled
from dpanc.dsp.fir_kernels import fir_sample

LARGEST_SAMPLE = 1e12  # beyond this a sample is corrupt, and its square would overflow single precision
DEAD_BELOW = 0.01  # of the loudest reference
MAX_OVERLOAD = 1e3  # so that the limiter lets go within half a second of any accident
SMALLEST_LEVEL = 1e-20

# Places in the `settings` and `state` arrays.
LIMIT, HEADROOM, DECAY, FADE, FAULT = range(5)
CLOCK, FADED, WAIT, GATE, LEVEL, OVERLOAD, LIMITED = range(7)


@compiled
def lifeless(sample: float, previous: float, loudest: float) -> bool:
    """Whether a sample could come from a dead microphone: it has not moved, or is 40 dB below the loudest one."""
    return sample == previous or abs(sample) <= DEAD_BELOW * loudest


@compiled
def screened_swing(block: Array, watch: Array, fault: int) -> Array:
    """Each channel's peak-to-peak swing in a (K, n) block, or 0 if `run_samples` would find a fault in it.

    `watch` is (K, 2): each channel's previous sample and its run of lifeless samples, carried from block to block.
    """
    channels = len(block)
    lowest, highest = np.empty(channels), np.empty(channels)
    for k in range(channels):
        lowest[k], highest[k] = np.inf, -np.inf
    for n in range(block.shape[1]):
        loudest = 0.0
        for k in range(channels):
            if loudest < abs(block[k, n]) <= LARGEST_SAMPLE:
                loudest = abs(block[k, n])
        for k in range(channels):
            sample = block[k, n]
            if abs(sample) <= LARGEST_SAMPLE:
                watch[k, 1] = watch[k, 1] + 1 if lifeless(sample, watch[k, 0], loudest) else 0.0
                watch[k, 0] = sample
            else:
                watch[k, 1] = fault
            if watch[k, 1] >= fault:
                highest[k] = np.inf
            else:
                lowest[k], highest[k] = min(lowest[k], sample), max(highest[k], sample)
    for k in range(channels):
        highest[k] = highest[k] - lowest[k] if highest[k] < np.inf else 0.0
    return highest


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

    The references are left as the filters saw them, with the feedback taken out, or as NaN where they are faulty.

    Args:
        banks: (2, K, L) the old and the new taps, reversed in time.
        history: (K, 2L) past samples, stored twice so that the last L are always contiguous.
        watch: (K, 3) for each channel: whether the new bank uses it, its previous sample, and its run of lifeless samples.
        feedback: (N, K) the modelled paths to the references from a delay of one sample on, or (N, 2K) in a simulated
            loop, with the true paths after them.
        echoes: (max(N, 1), 2K) a ring of what past drive samples add to the coming references, by both sets of paths.
    """
    channels, length = banks.shape[1], banks.shape[2]
    old, new = banks[0], banks[1]
    fade, fault, decay = settings[FADE], settings[FAULT], settings[DECAY]
    place, echo = int(state[CLOCK]) % length, int(state[CLOCK]) % len(echoes)
    for n in range(start, stop):
        loudest = second = 0.0
        for k in range(channels):
            if tape[k, n]:  # a simulated microphone that is dead does not hear the loudspeaker either
                tape[k, n] += echoes[echo, channels + k]
            size = abs(tape[k, n])
            if size <= LARGEST_SAMPLE:
                second = max(second, min(size, loudest))
                loudest = max(loudest, size)
        for k in range(channels):
            sample = tape[k, n]
            if not abs(sample) <= LARGEST_SAMPLE:
                sample, watch[k, 2] = watch[k, 1], fault
            else:
                watch[k, 2] = min(watch[k, 2] + 1, fault) if lifeless(sample, watch[k, 1], loudest) else 0.0
            if watch[k, 0] and watch[k, 2] == fault:
                state[WAIT] = length
            watch[k, 1] = sample
            history[k, place] = history[k, place + length] = sample - echoes[echo, k]
            tape[k, n] = sample - echoes[echo, k] if watch[k, 2] < fault else np.nan
            echoes[echo, k] = echoes[echo, channels + k] = 0.0

        wanted = np.float64(fir_sample(new, history, place + length))
        if state[FADED] < fade:
            state[FADED] += 1
            wanted += (1 - state[FADED] / fade) * (fir_sample(old, history, place + length) - wanted)

        # A bank's channels cancel one another, so it is silenced for as long as a fault is in its history.
        if state[WAIT]:
            state[WAIT] -= 1
            state[GATE] = max(state[GATE] - 1 / fault, 0.0)
        else:
            state[GATE] = min(state[GATE] + 1 / fade, 1.0)
        wanted *= state[GATE]

        # The second loudest reference sets the level, so that one microphone's glitch cannot raise the ceiling.
        state[LEVEL] = max(second if channels > 2 else loudest, state[LEVEL] * decay, SMALLEST_LEVEL)
        ceiling = min(settings[LIMIT], settings[HEADROOM] * state[LEVEL])
        state[OVERLOAD] = max(min(abs(wanted) / ceiling, MAX_OVERLOAD), state[OVERLOAD] * decay, 1.0)
        state[LIMITED] += abs(wanted) > settings[LIMIT]
        drive = min(max(wanted / state[OVERLOAD], -ceiling), ceiling)
        tape[channels, n] = drive

        place = place + 1 if place + 1 < length else 0
        echo = ahead = echo + 1 if echo + 1 < len(echoes) else 0
        for delay in range(len(feedback)):
            for path in range(feedback.shape[1]):
                echoes[ahead, path] += feedback[delay, path] * drive
            ahead = ahead + 1 if ahead + 1 < len(echoes) else 0
    state[CLOCK] += stop - start
