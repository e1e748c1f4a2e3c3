"""The network beside the same one in plain eager PyTorch: one bank, and one step of training."""

import numpy as np
import torch
from torch.nn import functional

import dpanc
from dpanc.methods.network.features import HOP, WINDOW
from dpanc.simulation import Corpus, Scene
from dpanc.training import load_recipe
from dpanc.training.export import read_weights
from dpanc.training.learner import Learner
from dpanc.training.model import POOLED, Denormalised, PaperNetwork, to_taps
from dpanc.training.scenes import SceneMaker, Stage
from dpanc.training.sounds import split_sounds

RING = dpanc.Device.load("ring6")
SAMPLES = 4000
HANN = torch.hann_window(WINDOW)


class Eager(PaperNetwork):
    def _decode(self, features):
        return self.decoder(functional.adaptive_avg_pool2d(features, POOLED).flatten(1))


def eager_model():
    model = Denormalised(Eager(6, 256), torch.zeros(6, 2, 129), torch.ones(6, 2, 129))
    weights = read_weights(dpanc.Network().model_for(0.1).path)
    model.load_state_dict({name: torch.tensor(values) for name, values in weights.items()}, strict=False)
    return model


def in_band(length):
    hertz = torch.fft.rfftfreq(length, 1 / RING.sample_rate)
    return (hertz >= RING.band[0]) & (hertz <= RING.band[1])


def eager_taps(model, sound, radians):
    """(B, K, N) band-limited sound gives (B, K, L) taps."""
    rows = (sound / sound.std((1, 2), keepdim=True)).flatten(0, 1)
    spectra = torch.stft(rows, WINDOW, HOP, window=HANN, pad_mode="constant", return_complex=True)
    channels = torch.view_as_real(spectra).permute(0, 3, 1, 2).reshape(len(sound), -1, *spectra.shape[1:])
    return to_taps(model(channels, torch.stack([radians.cos(), radians.sin()], dim=1)), RING.filter_length)


def one_bank(bench, seconds):
    sound = Scene(RING, "speech@0", ["fan@90"], duration=seconds).render(0).references.astype(np.float32)
    model, band = eager_model().eval(), in_band(sound.shape[1])

    def ours():
        return dpanc.design(sound, 8000, RING, keep=0, method="network").taps

    @torch.inference_mode()
    def theirs():
        limited = torch.fft.irfft(torch.fft.rfft(torch.from_numpy(sound)) * band)
        return eager_taps(model, limited[None], torch.zeros(1))[0].numpy()

    assert np.linalg.norm(ours() - theirs()) < 0.1 * np.linalg.norm(ours())  # ours also ramps the two ends
    bench.call('`design(method="network")`', f"6 channels, {seconds:g} s", ours, "Eager PyTorch", theirs)


def plain_step(batch):
    """Gaussian scenes rendered as waveforms, (16) on them, and AdamW: the published training, written directly."""
    model, band = eager_model().train(), in_band(SAMPLES)
    optimiser = torch.optim.AdamW(model.parameters(), 2e-4)
    hertz = np.fft.rfftfreq(SAMPLES, 1 / RING.sample_rate)
    paths = torch.tensor(RING.responses(np.arange(360.0), hertz)).cfloat() * band
    secondary = torch.fft.rfft(torch.tensor(RING.secondary_path).float(), SAMPLES)

    def realization(azimuths):
        desired, noise = torch.fft.rfft(torch.randn(2, batch, 1, SAMPLES)) * paths[azimuths]
        return 0.3 * desired, noise + 0.03 * band * torch.randn(noise.shape, dtype=noise.dtype) * SAMPLES**0.5

    def step():
        azimuths = torch.randint(360, (2, batch))
        taps = eager_taps(model, torch.fft.irfft(sum(realization(azimuths))[:, :-1]), azimuths[0].deg2rad())
        control, (desired, noise) = torch.fft.rfft(taps, SAMPLES) * secondary, realization(azimuths)
        parts = noise[:, -1], noise[:, -1] + (control * noise[:, :-1]).sum(1)
        parts += desired[:, -1], (control * desired[:, :-1]).sum(1)
        before, after, kept, added = (torch.fft.irfft(part).square().sum(1) for part in parts)
        optimiser.zero_grad()
        (after / before + 0.1 * added / kept).mean().backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimiser.step()

    return step


def training(bench, name):
    recipe = load_recipe(name)
    stage = Stage(RING, recipe.scenes, SAMPLES / RING.sample_rate, torch.device("cpu"))
    scenes = SceneMaker(stage, split_sounds(Corpus.open())[0], count=recipe.batch, seed=(0,))
    learner = Learner(RING, 0.1, recipe, scenes.batch(recipe.batch))
    bench.call(
        f"Training step, `{name}` recipe",
        f"{recipe.batch} scenes of 0.5 s",
        lambda: learner.step(scenes.batch(recipe.batch, learner.dtype), 0, recipe.steps),
        "Plain PyTorch on waveforms",
        plain_step(recipe.batch),
    )


def run(bench):
    torch.set_num_threads(1)
    for seconds in (0.5, 4):
        one_bank(bench, seconds)
    training(bench, "default")
    training(bench, "paper")
