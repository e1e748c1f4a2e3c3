from dataclasses import replace

import numpy as np

from dpanc.experiments.cases import Cases, Layout
from dpanc.experiments.hearpiece import scores_by_fit, scores_by_refit
from dpanc.simulation import Corpus


def test_designing_over_all_fits_raises_the_worst(ring):
    device = replace(ring, secondary_paths=ring.secondary_paths * np.c_[[1, 1.4, 1.2]])
    cases = Cases(device, Corpus.open(), (Layout("one", noise="gaussian", keep=0.0, noise_azimuth=90.0),))
    first, every = scores_by_fit(cases, 0)[..., 0]
    # A loudspeaker 40 % too strong leaves 0.4 of the noise, which is 8 dB. The best compromise leaves about 0.18.
    assert 7 < first.min() < 9.5
    assert 13 < every.min() < 16
    assert first[0] > every[0]


def test_an_unseen_change_at_the_ear_adds_its_own_power_to_the_noise_left(ring):
    cases = Cases(ring, Corpus.open(), (Layout("one", noise="gaussian", keep=0.0, noise_azimuth=90.0),) * 4)
    as_told, _, ear_changed, _ = np.mean([10 ** (-scores_by_refit(cases, index)[:, 0] / 10) for index in range(4)], 0)
    assert -25 < 10 * np.log10(ear_changed - as_told) < -21
