import numpy as np
import pytest
import torch

from dpanc.simulation import render


def scenes(convert, ring):
    rng = np.random.default_rng(0)
    waveforms, hiss = (convert(rng.standard_normal(shape, np.float32)) for shape in ((3, 2, 1024), (3, 7, 1024)))
    leads = convert(ring.field.leads(rng.uniform(0, 360, (3, 2))))
    paths = render.plane_waves(leads, convert(np.arange(321) * 8000 / 1024))
    sound = render.waveform(render.propagate(render.spectrum(waveforms), paths), 1024)
    return render.mix(sound[:, 0], sound[:, 1], hiss, snr=convert(np.float32([-10, 0, 20])), sensor_snr=40)


def test_torch_renders_what_numpy_does(ring):
    for array, tensor in zip(scenes(np.asarray, ring), scenes(torch.from_numpy, ring), strict=True):
        assert (array.dtype, tensor.dtype) == (np.float32, torch.float32)
        assert tensor.numpy() == pytest.approx(array, abs=1e-6)


def test_mixing_sets_the_levels():
    desired, noise, hiss = np.zeros((3, 2, 3))
    desired[:, 0], noise[:, 1], hiss[:, 2] = (4, 2), (5, 5), (7, 9)
    desired, noise = render.mix(desired, noise, hiss, snr=np.array(-20.0), sensor_snr=20)
    assert desired[:, 0] == pytest.approx([0.2, 0.1])
    assert noise[:, 1:] == pytest.approx(np.array([[1, 0.1 * 1.04**0.5], [1, 0.1 * 1.01**0.5]]))


def test_single_precision_responses_are_the_devices(ring):
    hertz, azimuths = np.linspace(0, 4000, 50), np.array([[10.0, -78.0]])
    assert render.responses(ring, azimuths, hertz)[0] == pytest.approx(ring.responses(azimuths[0], hertz), abs=1e-5)
