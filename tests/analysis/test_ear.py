import numpy as np
import pytest
from scipy.signal import welch

import dpanc
from dpanc.analysis.ear import estimate_ear
from dpanc.metrics import at_ear
from dpanc.simulation import Scene


@pytest.mark.parametrize("dead", [[], [3]])
def test_the_estimate_has_the_true_levels_before_and_after_control(ring, dead):
    truth = Scene(ring, "gaussian@0", "pink@100", duration=2, full_band=True).render(0).mixture.astype(float)
    truth[dead] = 0
    bank = dpanc.design(truth[:-1], 8000, ring, keep=0)
    estimated = np.vstack([truth[:-1], estimate_ear(truth[:-1], bank)])

    def levels(sound):  # in bands of 500 Hz up to 3.5 kHz, past the edge of the device's band
        power = welch(np.stack([sound[-1], at_ear(bank.taps, ring, sound)]), nperseg=256)[1]
        return 10 * np.log10(power[:, 1:113].reshape(2, 7, 16).sum(axis=2))

    np.testing.assert_allclose(levels(estimated), levels(truth), atol=1)
    assert np.corrcoef(estimated[-1], truth[-1])[0, 1] > 0.99
