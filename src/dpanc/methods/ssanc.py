"""Analytical spatially selective ANC (Xiao, Xu and Zhao, JASA 153, 2023), with the target at the error microphone."""

from dataclasses import dataclass

import numpy as np

from dpanc.dsp.arrays import Array
from dpanc.methods.mixture import Constraint, MixtureFit, MixtureMethod, require_ratio


@dataclass(frozen=True, kw_only=True)
class Ssanc(MixtureMethod):
    """w = −Φ⁻¹φ + Φ⁻¹Cᵀ(Q + ρI)⁻¹CΦ⁻¹φ, with Q = CΦ⁻¹Cᵀ and ρ = λ_max(Q) / `r_f`.

    A larger `r_f` keeps the desired sound better and cancels less. It takes the place of λ, which is ignored.
    """

    r_f: float = 1e4
    name = "ssanc"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_ratio("r_f", self.r_f)

    def solve(self, *fits: MixtureFit) -> Array:
        return self.constrained(fits[0].wiener, fits[0].constraint)

    def constrained(self, wiener: Array, constraint: Constraint) -> Array:
        """The (K, L) taps −Φ⁻¹φ, corrected towards C w = 0."""
        values, vectors = constraint.modes
        multipliers = vectors @ (constraint.response(wiener) @ vectors / (values + values[-1] / self.r_f))
        return np.asarray(wiener - constraint.taps_for(multipliers))
