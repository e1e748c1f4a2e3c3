"""The closed form (19). It is given the noise and the desired sound apart, which no device ever is."""

from dataclasses import dataclass

import numpy as np

from dpanc.device import Device
from dpanc.dsp.arrays import Array
from dpanc.errors import InputError
from dpanc.methods.base import Estimator, Method
from dpanc.methods.mixture import require_ratio
from dpanc.methods.mixture_sums import MixtureSums
from dpanc.objective import EPSILON


@dataclass(frozen=True, kw_only=True)
class Oracle(Method):
    """w = −(A + μI)⁻¹ X̃_nᵀ d_n / a_n, with A = X̃_nᵀX̃_n / a_n + λ X̃_dᵀX̃_d / a_d and μ = λ_max(A) / `r_mu`.

    Like every method it is fitted to one realization and scored on another, so it is no upper bound.
    """

    r_mu: float = 3e5
    name = "oracle"
    needs_error_microphone = True

    def __post_init__(self) -> None:
        require_ratio("r_μ", self.r_mu)

    def estimator(self, device: Device, *, tracking: bool = False) -> Estimator:
        raise InputError("the oracle needs separated components: it runs in evaluation only")

    def taps(self, device: Device, noise: Array, desired: Array, weight: float) -> Array:
        """(K, L) from the two components, each (K + 1, N) with the error microphone last."""
        (of_noise, cross), (of_desired, _) = (
            MixtureSums.of(part / np.sqrt(part[-1] @ part[-1] + EPSILON), device, device.filter_length).totals()
            for part in (noise.astype(float), desired.astype(float))
        )
        gram = of_noise + of_desired.scaled(np.full(device.channels, np.sqrt(weight)))
        return np.asarray(-gram.inverse(gram.largest_eigenvalue / self.r_mu).times(cross[None])[0])
