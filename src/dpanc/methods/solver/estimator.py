"""The solver as a `Method`."""

from dataclasses import dataclass

import numpy as np

from dpanc.analysis.covariance import Covariance, bin_frequencies, frame_length
from dpanc.bank import FilterBank
from dpanc.device import Device
from dpanc.directions import Keep
from dpanc.dsp.arrays import Array
from dpanc.dsp.stacks import diagonal
from dpanc.methods.base import Estimator, Method
from dpanc.methods.solver.equations import design_grid, solve_taps
from dpanc.methods.solver.scene import SceneModel
from dpanc.objective import SceneEstimate

TRACKING_SECONDS = 0.06
QUIET_KNEE = 15.0
EMPHASIS = 1.0
ROOM_EMPHASIS = 0.0
LONG=16
TRUST=1.0
DATA_EMPHASIS=1.0
LOG=[]


@dataclass(frozen=True)
class Solver(Method):
    """Objective (16), from the mixture and the device's responses. It needs no training and no error microphone."""

    name = "solver"
    keeps_several_directions = True
    tracks = True

    def estimator(self, device: Device, *, tracking: bool = False) -> Estimator:
        return _SolverEstimator(device, tracking)


class _SolverEstimator(Estimator):
    def __init__(self, device: Device, tracking: bool) -> None:
        self._device, self._tracking, self._grid = device, tracking, design_grid(device)
        rate = device.sample_rate
        self._references = Covariance(device, frame_length(device), memory=TRACKING_SECONDS * rate if tracking else None)
        self._with_ear: Covariance | None = None
        self._last_taps: Array | None = None

    @property
    def samples_needed(self) -> int:
        return 3 * self._references.frame // 2

    def feed(self, references: Array, error: Array | None = None) -> None:
        self._references.feed(references)
        if error is not None and not self._tracking:
            self._with_ear = self._with_ear or Covariance(self._device, LONG * self._grid)
            self._with_ear.feed(np.vstack([references, error]))

    def bank(self, keep: Keep, weight: float, working: Array) -> FilterBank:
        device, covariance = self._device, self._references.matrices()
        working = working & (diagonal(covariance).real.sum(axis=1) > 0)
        if not working.any():
            return FilterBank(np.zeros((device.channels, device.filter_length)), device, keep, Solver.name, weight)
        model = SceneModel(covariance if working.all() else covariance[np.ix_(working, working)], device, keep, working)
        n_fft = self._grid
        trust = 0
        if self._with_ear is not None:
            evidence = TRUST * (model.misfit * self._references.frames) ** 2
            trust = evidence / (1 + evidence)
            n_fft = self._with_ear.frame
        noise, desired = model.noise(n_fft, moving=self._tracking), model.desired(n_fft)
        loudness = desired[-1, -1].real.sum() / noise[-1, -1].real.sum()
        emphasis = EMPHASIS * (1 + (loudness / QUIET_KNEE) ** 2) * (1 + ROOM_EMPHASIS * model.misfit)
        if trust:
            data = self._with_ear.matrices()
            data = data * (diagonal(noise + desired)[:-1].real.sum() / diagonal(data)[:-1].real.sum())
            noise = (1 - trust) * noise + trust * data
            emphasis *= 1 + DATA_EMPHASIS * trust
        LOG.append((model.misfit, loudness, len(model._azimuths), trust))
        taps = solve_taps(device, noise, desired, weight * emphasis, n_fft=n_fft, working=working, start=self._last_taps)
        self._last_taps = taps if self._tracking else None
        scene = SceneEstimate(
            bin_frequencies(device, n_fft), noise.transpose(2, 0, 1), desired.transpose(2, 0, 1), model.noise_directions
        )
        return FilterBank(taps, device, keep, Solver.name, weight, scene)
