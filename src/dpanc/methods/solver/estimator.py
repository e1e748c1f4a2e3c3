"""The solver as a `Method`: it weighs a model of the scene against what the error microphone recorded."""

from dataclasses import dataclass

import numpy as np

from dpanc.analysis.covariance import Covariance, frame_length
from dpanc.bank import FilterBank
from dpanc.device import Device
from dpanc.directions import Keep
from dpanc.dsp.arrays import Array
from dpanc.dsp.stacks import diagonal, inverse, product, row_products
from dpanc.errors import InputError
from dpanc.methods.base import Estimator, Method
from dpanc.methods.solver.equations import Equations
from dpanc.methods.solver.scene import SceneModel, scene_estimate

KEPT_DIRECTION_NOTE = "nearly all the sound comes from the kept direction and is left alone, even if it is a noise"

_TRACKING_SECONDS = 0.06  # time constants with which the direction search, and a room's responses, are forgotten
_ROOM_SECONDS = 2.0
_LONG_FRAME = 4  # design grids; a room's correlations reach far beyond a short frame
_QUIET_RATIO = 15.0  # desired over noise power, beyond which there is less and less worth cancelling
_CAUTION = 4.0  # how λ grows with the model's misfit
_MIXTURE_CAUTION = 2.1  # and with trust in the mixture, which holds the desired sound too
_CROWD_CAUTION = 0.08  # and with each further noise, whose spectrum is harder to tell from the desired one
_SENSOR_MARGIN = 0.5  # extra sensor noise that is designed for, to cover what the model gets wrong
_USUAL_MISFIT = 0.003  # what sensor noise alone leaves
_FLOOR_MARGIN = 1.3  # on the misfit that the mixture has too, and so cannot mend
_MOST_FRAMES = 120  # beyond this the mixture's error is the desired sound in it, which no length removes
_LEAST_TRUST = 0.02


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
        self._device, self._tracking, self._equations = device, tracking, Equations(device)
        frame = frame_length(device)
        short, long = (
            seconds * device.sample_rate if tracking else None for seconds in (_TRACKING_SECONDS, _ROOM_SECONDS)
        )
        self._references = Covariance(device, frame, memory=short)
        self._with_ear = Covariance(device, frame, memory=short)
        self._mixture = Covariance(device, _LONG_FRAME * self._equations.grid, memory=long)
        self._ear_samples = 0
        self._model: SceneModel | None = None

    @property
    def samples_needed(self) -> int:
        return 3 * self._references.frame // 2

    def feed(self, references: Array, error: Array | None = None) -> None:
        self._references.feed(references)
        if error is not None:
            sound = np.vstack([references, error])
            self._mixture.feed(sound)
            self._ear_samples += len(error)
            if not self._tracking:
                self._with_ear.feed(sound)

    def adopt_secondary_path(self, path: Array) -> bool:
        self._equations.use_secondary_path(path)
        return True

    def bank(self, keep: Keep, weight: float, working: Array) -> FilterBank:
        device, covariance = self._device, self._references.matrices()
        device.field.require_served(np.array([sector.centre for sector in keep]))
        levels = diagonal(covariance).real.sum(axis=1)
        if not levels.max() < 1e100:
            raise InputError("the recording's values are too large to be sound: scale it to about ±1")
        working = working & (levels > 1e-100)
        if not working.any():
            return FilterBank(np.zeros((device.channels, device.filter_length)), device, keep, Solver.name, weight)
        heard = covariance if working.all() else covariance[np.ix_(working, working)]
        self._model = model = SceneModel(heard, device, keep, working, self._model if self._tracking else None)
        trust = self._trust(model, working)
        n_fft = self._mixture.frame if trust else self._equations.grid
        noise, desired = model.noise(n_fft, moving=self._tracking), model.desired(n_fft)
        directions = model.noise_directions
        loudness = desired[-1, -1].real.sum() / noise[-1, -1].real.sum()
        caution = (1 + (loudness / _QUIET_RATIO) ** 2) * (
            1 + (1 - trust) * _CAUTION * model.misfit + trust * _MIXTURE_CAUTION
        )
        caution *= 1 + _CROWD_CAUTION * max(len(directions) - 1, 0)
        if trust:
            mixture = self._mixture.matrices()
            scale = diagonal(noise)[:-1][working].real.sum() / diagonal(mixture)[:-1][working].real.sum()
            noise = (1 - trust) * noise + trust * scale * mixture
        padded = noise.copy()
        diagonal(padded)[:] += (1 - trust) * _SENSOR_MARGIN * model.sensor_noise(n_fft)
        taps = self._equations.solve(padded, desired, weight * caution, n_fft=n_fft, working=working)
        scene = scene_estimate(device, n_fft, noise, desired, directions)
        notes = (KEPT_DIRECTION_NOTE,) if model.kept_share > 0.95 else ()
        return FilterBank(taps, device, keep, Solver.name, weight, scene, notes)

    def _trust(self, model: SceneModel, working: Array) -> float:
        """The mixture's share in the noise statistics: it grows with its length, and with the model's error."""
        if self._ear_samples < self._mixture.frame or (self._tracking and not model.reverberant):
            return 0.0
        misfit = model.misfit if self._tracking else self._ear_misfit(model, working)
        frames = min(self._mixture.frames * self._mixture.frame / self._references.frame, _MOST_FRAMES)
        evidence = (max(misfit - _USUAL_MISFIT - _FLOOR_MARGIN * self._unpredictable(working), 0) * frames) ** 2
        return evidence / (1 + evidence) if evidence > _LEAST_TRUST else 0.0

    def _unpredictable(self, working: Array) -> float:
        """The share of the error microphone's power that no filter predicts, once there are frames enough to tell."""
        spare = 1 - np.count_nonzero(working) / self._mixture.frames
        if spare < 0.3:
            return 0.0
        heard = self._mixture.matrices()[np.ix_(*[np.append(working, True)] * 2)].copy(order="C")
        diagonal(heard)[:] += 1e-9 * diagonal(heard).real.max()
        return float((1 / inverse(heard)[-1, -1].real).sum() / heard[-1, -1].real.sum() / spare)

    def _ear_misfit(self, model: SceneModel, working: Array) -> float:
        """The share of the error microphone's power that the model fails to predict from the references."""
        channels, frame = np.ix_(*[np.append(working, True)] * 2), self._references.frame
        expected = (model.noise(frame, moving=False) + model.desired(frame))[channels]
        heard = np.ascontiguousarray(self._with_ear.matrices()[channels])
        row = inverse(np.ascontiguousarray(expected))[-1:]
        residual = row / row[0, -1].real  # the error of the best prediction is this row times the signals
        return float(row_products(product(residual, heard), residual).sum() / (heard[-1, -1].real.sum() + 1e-300))
