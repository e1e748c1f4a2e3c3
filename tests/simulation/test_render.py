import numpy as np
import pytest

from dpanc.simulation import render


def test_single_precision_responses_are_the_devices(ring):
    hertz, azimuths = np.linspace(0, 4000, 50), np.array([[10.0, -78.0]])
    assert render.responses(ring, azimuths, hertz)[0] == pytest.approx(ring.responses(azimuths[0], hertz), abs=1e-5)
