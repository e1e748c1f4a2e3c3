"""A network with its loss and optimiser: one step at a time, and its state as named arrays."""

import copy
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from dpanc.device import Device
from dpanc.dsp.arrays import Array
from dpanc.errors import DpancError, InputError
from dpanc.methods.registry import import_object
from dpanc.training.loss import Objective, bank_statistics
from dpanc.training.model import Denormalised, PaperNetwork, to_taps
from dpanc.training.recipe import Recipe
from dpanc.training.scenes import Batch
from dpanc.training.soap import Soap


class DivergedError(DpancError):
    """The loss or its gradient is no longer finite."""


class Learner:
    """`examples` set the output's mean and scale. `weights`, as `weights()` gives them, replace the random start."""

    def __init__(
        self, device: Device, weight: float, recipe: Recipe, examples: Batch, weights: Mapping[str, Array] | None = None
    ) -> None:
        self._device, self._recipe, processor = device, recipe, examples.desired.device
        network = _make(recipe.network.factory, device.channels, device.filter_length, **recipe.network.options)
        self.model = Denormalised(network, *bank_statistics(examples, device, weight)).to(processor)
        if weights is not None:
            _adopt(self.model, weights)
        self._check_output(examples)
        # For export: its weights have the names that `weights()` gives.
        self.untrained = copy.deepcopy(self.model).cpu()
        if recipe.network.tie_time and isinstance(network, PaperNetwork):
            network.tie_time()
        self._loss = _make(recipe.loss.factory, device, weight, recipe.loss).to(processor)
        self._objective = Objective(device).to(processor)
        self.dtype = torch.bfloat16 if recipe.network.mixed_precision and _has_bfloat16(processor) else torch.float32
        self._optimiser = self._make_optimiser(network)
        self._forward: nn.Module = self.model

    def for_export(self) -> Denormalised:
        """`untrained`, in the quicker order of operations if time is tied."""
        model = copy.deepcopy(self.untrained)
        if isinstance(model.network, PaperNetwork):
            model.network.time_is_tied = self._recipe.network.tie_time
        return model

    def share_gradients(self) -> None:
        """From now on, average each step over all processes."""
        self._forward = nn.parallel.DistributedDataParallel(self.model)

    def step(self, batch: Batch, index: int, steps: int) -> float:
        """Take step `index` of `steps`, and give its loss. A step that is not finite is not taken."""
        settings = self._recipe.optimiser
        left = 1 - index / steps
        decay = left if settings.schedule == "linear" else math.sin(math.pi / 2 * left) ** 2
        for group in self._optimiser.param_groups:
            group["lr"] = settings.learning_rate * decay * min(1, (index + 1) / (settings.warmup_steps + 1))
        with torch.autocast(batch.direction.device.type, torch.bfloat16, enabled=self.dtype != torch.float32):
            spectra = self._forward.train()(batch.spectrogram, batch.direction)
        loss = self._loss(to_taps(spectra, self._device.filter_length), batch).mean()
        self._optimiser.zero_grad()
        (loss + 0 * loss * spectra[0, 0, 0, 0]).backward()  # so that a NaN loss reaches every process's gradient
        if not nn.utils.clip_grad_norm_(self.model.parameters(), settings.clip).isfinite():
            raise DivergedError(f"the loss is not finite at step {index + 1}")
        self._optimiser.step()
        return float(loss.detach())

    @torch.no_grad()
    def score(self, batch: Batch) -> Tensor:
        """(3, B): each scene's loss, and its NR and distortion in dB."""
        taps = to_taps(self.model.eval()(batch.spectrogram, batch.direction), self._device.filter_length)
        residual, distortion, _ = self._objective.ratios(self._objective.spectra(taps), batch)
        return torch.stack([self._loss(taps, batch), -10 * residual.log10(), 10 * (distortion + 1e-30).log10()])

    def weights(self) -> dict[str, Array]:
        """The plain network's parameters and buffers, with any tied weights written out."""
        state = {name: value for name, value in self.model.state_dict().items() if ".parametrizations." not in name}
        for name, module in self.model.named_modules():
            if parametrize.is_parametrized(module, "weight"):
                state[f"{name}.weight"] = module.weight
        return {name: _array(value) for name, value in state.items()}

    def state(self) -> dict[str, Array]:
        """Everything that the next step depends on."""
        arrays = {f"model/{name}": _array(value) for name, value in self.model.state_dict().items()}
        for index, moments in self._optimiser.state_dict()["state"].items():
            arrays |= {f"optimiser/{index}/{name}": _array(value) for name, value in moments.items()}
        return arrays

    def restore(self, arrays: Mapping[str, Array]) -> None:
        """The inverse of `state`. Other names are ignored."""
        self.model.load_state_dict({name: torch.tensor(arrays[f"model/{name}"]) for name in self.model.state_dict()})
        moments: dict[int, dict[str, Tensor]] = {}
        for _, index, name in (key.split("/") for key in arrays if key.startswith("optimiser/")):
            moments.setdefault(int(index), {})[name] = torch.tensor(arrays[f"optimiser/{index}/{name}"])
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})

    def _make_optimiser(self, network: nn.Module) -> torch.optim.Optimizer:
        settings = self._recipe.optimiser
        options: dict[str, Any] = {"lr": settings.learning_rate, "weight_decay": settings.weight_decay}
        if settings.name == "adamw":
            return torch.optim.AdamW(self.model.parameters(), fused=True, **options)
        # The output layer is (channel and part) × frequency × hidden unit: three small rotations, not one huge one.
        output = [network.output.weight] if isinstance(network, PaperNetwork) else []
        rest = [parameter for parameter in self.model.parameters() if not any(parameter is one for one in output)]
        shape = (2 * self._device.channels, self.model.bank_mean.shape[-1], -1)
        return Soap([{"params": rest}, {"params": output, "shape": shape}], dtype=self.dtype, **options)

    @torch.no_grad()
    def _check_output(self, examples: Batch) -> None:
        with _blamed_on(self._recipe.network.factory):
            found = self.model.network.eval()(examples.spectrogram[:2], examples.direction[:2])
        if found.shape[1:].numel() != self.model.bank_mean.numel():
            raise InputError(
                f"{self._recipe.network.factory} gives {tuple(found.shape[1:])} for each scene: "
                f"make it give {self.model.bank_mean.numel()} numbers, which are {tuple(self.model.bank_mean.shape)}"
            )


