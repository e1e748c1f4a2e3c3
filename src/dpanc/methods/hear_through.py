"""Hear-through: cancel everything, then play the kept direction back through the loudspeaker, late."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from dpanc.device import Device
from dpanc.dsp.arrays import Array
from dpanc.errors import InputError
from dpanc.methods.mixture import MixtureFit, MixtureMethod, require_ratio

BEAMFORMER_LENGTH = 1.5  # times the device's filter length: 384 taps on the ring
_BAND_EDGE = 1.1  # the play-back's cut-off over the top of the band


@dataclass(frozen=True, kw_only=True)
class HearThrough(MixtureMethod):
    """The Wiener bank plus a least-squares beamformer that is half as long again.

    The beamformer minimises bᵀΦb + ‖C b − t‖² / ρ, so b = Φ⁻¹Cᵀ(Q + ρI)⁻¹t. The target t is the kept direction's own
    response at the ear, `delay` seconds late and limited to the band, and ρ is Q's mean eigenvalue over `fidelity`.
    """

    delay: float = 0.004
    fidelity: float = 1e3
    name = "hear-through"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_ratio("the fidelity", self.fidelity)

    def lengths(self, device: Device) -> tuple[int, ...]:
        longer = round(BEAMFORMER_LENGTH * device.filter_length)
        if not 0 <= self.delay * device.sample_rate < longer:
            limit = longer / device.sample_rate
            raise InputError(f"the delay must be in seconds and under the beamformer's {limit:g}, not {self.delay}")
        return device.filter_length, longer

    def solve(self, *fits: MixtureFit) -> Array:
        fit, longer = fits
        device = fit.device
        constraint = longer.constraint
        order, lag = len(constraint.coupling), round(self.delay * device.sample_rate)
        cutoff = min(2 * _BAND_EDGE * device.band[1] / device.sample_rate, 1)
        late_low_pass = cutoff * np.sinc(cutoff * np.arange(-lag, lag + 1)) * np.hanning(2 * lag + 3)[1:-1]
        target = np.convolve(np.pad(constraint.direct, (0, order)), late_low_pass)[:order]
        loaded = constraint.coupling + np.trace(constraint.coupling) / order / self.fidelity * np.eye(order)
        taps = constraint.taps_for(linalg.cho_solve(linalg.cho_factor(loaded), target))
        taps[:, : fit.taps] += fit.wiener
        return taps
