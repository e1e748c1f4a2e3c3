"""The paper's direction-conditioned network (its Table I)."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

EMBEDDING = 32
WIDTHS = (16, 32, 64)
POOLED = (8, 4)
HIDDEN = 256


class FilmBlock(nn.Module):
    """Conv 3×3 with stride 2 → BN → (1 + γ) ⊙ u + β → ReLU. (γ, β) start at zero."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel_size=3, stride=2, padding=1)
        self.norm = nn.BatchNorm2d(outputs)
        self.film = nn.Linear(EMBEDDING, 2 * outputs)
        nn.init.zeros_(self.film.weight)
        nn.init.zeros_(self.film.bias)

    def forward(self, features: Tensor, embedding: Tensor) -> Tensor:
        gamma, beta = self.film(embedding).unflatten(1, (2, -1, 1, 1)).unbind(1)
        modulated: Tensor = self.norm(self.conv(features)) * (1 + gamma) + beta
        return modulated.relu_()


class PaperNetwork(nn.Module):
    """A spectrogram (B, 2K, 129, T) and [cos θ, sin θ] (B, 2) give normalised coefficients (B, K · 2 · bins).

    `bins` is 1 + `filter_length` // 2. T is free.
    """

    def __init__(self, channels: int, filter_length: int, dropout: float = 0.15) -> None:
        super().__init__()
        self.direction = nn.Sequential(nn.Linear(2, EMBEDDING), nn.SiLU(), nn.Linear(EMBEDDING, EMBEDDING), nn.SiLU())
        self.blocks = nn.ModuleList(FilmBlock(*widths) for widths in pairwise((2 * channels, *WIDTHS)))
        self.decoder = nn.Linear(WIDTHS[-1] * POOLED[0] * POOLED[1], HIDDEN)
        self.hidden = nn.Sequential(nn.LayerNorm(HIDDEN), nn.ReLU(), nn.Dropout(dropout))
        self.output = nn.Linear(HIDDEN, 2 * channels * (filter_length // 2 + 1))
        self.time_is_tied = False

    def forward(self, spectrogram: Tensor, direction: Tensor) -> Tensor:
        embedding, features = self.direction(direction), spectrogram
        for block in self.blocks:
            features = block(features, embedding)
        coefficients: Tensor = self.output(self.hidden(self._decode(features)))
        return coefficients

    def tie_time(self) -> None:
        """Train one set of decoder weights for the four pooled moments, since a scene looks alike in all of them."""
        parametrize.register_parametrization(self.decoder, "weight", _SharedOverTime())
        self.time_is_tied = True

    def _decode(self, features: Tensor) -> Tensor:
        """Adaptive average pooling, as products because ONNX has no such operator, and then the decoder's layer."""
        rows, moments = (_averages(features.shape[2 + axis], POOLED[axis], features.device) for axis in (0, 1))
        weight = self.decoder.weight
        if self.time_is_tied:  # the same sum in another order, for which ONNX Runtime reads a quarter of the weights
            moments, weight = moments.mean(1, keepdim=True), _summed_over_time(weight)
        pooled = (features @ moments).flatten(2) @ torch.kron(rows, torch.eye(moments.shape[1], device=rows.device))
        return nn.functional.linear(pooled.flatten(1), weight, self.decoder.bias)


def _averages(size: int, cells: int, processor: torch.device) -> Tensor:
    """(size, cells). Cell i averages the places from ⌊i · size / cells⌋ up to ⌈(i + 1) · size / cells⌉."""
    offsets = torch.arange(size, device=processor)[:, None] * cells - torch.arange(cells, device=processor) * size
    members = ((offsets > -cells) & (offsets < size)).float()
    return members / members.sum(0, keepdim=True)


class _SharedOverTime(nn.Module):
    def forward(self, shared: Tensor) -> Tensor:
        return (shared / POOLED[1]).repeat_interleave(POOLED[1], dim=1)

    def right_inverse(self, weight: Tensor) -> Tensor:
        return _summed_over_time(weight)


def _summed_over_time(weight: Tensor) -> Tensor:
    return weight.reshape(len(weight), -1, POOLED[1]).sum(-1)


class Denormalised(nn.Module):
    """Any network, then the mean and scale of training banks. It gives the filters' spectra, (B, K, 2, bins)."""

    bank_mean: Tensor  # a plain "mean" would clash in the graph with the result of that operator
    bank_scale: Tensor

    def __init__(self, network: nn.Module, mean: Tensor, scale: Tensor) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("bank_mean", mean)
        self.register_buffer("bank_scale", scale)

    def forward(self, spectrogram: Tensor, direction: Tensor) -> Tensor:
        coefficients: Tensor = self.network(spectrogram, direction)
        return coefficients.reshape(-1, *self.bank_mean.shape) * self.bank_scale + self.bank_mean


def to_taps(spectra: Tensor, filter_length: int) -> Tensor:
    """Real and imaginary parts (B, K, 2, bins) give causal filters (B, K, L)."""
    taps: Tensor = torch.fft.irfft(torch.complex(*spectra.unbind(2)), filter_length)
    return taps
