import numpy as np
import pytest
import torch
from torch.nn import functional

import dpanc
from dpanc.methods.network import SHIPPED, model_name
from dpanc.methods.network.stft import stft_channels as inference_stft
from dpanc.training.export import read_weights, size_of
from dpanc.training.model import Denormalised, PaperNetwork
from dpanc.training.scenes import stft_channels
from dpanc.training.soap import Soap


def published(weights, spectrogram, direction):
    """The paper's Table I, in PyTorch's stock layers. It gives the taps."""

    def layer(name, kinds=("weight", "bias")):
        return [torch.tensor(weights[f"network.{name}.{kind}"]).float() for kind in kinds]

    for index in (0, 2):
        direction = functional.silu(functional.linear(direction, *layer(f"direction.{index}")))
    features = spectrogram
    for block in range(3):
        features = functional.conv2d(features, *layer(f"blocks.{block}.conv"), stride=2, padding=1)
        statistics = layer(f"blocks.{block}.norm", ("running_mean", "running_var", "weight", "bias"))
        gamma, beta = functional.linear(direction, *layer(f"blocks.{block}.film"))[..., None, None].chunk(2, dim=1)
        features = ((1 + gamma) * functional.batch_norm(features, *statistics) + beta).relu()
    hidden = functional.linear(functional.adaptive_avg_pool2d(features, (8, 4)).flatten(1), *layer("decoder"))
    output = functional.linear(functional.layer_norm(hidden, (256,), *layer("hidden.0")).relu(), *layer("output"))
    parts = output.detach().numpy().reshape(weights["bank_mean"].shape) * weights["bank_scale"] + weights["bank_mean"]
    return np.fft.irfft(parts[:, 0] + 1j * parts[:, 1])


def stock_stft(sound):
    sound = torch.tensor(sound / np.sqrt(np.mean(sound**2))).float()
    spectra = torch.stft(sound, 256, 64, window=torch.hann_window(256), pad_mode="constant", return_complex=True)
    return torch.stack([spectra.real, spectra.imag], dim=1).flatten(0, 1)


def denormalised(network, channels=6, bins=129):
    return Denormalised(network, torch.zeros(channels, 2, bins), torch.ones(channels, 2, bins))


def test_sizes_are_the_published_ones():
    network = PaperNetwork(6, 256)
    assert size_of(denormalised(network), 63) == {"parameters": 956_540, "multiply_accumulates": 9_462_848}
    counts = [sum(map(torch.numel, part.parameters())) for part in (network.direction, *network.blocks, network.output)]
    assert counts == [1_152, 2_832, 6_816, 22_848, 397_836]


def test_film_starts_as_the_identity():
    block, features = PaperNetwork(6, 256).blocks[0], torch.randn(3, 12, 129, 9)
    assert torch.equal(block(features, torch.randn(3, 32)), block.norm(block.conv(features)).relu())


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize(("channels", "taps", "frames"), [(6, 256, 63), (1, 32, 5), (4, 100, 150)])
def test_any_size_equals_the_stock_layers(channels, taps, frames, tied):
    torch.manual_seed(0)
    model = denormalised(PaperNetwork(channels, taps), channels, taps // 2 + 1).eval().requires_grad_(False)
    for block in model.network.blocks:
        block.film.weight.normal_(std=0.3)
    weights = {name: value.numpy().copy() for name, value in model.state_dict().items()}
    if tied:
        model.network.tie_time()
        weights["network.decoder.weight"] = model.network.decoder.weight.detach().numpy()
    inputs = torch.randn(1, 2 * channels, 129, frames), torch.tensor([[0.6, 0.8]])
    real, imaginary = model(*inputs)[0].detach().numpy().swapaxes(0, 1)
    np.testing.assert_allclose(np.fft.irfft(real + 1j * imaginary), published(weights, *inputs), atol=1e-5)


@pytest.mark.parametrize("length", [1, 777, 4000, 4096, 9001])
def test_training_and_inference_take_the_stock_stft(length):
    sound = np.random.default_rng(length).standard_normal((3, length), np.float32)
    np.testing.assert_allclose(inference_stft(sound), stock_stft(sound), atol=1e-4)
    np.testing.assert_allclose(stft_channels(torch.tensor(sound)[None], torch.float32)[0], stock_stft(sound), atol=1e-4)


@pytest.mark.parametrize(("weight", "seconds"), [(0, 0.1), (0.03, 0.5), (0.1, 0.5), (0.3, 1.3), (1, 4)])
def test_design_equals_pytorch_with_the_same_weights(ring, weight, seconds):
    sound = dpanc.Scene(ring, "speech@40", "fan@200", duration=seconds).render(0).references
    ends = np.sin(np.pi / 2 * (np.arange(64) + 0.5) / 64) ** 2
    ramp = np.concatenate([ends, np.ones(sound.shape[1] - 128), ends[::-1]])
    hertz = np.arange(sound.shape[1] // 2 + 1) * 8000 / sound.shape[1]
    limited = np.fft.irfft(np.fft.rfft(sound * ramp) * ((hertz >= 20) & (hertz <= 2500)))
    direction = torch.tensor([[np.cos(np.deg2rad(40)), np.sin(np.deg2rad(40))]]).float()
    expected = published(read_weights(SHIPPED / model_name(weight)), stock_stft(limited)[None], direction)
    found = dpanc.design(sound, 8000, ring, keep=40, method="network", weight=weight).taps
    np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


def test_soap_is_adamw_until_it_first_turns_its_basis():
    ours, theirs = (torch.ones(5, 3, 2, requires_grad=True) for _ in range(2))
    soap = Soap([ours], lr=0.01, weight_decay=0.1, dtype=torch.float32)
    adamw = torch.optim.AdamW([theirs], lr=0.01, weight_decay=0.1, betas=(0.95, 0.99))
    for gradient in torch.randn(40, 5, 3, 2, generator=torch.Generator().manual_seed(0)):
        ours.grad = theirs.grad = gradient
        soap.step()
        adamw.step()
    torch.testing.assert_close(ours, theirs)


def test_soap_whitens_correlated_gradients_and_adam_does_not():
    def condition_of_steps(make):
        torch.manual_seed(0)
        left, right = (torch.linalg.qr(torch.randn(8, 8)).Q * torch.logspace(0, -1, 8) for _ in range(2))
        weights, places = torch.zeros(8, 8, requires_grad=True), []
        optimiser = make([weights])
        for noise in torch.randn(1500, 8, 8):
            weights.grad = left @ noise @ right.T
            optimiser.step()
            places.append(weights.detach().clone())
        steps = torch.stack(places[700:]).diff(dim=0)
        return max(torch.linalg.cond(one.flatten(0, 1)) for one in (steps, steps.mT))

    assert condition_of_steps(lambda weights: Soap(weights, lr=1e-3, weight_decay=0, dtype=torch.float32)) < 2
    assert condition_of_steps(torch.optim.Adam) > 5
