"""The FIR runtime beside NumPy's direct convolution and SciPy's overlap-add, each with its state kept across blocks."""

import numpy as np
from scipy.signal import oaconvolve

from dpanc.dsp.fir import FirRuntime

CASES = [(6, 256, 64), (2, 64, 64), (6, 256, 1), (6, 1536, 64), (32, 4096, 64), (6, 256, 32768), (16, 4096, 32768)]


def direct(sound, taps):
    return sum(np.convolve(signal, row, "valid") for signal, row in zip(sound, taps, strict=True))


def by_fft(sound, taps):
    return oaconvolve(sound, taps, "valid", axes=1).sum(axis=0)


def streamed(convolve, taps, blocks):
    past, outputs = np.zeros((len(taps), taps.shape[1] - 1)), []
    for block in blocks:
        sound = np.concatenate([past, block], axis=1)
        past = sound[:, block.shape[1] :]
        outputs.append(convolve(sound, taps))
    return outputs


def compare(bench, channels, length, size):
    random = np.random.default_rng(0)
    taps, blocks = (
        random.normal(size=(channels, length)),
        list(random.normal(size=(max(4096 // size, 2), channels, size))),
    )
    name, peer = ("`np.convolve`", direct) if size < 1024 else ("`scipy.signal.oaconvolve`", by_fft)
    runtime = FirRuntime(taps)

    def ours():
        return [runtime.process(block) for block in blocks]

    np.testing.assert_allclose(ours(), streamed(peer, taps, blocks), atol=1e-9)
    described = f"{channels} × {length:,} taps, {len(blocks):,} blocks of {size:,}"
    bench.call("`FirRuntime`", described, ours, name, lambda: streamed(peer, taps, blocks))


def run(bench):
    for case in CASES:
        compare(bench, *case)
