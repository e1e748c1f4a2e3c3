"""Conventional ANC: cancel everything at the error microphone, the desired sound too."""

from dpanc.dsp.arrays import Array
from dpanc.methods.mixture import MixtureFit, MixtureMethod


class Wiener(MixtureMethod):
    """w = −Φ⁻¹φ, with Φ = R + βI and β = λ_max(R) / `r_beta`. It ignores the kept direction and λ."""

    name = "wiener"
    keeps_several_directions = True

    def solve(self, *fits: MixtureFit) -> Array:
        return fits[0].wiener
