import numpy as np
import pytest

from dpanc import DpancError
from dpanc.dsp.fir import FirRuntime, filter_blocks


def convolved(taps, sound):
    return sum(np.convolve(row, signal)[: len(signal)] for row, signal in zip(taps, sound, strict=True))


@pytest.mark.parametrize("shape", [(1, 1), (2, 7), (6, 256), (3, 600), (2, 1537), (2, 4096)])
@pytest.mark.parametrize("seed", range(3))
def test_any_split_gives_one_convolution(shape, seed):
    random = np.random.default_rng(seed)
    cuts = np.cumsum(random.choice([0, 1, 5, 64, 64, 256, 512, 1023, 1024, 5000], 30))
    taps, sound = random.normal(size=shape), random.normal(size=(shape[0], cuts[-1] + 3))
    blocks, runtime, expected = np.split(sound, cuts, axis=1), FirRuntime(taps), convolved(taps, sound)
    np.testing.assert_allclose(np.concatenate([runtime.process(block) for block in blocks]), expected, atol=1e-10)
    np.testing.assert_allclose(np.concatenate(list(filter_blocks(taps, blocks))), expected, atol=1e-10)


def test_the_first_tap_acts_at_once():
    runtime = FirRuntime([[1, 10], [100, 1000]])
    assert runtime.process([[1], [2]]).tolist() == [201]
    assert runtime.process(np.array([[3], [0]], np.float32)).tolist() == [2013]


@pytest.mark.parametrize("length", [64, 2000])
@pytest.mark.parametrize("fault", [np.nan, -np.inf])
def test_a_refused_block_leaves_the_state_alone(length, fault):
    random = np.random.default_rng(0)
    taps, sound = random.normal(size=(2, 100)), random.normal(size=(2, 128))
    runtime, bad = FirRuntime(taps), np.ones((2, length))
    bad[1, -1] = fault
    runtime.process(sound[:, :100])
    with pytest.raises(DpancError, match="NaN or infinity"):
        runtime.process(bad)
    np.testing.assert_allclose(runtime.process(sound[:, 100:]), convolved(taps, sound)[100:], atol=1e-12)


def test_wrong_shapes_are_named():
    with pytest.raises(DpancError, match="transposed"):
        FirRuntime(np.ones((6, 8))).process(np.ones((64, 6)))
    with pytest.raises(DpancError, match="at least one tap"):
        FirRuntime(np.ones((6, 0)))
