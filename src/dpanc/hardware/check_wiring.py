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

Changes: TypeAlias = tuple[tuple[int, ...], ...]  # each is one channel to invert, or two to swap

_LEAST_FRAMES = 6
_MOST_VALUES = 1 << 16  # pairs of channels times bins
_STEP = 4.0
_FLOOR = 0.02  # of misfit: what finite recordings and imperfect responses leave anyway
_COST_OF_A_CHANGE = 1.1
_AS_GOOD = 1.09
_MOST_TRIALS = 200
_CONVINCING = 0.85
_POOR_FIT = 0.5


@dataclass(frozen=True)
class Faults:
    """Pairs of channels which, exchanged in turn, put a recording in the device's order; and its inverted channels."""

    swapped: tuple[tuple[int, int], ...] = ()
    inverted: tuple[int, ...] = ()

    def described(self, names: tuple[str, ...]) -> list[str]:
        swaps = [f"{names[first]} and {names[second]} are swapped" for first, second in self.swapped]
        return swaps + [f"{names[channel]} is inverted" for channel in self.inverted]


@dataclass(frozen=True)
class Wiring:
    """Channels are numbered as the device's references, with the error microphone after them.

    Attributes:
        rivals: other faults that explain the recording as well, as a mirror image does in a symmetric array.
        undecided: pairs whose swap would fit about as well, so that this recording cannot rule it out.
        misfit: the share of the coherence that no mix of directions explains, with the faults undone.
    """

    dead: tuple[int, ...]
    faults: Faults
    rivals: tuple[Faults, ...]
    undecided: tuple[tuple[int, int], ...]
    clipped: tuple[int, ...]
    misfit: float

    def findings(self, device: Device) -> list[str]:
        """One line for each fault."""
        names = (*device.channel_names, "the error microphone")
        lines = [f"{names[k]} is dead. Check its microphone and cable." for k in self.dead]
        if self.faults.described(names):
            either = "; or else ".join(" and ".join(faults.described(names)) for faults in (self.faults, *self.rivals))
            settle = " A recording of sound from another direction may tell which." * bool(self.rivals)
            lines.append(f"{either}. Check the wiring.{settle}")
        lines += [f"{names[k]} clips. Record at a lower gain." for k in self.clipped]
        if self.misfit > _POOR_FIT:
            lines.append(
                "The recording does not fit the device, so other faults may be hidden. Record one broadband source "
                "a metre or two away, and check the order of the channels."
            )
        return lines

    def caveats(self, device: Device) -> list[str]:
        """A line on what the recording cannot show, if there is such a thing."""
        names = (*device.channel_names, "the error microphone")
        pairs = ", or of ".join(f"{names[first]} and {names[second]}" for first, second in self.undecided[:6])
        pairs += ", or of others" * (len(self.undecided) > 6)
        return [f"This recording would not show a swap of {pairs}. Sound from another direction may."] * bool(pairs)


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
    bins = slice(None, None, -(-matrices.shape[-1] // min(max(_MOST_VALUES // len(live) ** 2, 8), 96)))
    coherence = _coherence(matrices[np.ix_(live, live)][..., bins])
    related = ~_only_hiss(coherence, covariance.frames)
    live = live[related]
    responses = device.responses(device.field.directions(_STEP), covariance.frequencies[bins])[:, live]
    explanations: list[Changes] = [()]
    undecided, misfit = [], 0.0
    if len(live) > 1:
        fit = _Fit(coherence[np.ix_(related, related)], responses)
        explanations, misfit = _search(fit)
        undecided = [
            (int(live[first]), int(live[second])) for first, second in _undecided(fit, explanations[0], misfit)
        ]
    best, *rivals = (_faults(changes, live) for changes in explanations)
    dead, clipped = np.setdiff1d(np.arange(len(working)), live).tolist(), np.flatnonzero(health.clipped).tolist()
    return Wiring(tuple(dead), best, tuple(rivals), tuple(undecided), tuple(clipped), misfit)


def _coherence(matrices: Array) -> Array:
    """(C, C, F), with zeros on the diagonal."""
    levels = np.sqrt(np.einsum("kkf->kf", matrices).real) + 1e-150
    return np.asarray(matrices / levels / levels[:, None] * (1 - np.eye(len(levels)))[..., None])


def _only_hiss(coherence: Array, frames: float) -> Array:
    """Which channels are no more coherent with any other than chance makes them, while most are."""
    shared = np.quantile(np.max(np.abs(coherence) ** 2, axis=1), 0.95, axis=1)
    chance = (3 + np.log(len(coherence))) / frames
    return np.asarray((shared < np.clip(2 * chance, 0.1, 0.5)) & (np.median(shared) > 0.8))


def _search(fit: "_Fit") -> tuple[list[Changes], float]:
    """A beam search. It gives the changes that explain the recording best, any that do as well, and the misfit."""
    count = fit.channels
    candidates = [change for size in (1, 2) for change in combinations(range(count), size)]
    as_wired = fit.misfit(())
    costs: dict[Changes, float] = {(): as_wired + _FLOOR}
    beam: list[Changes] = [()]
    seen = {_outcome((), count)}
    for depth in range(1, count + 1):
        if _FLOOR * _COST_OF_A_CHANGE**depth > min(*costs.values(), _CONVINCING * costs[()]):
            break
        fresh = []
        for changes in ((*earlier, change) for earlier in beam for change in candidates):
            if (outcome := _outcome(changes, count)) not in seen:
                seen.add(outcome)
                fresh.append(changes)
                costs[changes] = (fit.misfit(changes) + _FLOOR) * _COST_OF_A_CHANGE**depth
        beam = sorted(fresh, key=costs.__getitem__)[: max(_MOST_TRIALS // len(candidates), 1)]
        if len(min(costs, key=costs.__getitem__)) < depth - 1:
            break
    ranked = sorted(costs, key=costs.__getitem__)
    if (misfit := fit.misfit(ranked[0])) > _POOR_FIT or costs[ranked[0]] > _CONVINCING * costs[()]:
        return [()], as_wired
    return [changes for changes in ranked[:4] if costs[changes] < _AS_GOOD * costs[ranked[0]]], misfit


def _undecided(fit: "_Fit", best: Changes, misfit: float) -> list[tuple[int, int]]:
    """The swaps that, on top of the `best` changes, would have been too slight for the search to report."""
    pairs = combinations(range(fit.channels), 2)
    bound = (misfit + _FLOOR) * _COST_OF_A_CHANGE / _CONVINCING - _FLOOR
    return [pair for pair in pairs if fit.misfit((*best, pair)) < bound]


def _faults(changes: Changes, live: Array) -> Faults:
    order, signs = _applied(changes, len(live))
    inverted = order[signs * (-1 if np.sum(signs < 0) > len(live) / 2 else 1) < 0]
    swapped = tuple((int(live[change[0]]), int(live[change[1]])) for change in changes if len(change) == 2)
    return Faults(swapped, tuple(sorted(live[inverted].tolist())))


def _outcome(changes: Changes, count: int) -> bytes:
    """The same for changes that come to the same. Inverting every channel changes nothing."""
    order, signs = _applied(changes, count)
    return bytes(((order + 1) * signs * signs[0]).tobytes())


def _applied(changes: Changes, count: int) -> tuple[Array, Array]:
    """For each of the device's microphones, the recording's channel that holds it and that channel's sign."""
    order, signs = np.arange(count), np.ones(count)
    for change in map(list, changes):
        order[change], signs[change] = order[change[::-1]], signs[change[::-1]] * (-1 if len(change) == 1 else 1)
    return order, signs


class _Fit:
    """Non-negative least squares of coherences (C, C, F) on the phases of the device's responses (A, C, F)."""

    def __init__(self, coherence: Array, responses: Array) -> None:
        self.channels, phases = len(coherence), np.exp(1j * np.angle(responses))
        self._rows, self._columns = np.triu_indices(len(coherence), 1)
        strength = np.sqrt(np.mean(np.abs(coherence[self._rows, self._columns]) ** 2, axis=0))
        # Bins that hold little but sensor noise count for little.
        self._coherence = (coherence * strength).astype(np.complex64)
        atoms = (phases[:, self._rows] * phases[:, self._columns].conj() * strength**2).astype(np.complex64)
        self._atoms = np.ascontiguousarray(atoms).reshape(len(atoms), -1).view(np.float32)
        gram = (self._atoms @ self._atoms.T).astype(float)
        self._root = np.linalg.cholesky(gram + (1e-4 * gram.max() + 1e-300) * np.eye(len(gram))).T
        self._whitening = np.linalg.inv(self._root.T)

    def misfit(self, changes: Changes) -> float:
        order, signs = _applied(changes, self.channels)
        flips = (signs[self._rows] * signs[self._columns]).astype(np.float32)[:, None]
        target = np.ascontiguousarray(self._coherence[order[self._rows], order[self._columns]] * flips)
        flat = target.ravel().view(np.float32)
        projected = self._whitening @ (self._atoms @ flat)
        left = nnls(self._root, projected, maxiter=30 * len(projected))[1]
        return max(1 - float(projected @ projected - left**2) / (float(flat @ flat) + 1e-300), 0)
