from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import signal

import dpanc
from dpanc.simulation import Corpus
from dpanc.training import load_recipe
from dpanc.training.grid import Grid
from dpanc.training.learner import Learner
from dpanc.training.loss import Loss
from dpanc.training.scenes import Batch, SceneMaker, Stage
from dpanc.training.sounds import split_sounds

LENGTH, WEIGHT = 1024, 0.3
PAPER = load_recipe("paper").loss


@pytest.fixture(scope="module")
def scene(ring):
    """One period of band-limited noise and desired sound, each (K + 1, N), and the same as a batch."""
    rng, grid = np.random.default_rng(0), Grid.of(ring, LENGTH)
    spectra = np.zeros((2, 7, len(grid.frequencies)), complex)
    sources = np.fft.rfft(rng.standard_normal((2, 1, LENGTH))) * [[[1]], [[0.4]]]
    spectra[..., grid.band] = (sources * ring.responses([100, 10], grid.frequencies))[..., grid.band]
    noise, desired = torch.tensor(spectra[..., grid.band]).cfloat()
    batch = Batch(None, None, desired[None], noise[None, None], torch.zeros(1, 7), None)
    return *np.fft.irfft(spectra), batch


def tapped(sound, device):
    """X̃, (N, K · L): each reference of a periodic sound through the secondary path, at every lag."""
    filtered = signal.lfilter(device.secondary_path, 1, np.tile(sound[:-1], 2))[:, LENGTH:]
    return np.stack([np.roll(row, lag) for row in filtered for lag in range(device.filter_length)], axis=1)


def test_value_and_gradient_are_those_of_equation_16_on_waveforms(ring, scene):
    noise, desired, batch = scene
    taps = 0.02 * np.random.default_rng(1).standard_normal(6 * 256)
    x_n, x_d, a_n, a_d = tapped(noise, ring), tapped(desired, ring), noise[-1] @ noise[-1], desired[-1] @ desired[-1]
    residual, added = noise[-1] + x_n @ taps, x_d @ taps
    gradient = 2 * x_n.T @ residual / a_n + 2 * WEIGHT * x_d.T @ added / a_d

    variable = torch.tensor(taps.reshape(1, 6, 256)).float().requires_grad_()
    (value := Loss(ring, WEIGHT, PAPER, LENGTH)(variable, batch)).backward()
    assert value.item() == pytest.approx(residual @ residual / a_n + WEIGHT * added @ added / a_d, rel=1e-5)
    np.testing.assert_allclose(variable.grad.ravel(), gradient, atol=1e-5 * np.abs(gradient).max())


def test_sensor_noise_counts_as_its_mean_effect(ring, scene):
    batch, loss = scene[2], Loss(ring, WEIGHT, PAPER, LENGTH)
    torch.manual_seed(0)
    taps, power = 0.05 * torch.randn(1, 6, 256), 4000.0
    drawn = batch.noises + power**0.5 * torch.randn(500, *batch.noises.shape[1:], dtype=torch.complex64)
    mean = loss(taps.expand(500, -1, -1), replace(batch, noises=drawn)).mean().item()
    assert loss(taps, replace(batch, sensor_noise=torch.full((1, 7), power))).item() == pytest.approx(mean, rel=0.01)
    assert loss(taps, batch).item() != pytest.approx(mean, rel=0.05)


def test_only_the_boost_term_sees_a_rise_above_the_band(ring, scene):
    treble = torch.zeros(1, 6, 256)
    treble[0, 0, :255] = torch.tensor(5 * signal.firwin(255, 2800, fs=8000, pass_zero=False))
    paper, guarded = (Loss(ring, WEIGHT, PAPER.model_copy(update={"boost": one}), LENGTH) for one in (0, 1))
    assert paper(treble, scene[2]).item() == pytest.approx(1, abs=0.01)
    assert guarded(0 * treble, scene[2]).item() == pytest.approx(1)
    assert guarded(treble, scene[2]).item() > 3


def scenes_of(device, recipe, seed=0):
    stage = Stage(device, recipe.scenes, 0.125, torch.device("cpu"))
    return SceneMaker(stage, split_sounds(Corpus.open())[0], count=8, seed=(seed,)).batch(64)


def test_scenes_keep_to_the_recipe(ring):
    settings = {"snr": [-7, -3], "separation": 100, "noise": {"gaussian": 1}}
    batch = scenes_of(ring, load_recipe("paper", scenes=settings))
    desired, noise = batch.desired.numpy(), batch.noises[:, 0].numpy()
    snr = 10 * np.log10(np.sum(abs(desired[:, -1]) ** 2, axis=1) / np.sum(abs(noise[:, -1]) ** 2, axis=1))
    assert -7 <= snr.min() < -6.5 and -3.5 < snr.max() <= -3

    # At 250 Hz no phase wraps, and the microphones' leads point at the source.
    index, places = 16 - Grid.of(ring).band.start, np.exp(1j * np.arange(6) * np.pi / 3)
    kept, other = (np.angle(part[:, :6, index] / part[:, 6:, index]) @ places for part in (desired, noise))
    np.testing.assert_allclose(batch.direction.numpy() @ [1, 1j], kept / abs(kept), atol=1e-4)
    assert 99.9 < np.abs(np.angle(other / kept, deg=True)).min() < 110

    heard = torch.complex(*batch.spectrogram[:, :, 8].unflatten(1, (6, 2)).unbind(2)).numpy()  # 250 Hz again
    beams = [
        np.sum(abs(np.einsum("bk,bkt->bt", part[:, :6, index].conj() / part[:, 6:, index].conj(), heard)) ** 2)
        for part in (noise, desired)
    ]
    assert beams[0] > 1.2 * beams[1]


def test_a_slow_device_with_no_bins_outside_its_band_takes_finite_steps(tiny):
    settings = {"secondary_path": [[0, 1], [0, 0.8]], "sample_rate": 2000, "band": (0, 1000)}
    device = dpanc.Device.from_geometry([[0.1, 0], [0, 0.1]], **settings)
    batch = scenes_of(device, tiny())
    learner = Learner(device, WEIGHT, tiny(), batch)
    losses = [learner.step(batch, index, 5) for index in range(5)]
    assert losses[-1] < losses[0]


def test_the_loss_scores_another_realization_than_the_network_sees(ring):
    recipe = load_recipe("paper", scenes={"snr": [60, 60], "sensor_snr": 100})
    stage = Stage(ring, recipe.scenes, 0.5, torch.device("cpu"))
    batch = SceneMaker(stage, split_sounds(Corpus.open())[0], count=32, seed=(0,)).batch(32)
    start = Grid.of(ring).band.start
    seen = batch.spectrogram[:, :, 5:75].square().sum((1, 3))
    scored = batch.desired[:, -1, 10 - start : 150 - start : 2].abs().square()
    assert abs(np.corrcoef(seen.ravel(), scored.ravel())[0, 1]) < 0.1
