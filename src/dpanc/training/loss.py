"""The loss: (16) through the secondary path, on realization B, with a recipe's further terms."""

import numpy as np
import torch
from torch import Tensor, nn

from dpanc.device import Device
from dpanc.dsp.spectra import frequency_response
from dpanc.objective import EPSILON, control_response, energy
from dpanc.training.grid import Grid
from dpanc.training.recipe import LossSettings
from dpanc.training.scenes import Batch

_DIFFUSE_STEP = 10.0
_FREE_LEVEL = 1.1  # a rise of 0.4 dB costs nothing
_BELOW_BAND_SHARE = 0.3  # against all the bins above the band together
_BANK_SCALE_FLOOR = 0.3


class Objective(nn.Module):
    """What filters do to a batch. `n_fft` is that of the batch's grid, if not the device's own."""

    secondary: Tensor

    def __init__(self, device: Device, n_fft: int | None = None) -> None:
        super().__init__()
        self.grid = Grid.of(device, n_fft)
        paths = np.vstack([device.secondary_path, device.secondary_paths[1:]])
        responses = frequency_response(paths, self.grid.frequencies, device.sample_rate)
        self.register_buffer("secondary", torch.tensor(responses, dtype=torch.complex64))

    def spectra(self, taps: Tensor) -> Tensor:
        """G W_k at every bin of the grid, from (B, K, L) taps. The device's secondary paths take turns."""
        turns = torch.arange(len(taps), device=taps.device) % len(self.secondary)
        spectra: Tensor = torch.fft.rfft(taps, self.grid.n_fft) * self.secondary[turns, None]
        return spectra

    def ratios(self, spectra: Tensor, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Each (B,): the two ratios of (16), ‖e_n‖² / a_n and ‖e_d − d_d‖² / a_d, and the SNR a_d / a_n.

        Sensor noise enters by its expected value.
        """
        filters, at_ear = spectra[..., self.grid.band], batch.noises[:, :, -1]
        hiss_at_ear = batch.sensor_noise[:, -1] * at_ear.shape[-1]
        hiss_played = (energy(filters) * batch.sensor_noise[:, :-1]).sum(1)
        residual = energy(at_ear + control_response(filters[:, None], 1, batch.noises)).sum(1)
        distortion = energy(control_response(filters, 1, batch.desired))
        noise, desired = energy(at_ear).sum(1) + hiss_at_ear + EPSILON, energy(batch.desired[:, -1]) + EPSILON
        return (residual + hiss_played + hiss_at_ear) / noise, distortion / desired, desired / noise


class Loss(Objective):
    """Taps (B, K, L) and their batch give each scene's loss (B,).

        residual + λ (1 + desired_guard · SNR) distortion, or its logarithm,
        + boost · the mean excess of power at the ear outside the band, in diffuse sound,
        + effort · the mean power gain of the filters, relative to the device's limit.

    With no guard, logarithm, boost or effort, this is (16).
    """

    outside: Tensor
    shares: Tensor
    diffuse: Tensor

    def __init__(self, device: Device, weight: float, settings: LossSettings, n_fft: int | None = None) -> None:
        super().__init__(device, n_fft)
        self.weight, self.settings, self.gain_limit = weight, settings, 10 ** (device.gain_limit / 10)
        outside = np.delete(np.arange(len(self.grid.frequencies)), self.grid.band)
        responses = device.responses(device.field.directions(_DIFFUSE_STEP), self.grid.frequencies)
        diffuse = np.einsum("akf,alf->fkl", responses, responses.conj())
        at_ear = diffuse[:, -1, -1].real
        diffuse /= np.maximum(at_ear, 1e-3 * at_ear.mean())[:, None, None]  # a measurement's own roll-off is no boost
        self.register_buffer("outside", torch.tensor(outside))
        below = outside < self.grid.band.start
        shares = np.where(below, _BELOW_BAND_SHARE / max(below.sum(), 1), 1 / max((~below).sum(), 1))
        self.register_buffer("shares", torch.tensor(shares).float())
        self.register_buffer("diffuse", torch.tensor(diffuse[outside], dtype=torch.complex64))

    def forward(self, taps: Tensor, batch: Batch) -> Tensor:
        settings, spectra = self.settings, self.spectra(taps)
        residual, distortion, snr = self.ratios(spectra, batch)
        loss = residual + self.weight * (1 + settings.desired_guard * snr) * distortion
        if settings.logarithm:
            loss = loss.log()
        if settings.boost and len(self.outside):
            loss = loss + settings.boost * self.shares @ (self._level_outside(spectra) - _FREE_LEVEL).relu()
        return loss + settings.effort / self.gain_limit * taps.square().sum((1, 2))

    def _level_outside(self, spectra: Tensor) -> Tensor:
        """(bins, B) power at the ear with control on, relative to off: hᵀ Φ h*, with h = (G W_1, … G W_K, 1)."""
        control = spectra.permute(2, 0, 1).index_select(0, self.outside)
        total = nn.functional.pad(control, (0, 1), value=1.0)
        return (torch.view_as_real(total @ self.diffuse) * torch.view_as_real(total)).sum((-2, -1))


def bank_statistics(batch: Batch, device: Device, weight: float) -> tuple[Tensor, Tensor]:
    """The mean and scale, each (K, 2, bins), of the banks that solve (19) bin by bin for these scenes' directions.

    The sources count as white, so that no bank is extreme where its scene happened to be silent.
    """
    objective = Objective(device).to(batch.desired.device)
    grid, channels = objective.grid, device.channels
    noise, desired = (part / (part[:, -1:] + EPSILON) for part in (batch.noises[:, 0], batch.desired))
    gram = sum(
        share * torch.einsum("bkf,blf->bfkl", part.conj(), part) for share, part in ((1, noise), (weight, desired))
    )
    assert isinstance(gram, Tensor)
    references = gram[..., :-1, :-1]
    loading = 1e-2 * references.diagonal(dim1=-2, dim2=-1).real.mean(-1)[..., None, None] + EPSILON
    solved = torch.linalg.solve(references + loading * torch.eye(channels, device=gram.device), gram[..., :-1, -1])
    secondary = objective.secondary[0, grid.band]
    inverse = secondary.conj() / (secondary.abs() ** 2 + 1e-2 * secondary.abs().square().mean())
    banks = torch.zeros(len(noise), channels, grid.n_fft // 2 + 1, dtype=solved.dtype, device=solved.device)
    banks[..., grid.band] = -solved.mT * inverse
    causal = torch.fft.rfft(
        torch.fft.irfft(banks, grid.n_fft)[..., : -(-device.filter_length // 2)], device.filter_length
    )
    parts = torch.stack([causal.real, causal.imag], dim=2)
    scale = parts.var(0).mean(1, keepdim=True).sqrt().expand(-1, 2, -1)
    return parts.mean(0), scale.clamp(
        min=_BANK_SCALE_FLOOR * float(scale.square().mean().sqrt()) + EPSILON
    ).contiguous()
