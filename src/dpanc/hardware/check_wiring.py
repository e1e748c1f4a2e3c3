"""Dead, swapped and inverted channels, from a recording of ordinary sound.

Any sound field gives coherences that are a positive mix of the device's responses to single directions. A wiring fault
breaks that, and undoing it mends it.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import nnls

from dpanc.analysis.covariance import Covariance, frame_length
from dpanc.analysis.health import ChannelHealth, working_channels
from dpanc.analysis.intake import checked_blocks
from dpanc.device import Device
from dpanc.dsp.arrays import Array
from dpanc.errors import InputError

Change: TypeAlias = tuple[int, ...]  # one channel to invert, or two to swap

_LEAST_FRAMES = 6
_MOST_VALUES = 1 << 16  # pairs of channels times bins
_STEP = 4.0
_FLOOR = 0.02  # of misfit: what finite recordings and imperfect responses leave anyway
_WORTH_A_STEP = 0.9
_CONVINCING = 0.6
_POOR_FIT = 0.5


@dataclass(frozen=True)
class Wiring:
    """Channels are numbered as the device's references, with the error microphone after them.

    Attributes:
        swapped: pairs of channels which, exchanged in turn, put the recording in the device's order.
        misfit: the share of the coherence that no mix of directions explains, with the faults undone.
    """

    dead: tuple[int, ...]
    swapped: tuple[tuple[int, int], ...]
    inverted: tuple[int, ...]
    clipped: tuple[int, ...]
    misfit: float

    def findings(self, device: Device) -> list[str]:
        """One line for each fault."""
        names = (*device.channel_names, "the error microphone")
        lines = [f"{names[k]} is dead. Check its microphone and cable." for k in self.dead]
        lines += [f"{names[i]} and {names[j]} are swapped. Exchange them, or use --channels." for i, j in self.swapped]
        lines += [f"{names[k]} is inverted. Check its polarity." for k in self.inverted]
        lines += [f"{names[k]} clips. Record at a lower gain." for k in self.clipped]
        if self.misfit > _POOR_FIT:
            lines.append(
                "The recording does not fit the device, so other faults may be hidden. Record one broadband source "
                "a metre or two away, and check the order of the channels."
            )
        return lines


def check_wiring(
    references: ArrayLike | Iterable[ArrayLike],
    sample_rate: float,
    device: Device,
    *,
    error: ArrayLike | Iterable[ArrayLike] | None = None,
) -> Wiring:
    """Look for faults in a recording. The arguments are those of `design`."""
    health, covariance = ChannelHealth(device.channels), Covariance(device, frame_length(device))
    for block in checked_blocks(references, sample_rate, device, error=error, health=health):
        covariance.feed(block)
    if covariance.frames < _LEAST_FRAMES:
        raise InputError("the recording is too short to check the channels: give at least a quarter of a second")
    matrices = covariance.matrices()
    swing = np.sqrt(np.einsum("kkf->k", matrices).real)
    if not swing.any():
        raise InputError("the recording is silent in the device's band: record some sound")
    working = working_channels(swing)
    working[: device.channels] &= health.working
    live = np.flatnonzero(working)
    changes, unrelated, misfit = _search(matrices[np.ix_(live, live)], covariance, device, live)
    order, signs = _applied(changes, len(live))
    inverted = order[signs * (-1 if np.sum(signs < 0) > len(live) / 2 else 1) < 0]
    return Wiring(
        tuple(sorted([*np.flatnonzero(~working).tolist(), *live[unrelated].tolist()])),
        tuple((int(live[change[0]]), int(live[change[1]])) for change in changes if len(change) == 2),
        tuple(sorted(live[inverted].tolist())),
        tuple(np.flatnonzero(health.clipped).tolist()),
        misfit,
    )


def _search(matrices: Array, covariance: Covariance, device: Device, live: Array) -> tuple[list[Change], Array, float]:
    """The changes that make the recording fit, the channels that hear nothing of the others, and the misfit."""
    count = len(live)
    if count < 2:
        return [], np.zeros(count, bool), 0.0
    bins = slice(None, None, -(-matrices.shape[-1] // min(max(_MOST_VALUES // count**2, 8), 96)))
    levels = np.sqrt(np.einsum("kkf->kf", matrices[..., bins]).real) + 1e-300
    coherence = matrices[..., bins] / levels / levels[:, None] * (1 - np.eye(count))[..., None]
    # A microphone that gives only its own hiss is as coherent with the others as chance makes it.
    shared = np.quantile(np.max(np.abs(coherence) ** 2, axis=1), 0.95, axis=1)
    chance = (3 + np.log(count)) / covariance.frames
    unrelated = (shared < min(max(2 * chance, 0.1), 0.5)) & (np.median(shared) > 0.8)
    coherence[unrelated], coherence[:, unrelated] = 0, 0
    responses = device.responses(device.field.directions(_STEP), covariance.frequencies[bins])[:, live]
    fit = _Fit(coherence, np.exp(1j * np.angle(responses)) * ~unrelated[:, None])
    candidates = [change for size in (1, 2) for change in combinations(np.flatnonzero(~unrelated).tolist(), size)]
    changes: list[Change] = []
    best = as_wired = fit.misfit([])
    while len(changes) < count:
        misfit, change = min((fit.misfit([*changes, change]), change) for change in candidates)
        if misfit + _FLOOR > _WORTH_A_STEP * (best + _FLOOR):
            break
        changes, best = [*changes, change], misfit
    if best > _POOR_FIT or best + _FLOOR > _CONVINCING * (as_wired + _FLOOR):
        return [], unrelated, as_wired
    return changes, unrelated, best


def _applied(changes: list[Change], count: int) -> tuple[Array, Array]:
    """For each of the device's microphones, the recording's channel that holds it and that channel's sign."""
    order, signs = np.arange(count), np.ones(count)
    for change in map(list, changes):
        order[change], signs[change] = order[change[::-1]], signs[change[::-1]] * (-1 if len(change) == 1 else 1)
    return order, signs


class _Fit:
    """Non-negative least squares of coherences (C, C, F) on the phases (A, C, F) of the device's responses."""

    def __init__(self, coherence: Array, phases: Array) -> None:
        self._rows, self._columns = np.triu_indices(len(coherence), 1)
        strength = np.sqrt(np.mean(np.abs(coherence[self._rows, self._columns]) ** 2, axis=0))
        # Bins that hold little but sensor noise count for little.
        self._coherence = (coherence * strength).astype(np.complex64)
        atoms = (phases[:, self._rows] * phases[:, self._columns].conj() * strength**2).astype(np.complex64)
        self._atoms = np.ascontiguousarray(atoms).reshape(len(atoms), -1).view(np.float32)
        gram = (self._atoms @ self._atoms.T).astype(float)
        self._root = np.linalg.cholesky(gram + (1e-4 * gram.max() + 1e-300) * np.eye(len(gram))).T
        self._whitening = np.linalg.inv(self._root.T)

    def misfit(self, changes: list[Change]) -> float:
        order, signs = _applied(changes, len(self._coherence))
        flips = (signs[self._rows] * signs[self._columns]).astype(np.float32)[:, None]
        target = np.ascontiguousarray(self._coherence[order[self._rows], order[self._columns]] * flips)
        flat = target.ravel().view(np.float32)
        projected = self._whitening @ (self._atoms @ flat)
        left = nnls(self._root, projected, maxiter=30 * len(projected))[1]
        return max(1 - float(projected @ projected - left**2) / (float(flat @ flat) + 1e-300), 0)
