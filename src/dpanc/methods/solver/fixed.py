"""A bank designed with no recording, for products that have no host processor."""

import numpy as np

from dpanc.analysis.covariance import bin_frequencies
from dpanc.analysis.diffuse import from_directions
from dpanc.bank import FilterBank
from dpanc.device import Device
from dpanc.directions import Directions, Keep, as_sectors
from dpanc.dsp.arrays import Array
from dpanc.dsp.stacks import diagonal
from dpanc.methods.design import DEFAULT_WEIGHT
from dpanc.methods.solver.equations import Equations
from dpanc.methods.solver.estimator import Solver
from dpanc.methods.solver.scene import SECTOR_STEP, scene_estimate

SENSOR_NOISE = 1e-3  # of each microphone's power, as in the paper


def design_fixed(
    device: Device, *, keep: Directions, noise_from: Directions | None = None, weight: float = DEFAULT_WEIGHT
) -> FilterBank:
    """Minimise (16) for white noise spread over `noise_from`, by default all round, and white sound from `keep`."""
    sectors = as_sectors(keep)
    Solver().check(sectors, weight)
    equations = Equations(device)
    frequencies = bin_frequencies(device, equations.grid)
    noisy = device.field.directions(SECTOR_STEP) if noise_from is None else _spread(as_sectors(noise_from))
    noise, desired = (from_directions(device, azimuths, frequencies) for azimuths in (noisy, _spread(sectors)))
    diagonal(noise)[:] += SENSOR_NOISE * diagonal(noise).mean(axis=1, keepdims=True)
    taps = equations.solve(noise, desired, weight, n_fft=equations.grid, working=np.ones(device.channels, dtype=bool))
    return FilterBank(taps, device, sectors, "fixed", weight, scene_estimate(device, equations.grid, noise, desired))


def _spread(sectors: Keep) -> Array:
    return np.concatenate([sector.azimuths(SECTOR_STEP) for sector in sectors])