@contextmanager
def _blamed_on(factory: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, RuntimeError) as failure:
        raise InputError(f"{factory} failed: {failure}; see its arguments in docs/training.md") from failure


def _make(factory: str, *arguments: Any, **options: Any) -> nn.Module:
    make = import_object(factory)
    with _blamed_on(factory):
        made = make(*arguments, **options)
    if not isinstance(made, nn.Module):
        raise InputError(f"{factory} must give a torch.nn.Module, not {type(made).__name__}")
    return made


def _adopt(model: Denormalised, weights: Mapping[str, Array]) -> None:
    """Copy every layer whose shapes agree. Another number of channels or taps leaves the first or last one fresh."""
    own = model.state_dict()
    fits = {name for name, value in own.items() if name in weights and weights[name].shape == value.shape}
    misfits = {name.rpartition(".")[0] for name in own if name in weights and name not in fits}
    taken = {name: torch.tensor(weights[name]) for name in fits if name.rpartition(".")[0] not in misfits}
    if not any(name.startswith("network.") for name in taken):
        raise InputError("the starting model shares no layer with this recipe's network: leave out --init")
    model.load_state_dict(taken, strict=False)


def _has_bfloat16(processor: torch.device) -> bool:
    """Whether the hardware has it. Emulated, it is slower than single precision."""
    if processor.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return any(present for name, present in torch.cpu.get_capabilities().items() if name.endswith("bf16"))


def _array(value: Tensor) -> Array:
    return np.array(value.detach().cpu().numpy())
