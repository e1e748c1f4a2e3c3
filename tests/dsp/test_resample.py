import numpy as np
import pytest

from dpanc.dsp.resample import resample_blocks


@pytest.mark.parametrize("rates", [(48000, 8000), (44100, 8000), (8000, 16000)])
def test_tones_keep_their_level_and_phase_across_blocks(rates):
    def tones(rate):
        return np.sin(2 * np.pi * np.outer([300, 2400], np.arange(rate)) / rate + [[0], [1]])

    blocks = np.split(tones(rates[0]), [1, 1, 700, 5000], axis=1)
    result = np.concatenate(list(resample_blocks(blocks, *rates)), axis=1)
    np.testing.assert_allclose(result[:, 500:-500], tones(rates[1])[:, 500:-500], atol=1e-3)
