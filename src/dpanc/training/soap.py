"""SOAP (Vyas and others, arXiv 2409.11321): AdamW in the eigenbasis of the gradients' Kronecker factors."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_BETAS = (0.95, 0.99)
_LONGEST_ROTATED = 1024
_STATISTICS_EVERY = 4
_BASIS_EVERY = 40
_STATISTICS_KEPT = 0.95


class Soap(torch.optim.Optimizer):
    """Each parameter is rotated along every axis of its group's `shape`; by default, (outputs, everything else).

    Vectors get plain AdamW. Each step's rotations are in the precision `dtype`. The state holds tensors only.
    """

    def __init__(self, groups: Iterable[Any], *, lr: float, weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay, "betas": _BETAS, "shape": None})
        self._dtype = dtype

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    shape = group["shape"] or ((len(parameter), -1) if parameter.ndim > 1 else (-1,))
                    update = _direction(
                        parameter.grad.reshape(shape), self.state[parameter], group["betas"], self._dtype
                    )
                    if parameter.ndim > 1:
                        parameter.mul_(1 - group["lr"] * group["weight_decay"])
                    parameter.sub_(update.reshape(parameter.shape), alpha=group["lr"])


def _direction(gradient: Tensor, state: dict[str, Tensor], betas: tuple[float, float], dtype: torch.dtype) -> Tensor:
    axes = [axis for axis, size in enumerate(gradient.shape) if gradient.ndim > 1 and size <= _LONGEST_ROTATED]
    if not state:
        state.update(step=torch.zeros(()), mean=torch.zeros_like(gradient), square=torch.zeros_like(gradient))
        for axis in axes:
            state[f"basis{axis}"] = torch.eye(gradient.shape[axis], device=gradient.device)
            state[f"factor{axis}"] = torch.zeros_like(state[f"basis{axis}"])
    step = int(state["step"].add_(1))
    bases = {axis: state[f"basis{axis}"].to(dtype) for axis in axes}
    rotated = gradient.to(dtype)
    for axis in axes:
        rotated = _rotate(rotated, bases[axis], axis)
    rotated = rotated.float()
    state["mean"].lerp_(rotated, 1 - betas[0])
    state["square"].mul_(betas[1]).addcmul_(rotated, rotated, value=1 - betas[1])
    correction = (1 - betas[1] ** step) ** 0.5 / (1 - betas[0] ** step)
    update = state["square"].add(1e-24).rsqrt_().mul_(state["mean"]).mul_(correction).to(dtype)
    for axis in axes:
        update = _rotate(update, bases[axis].T, axis)
        if step % _STATISTICS_EVERY == 0:
            rows = gradient.movedim(axis, 0).flatten(1)
            state[f"factor{axis}"].addmm_(rows, rows.T, beta=_STATISTICS_KEPT, alpha=1 - _STATISTICS_KEPT)
        if step % _BASIS_EVERY == 0:
            _renew_basis(state, axis)
    return update


def _renew_basis(state: dict[str, Tensor], axis: int) -> None:
    """Move to the factor's eigenvectors, and carry both moments along."""
    factor = state[f"factor{axis}"].double()
    basis = torch.linalg.eigh(factor / (factor.trace() + 1e-300)).eigenvectors.float().contiguous()
    change = state[f"basis{axis}"].T @ basis
    state["mean"] = _rotate(state["mean"], change, axis)
    state["square"] = _rotate(state["square"], change**2, axis)
    state[f"basis{axis}"] = basis


def _rotate(tensor: Tensor, basis: Tensor, axis: int) -> Tensor:
    """The coordinates of `tensor` in the columns of `basis`, along one axis."""
    if axis == tensor.ndim - 1:
        return tensor @ basis
    stacked = tensor.reshape(tensor.shape[:axis].numel(), len(basis), -1)
    return torch.bmm(basis.T.expand(len(stacked), -1, -1), stacked).reshape(tensor.shape)
