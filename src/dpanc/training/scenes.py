"""Batches of random scenes, rendered in the frequency domain wherever the network runs."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dpanc.device import Device, MeasuredField
from dpanc.directions import separation
from dpanc.dsp.arrays import Array
from dpanc.dsp.spectra import in_band
from dpanc.errors import InputError
from dpanc.methods.network.features import HANN, HOP, WINDOW, analysis_rate, direction_code
from dpanc.simulation.render import propagate, responses, sensor_gains
from dpanc.simulation.sound import Sound
from dpanc.training.grid import Grid
from dpanc.training.recipe import SceneSettings
from dpanc.training.sounds import draw_stock

_AZIMUTH_STEP = 1.0
_HISS_ROWS = 1024
_DIFFUSE_ROWS = 128
_DIFFUSE_WAVES = 36
_AT_ONCE = 16  # scenes in one STFT: a whole batch overflows the caches
_TINY = 1e-30


@dataclass(frozen=True, eq=False)
class Batch:
    """B scenes. The network sees realization A, and the loss realization B on the F bins of the grid's band.

    Attributes:
        spectrogram: (B, 2K, 129, T); channels 2k and 2k + 1 are reference k's real and imaginary parts.
        direction: (B, 2), cosine and sine of the azimuth to keep.
        desired: (B, K + 1, F) complex, the error microphone last.
        noises: (B, S, K + 1, F) complex, S independent sources.
        sensor_noise: (B, K + 1), its expected power in each bin.
        plain: (B,), True for a scene of the paper's kind: not quiet, with one noise and no reverberation.
    """

    spectrogram: Tensor
    direction: Tensor
    desired: Tensor
    noises: Tensor
    sensor_noise: Tensor
    plain: Tensor


class Stage:
    """A device's responses for observations of `seconds`, as tensors on `processor`.

    `observed` and `scored` are (A + 128, K + 1, bins): one row for each training azimuth, then random diffuse fields.
    """

    def __init__(self, device: Device, settings: SceneSettings, seconds: float, processor: torch.device) -> None:
        self.device, self.settings, self.processor = device, settings, processor
        field, rate, grid = device.field, analysis_rate(device), Grid.of(device)
        azimuths = field.directions(_AZIMUTH_STEP)
        if settings.measured_azimuths and isinstance(field, MeasuredField):
            azimuths = field.azimuths
        apart = separation(azimuths[:, None], azimuths) >= settings.separation - 1e-6
        if not apart.any():
            raise InputError(f"the device has no two azimuths {settings.separation:g}° apart: lower scenes.separation")
        self.length = max(round(seconds * rate), WINDOW)  # with under five frames, bfloat16 convolutions give NaN
        hertz = np.arange(self.length // 2 + 1) * rate / self.length
        hertz = hertz[hertz <= device.band[1]]
        self.pairs = self.tensor(apart.astype(np.float32))
        self.directions = self.tensor(direction_code(azimuths))
        self.inside = self.tensor(in_band(hertz, device.band))
        self.observed, self.scored = (
            self.tensor(_with_diffuse(np.concatenate([responses(device, some, bins) for some in _chunks(azimuths)])))
            for bins in (hertz, grid.frequencies[grid.band])
        )

    def tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.processor)


class SceneMaker:
    """Draws a stock of `count` sounds for each role, then any number of batches from it. `seed` decides everything."""

    def __init__(self, stage: Stage, sounds: Mapping[str, Sound], *, count: int, seed: tuple[int, ...]) -> None:
        self._stage, settings, rng = stage, stage.settings, np.random.default_rng(seed)
        self._generator = torch.Generator(stage.processor).manual_seed(int(rng.integers(2**63)))
        draw = partial(draw_stock, count=count, length=stage.length, recolour_share=settings.recolour_share, rng=rng)
        stocks = [draw(mix, sounds, stage.device) for mix in (settings.desired, settings.noise)]
        self._count = count
        self._observed = stage.tensor(np.concatenate([stock.observed for stock in stocks]))
        self._scored = stage.tensor(np.concatenate([stock.scored for stock in stocks]))
        hiss = torch.randn(_HISS_ROWS, len(stage.inside), dtype=torch.complex64, **self._random) * stage.inside
        self._hiss = hiss / stage.inside.sum().sqrt()
        self._first_state = self._generator.get_state()

    def rewind(self) -> None:
        """Start again from the first batch."""
        self._generator.set_state(self._first_state)

    @property
    def _random(self) -> dict[str, Any]:
        return {"generator": self._generator, "device": self._stage.processor}

    def batch(self, size: int, dtype: torch.dtype = torch.float32) -> Batch:
        """The next `size` scenes, with the spectrogram in `dtype`."""
        stage, settings = self._stage, self._stage.settings
        sources = 3 if settings.second_noise_share or settings.reverberant_share else 2  # the desired sound comes first
        kept = torch.multinomial(stage.pairs.amax(1), size, replacement=True, generator=self._generator)
        others = torch.multinomial(stage.pairs[kept], sources - 1, replacement=True, generator=self._generator)
        azimuths = torch.cat([kept[:, None], others], dim=1)
        sounds = torch.randint(self._count, (size, sources), **self._random)
        sounds[:, 1:] += self._count
        quiet = self._uniform(size) < settings.quiet_share
        reverberant = self._uniform(size) < settings.reverberant_share
        if settings.reverberant_share:  # the second noise is then the first one again, from all round
            diffuse = len(stage.directions) + torch.randint(_DIFFUSE_ROWS, (size,), **self._random)
            azimuths[:, 2] = torch.where(reverberant, diffuse, azimuths[:, 2])
            sounds[:, 2] = torch.where(reverberant, sounds[:, 1], sounds[:, 2])
        powers = self._powers(quiet, reverberant)[:, :sources]

        observed = _at_power(self._observed[sounds], stage.observed[azimuths, -1], powers)
        observed = (
            observed * torch.polar(torch.ones_like(powers), self._uniform(powers.shape, (0, 2 * np.pi)))[..., None]
        )
        mixture = propagate(observed[:, 0], stage.observed[azimuths[:, 0], :-1])
        for source in range(1, sources):
            mixture.addcmul_(stage.observed[azimuths[:, source], :-1], observed[:, source, None])
        first_rows = torch.randint(_HISS_ROWS, (size, 1), **self._random)
        hiss = self._hiss[(first_rows + torch.arange(mixture.shape[1], device=stage.processor)) % _HISS_ROWS]
        mixture.addcmul_(hiss, sensor_gains(_energy(mixture), 1, settings.sensor_snr)[..., None])

        paths = stage.scored[azimuths]
        scored = propagate(_at_power(self._scored[sounds].to(paths.dtype), paths[:, :, -1], powers), paths)
        return Batch(
            torch.cat([stft_channels(torch.fft.irfft(some, stage.length), dtype) for some in mixture.split(_AT_ONCE)]),
            stage.directions[kept],
            scored[:, 0],
            scored[:, 1:],
            sensor_gains(_energy(scored).sum(1), scored.shape[-1], settings.sensor_snr) ** 2,
            ~quiet & (powers[:, 1] == 1),
        )

    def _powers(self, quiet: Tensor, reverberant: Tensor) -> Tensor:
        """(B, 3) at the ear: the desired sound, the noise, and a second noise that is mostly absent."""
        settings, size = self._stage.settings, len(quiet)
        snr = torch.where(quiet, self._uniform(size, settings.quiet_snr), self._uniform(size, settings.snr))
        second = self._uniform(size, (0, 0.5)) * (self._uniform(size) < settings.second_noise_share)
        second = torch.where(reverberant, self._uniform(size), second)
        return torch.stack([10 ** (snr / 10), 1 - second, second], dim=1)

    def _uniform(self, shape: int | torch.Size, ends: tuple[float, float] = (0, 1)) -> Tensor:
        return ends[0] + (ends[1] - ends[0]) * torch.rand(shape, **self._random)


def _energy(spectra: Tensor) -> Tensor:
    return torch.view_as_real(spectra).square().sum((-2, -1))


def _at_power(sources: Tensor, to_ear: Tensor, powers: Tensor) -> Tensor:
    """Scale (B, S, F) `sources` so that they reach the ear with (B, S) `powers`."""
    return sources * (powers / (_energy(sources * to_ear) + _TINY)).sqrt()[..., None]


def stft_channels(sound: Tensor, dtype: torch.dtype) -> Tensor:
    """The centred Hann STFT of (B, K, N) `sound` at unit RMS: (B, 2K, 129, T). Channels last convolves fastest."""
    gain = (sound.square().mean((1, 2)) + _TINY).rsqrt()[:, None, None, None]
    frames = nn.functional.pad(sound, (WINDOW // 2, WINDOW // 2)).unfold(-1, WINDOW, HOP)
    spectra = torch.fft.rfft(frames * (gain * torch.tensor(HANN, device=sound.device)))
    pair = torch.int32 if dtype.itemsize == 2 else torch.int64  # real and imaginary parts move as one number
    moved = torch.view_as_real(spectra).to(dtype).view(pair)[..., 0].permute(0, 3, 2, 1).contiguous()
    return moved.view(dtype).permute(0, 3, 1, 2)


def _with_diffuse(waves: Array) -> Array:
    """Append to (A, K + 1, F) `waves` their sums with a random gain in each bin, as in a room's late response."""
    some = waves[:: -(-len(waves) // _DIFFUSE_WAVES)].transpose(2, 0, 1)
    gains = np.random.default_rng(0).standard_normal((len(some), _DIFFUSE_ROWS, 2 * some.shape[1]), np.float32)
    return np.concatenate([waves, (gains.view(np.complex64) @ some).transpose(1, 2, 0)])


def _chunks(azimuths: Array) -> list[Array]:
    return np.array_split(azimuths, -(-len(azimuths) // 32))
