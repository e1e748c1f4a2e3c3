from dataclasses import replace

import numpy as np

from dpanc.experiments.cases import Cases, Layout
from dpanc.experiments.hearpiece import scores_by_fit
from dpanc.simulation import Corpus


def test_designing_over_all_fits_raises_the_worst(ring):
    device = replace(ring, secondary_paths=ring.secondary_paths * np.c_[[1, 1.4, 1.2]])
    cases = Cases(device, Corpus.open(), (Layout("one", noise="gaussian", keep=0.0, noise_azimuth=90.0),))
    first, every = scores_by_fit(cases, 0)[..., 0]
    # A loudspeaker 40 % too strong leaves 0.4 of the noise, which is 8 dB. The best compromise leaves about 0.18.
    assert 7 < first.min() < 9.5
    assert 13 < every.min() < 16
    assert first[0] > every[0]
