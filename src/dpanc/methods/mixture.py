"""What Wiener, SSANC and hear-through share: least squares on the mixture and the error microphone."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import final

import numpy as np
from scipy import fft

from dpanc.bank import FilterBank
from dpanc.device import Device, FreeField
from dpanc.directions import Keep
from dpanc.dsp.arrays import Array
from dpanc.dsp.gram import ShiftSum, convolve
from dpanc.errors import InputError
from dpanc.methods.base import Estimator, Method
from dpanc.methods.mixture_sums import MixtureSums

MAX_RATIO = 1e9  # beyond it, double precision no longer resolves the loading
_INTERPOLATION_SECONDS = 0.004


def require_ratio(name: str, ratio: float) -> None:
    """Refuse an eigenvalue ratio, r_β or r_f, that cannot be used."""
    if not 0 < ratio <= MAX_RATIO:
        raise InputError(f"{name} must be above 0 and at most {MAX_RATIO:g}, not {ratio}")


class MixtureFit:
    """Φ = R + βI and φ of one observation, with R = X̃ᵀX̃ / N, φ = X̃ᵀd / N and β = λ_max(R) / r_β.

    Each part is computed on first use, and kept. No solution depends on the 1 / N, so it is left out.
    """

    def __init__(self, sums: MixtureSums, keep: Keep, r_beta: float, working: Array | None = None) -> None:
        self.device, self.taps, self.keep, self.r_beta = sums.device, sums.taps, keep, r_beta
        self.working = np.ones(self.device.channels, bool) if working is None else working
        gram, cross = sums.totals()
        self._gram, self._cross = gram.scaled(self.working), cross * self.working[:, None]

    @property
    def silent(self) -> bool:
        return not self._gram.largest_eigenvalue

    @cached_property
    def inverse(self) -> ShiftSum:
        """Φ⁻¹."""
        return self._gram.inverse(self._gram.largest_eigenvalue / self.r_beta)

    @cached_property
    def wiener(self) -> Array:
        """(K, L) taps −Φ⁻¹φ."""
        return np.asarray(-self.inverse.times(self._cross[None])[0])

    @cached_property
    def constraint(self) -> "Constraint":
        """C of the kept direction."""
        relative = relative_responses(self.device, self.keep[0].centre, self.working)
        path = np.trim_zeros(self.device.secondary_path, "b")
        return Constraint(convolve(relative[:-1], path), relative[-1], self.inverse)


@dataclass(frozen=True, eq=False)
class Constraint:
    """C = [Conv(g * h_1) … Conv(g * h_K)]. C w is what taps w add at the ear for an impulse from the kept direction.

    Attributes:
        filters: (K, N), the g * h_k.
        direct: what that impulse brings to the ear by itself.
        inverse: Φ⁻¹.
    """

    filters: Array
    direct: Array
    inverse: ShiftSum

    @cached_property
    def coupling(self) -> Array:
        """Q = CΦ⁻¹Cᵀ."""
        return self.inverse.between_filters(self.filters)

    @cached_property
    def modes(self) -> tuple[Array, Array]:
        """The eigenvalues of Q, ascending, and its eigenvectors as columns."""
        return np.linalg.eigh(self.coupling)

    def response(self, taps: Array) -> Array:
        """C w."""
        return np.asarray(sum(map(np.convolve, taps, self.filters)))

    def taps_for(self, multipliers: Array) -> Array:
        """Φ⁻¹Cᵀ y, as (K, L) taps."""
        spread = np.stack([np.correlate(multipliers, row) for row in self.filters])
        return np.asarray(self.inverse.times(spread[None])[0])


def relative_responses(device: Device, azimuth: float, working: Array) -> Array:
    """(K + 1, N) responses from `azimuth`, relative to the working reference that hears it first.

    All are delayed alike by N / 2 samples, so that fractional delays are accurate; that leaves ‖C w‖ as it was.
    """
    rate = device.sample_rate
    reach = max(math.ceil(_INTERPOLATION_SECONDS * rate), device.filter_length // 2)
    if isinstance(device.field, FreeField):
        crossing = 2 * np.linalg.norm(device.field.positions, axis=1).max() / device.field.speed_of_sound
        reach = math.ceil((_INTERPOLATION_SECONDS + crossing) * rate)
    n_fft = 2 * fft.next_fast_len(4 * reach, real=True)
    responses = device.responses(azimuth, fft.rfftfreq(n_fft, 1 / rate))[0]
    responses = responses * np.append(working, True)[:, None]
    arrivals = fft.fftshift(fft.irfft(responses[:-1] * responses[-1].conj(), 4 * n_fft), axes=1).argmax(axis=1)
    nearest = responses[np.where(working, arrivals, np.inf).argmin()]
    power = np.abs(nearest) ** 2
    ratios = responses * nearest.conj() / np.maximum(power, 1e-3 * power.mean())  # a notch must not ring
    lags = np.arange(-reach, reach + 1)
    taper = np.sin(np.pi / 2 * np.minimum(2 - 2 * np.abs(lags) / (reach + 1), 1)) ** 2
    return np.asarray(fft.irfft(ratios)[:, lags] * taper)


@dataclass(frozen=True, kw_only=True)
class MixtureMethod(Method):
    """A method that is a formula in Φ and φ. Methods with one `r_beta` can share their `MixtureFit`s."""

    r_beta: float = 1e4
    needs_error_microphone = True

    def __post_init__(self) -> None:
        require_ratio("r_β", self.r_beta)

    def lengths(self, device: Device) -> tuple[int, ...]:
        """The filter lengths at which it needs a fit; the last is that of its bank."""
        return (device.filter_length,)

    @abstractmethod
    def solve(self, *fits: MixtureFit) -> Array:
        """The taps, from a fit for each of `lengths`. None of them is silent."""

    @final
    def estimator(self, device: Device, *, tracking: bool = False) -> Estimator:
        return _MixtureEstimator(self, device)

    @final
    def bank(self, *fits: MixtureFit) -> FilterBank:
        """The bank, from fits that were made with this method's `r_beta`."""
        last = fits[-1]
        taps = np.zeros((last.device.channels, last.taps)) if any(fit.silent for fit in fits) else self.solve(*fits)
        return FilterBank(taps * last.working[:, None], last.device, last.keep, self.name)


class _MixtureEstimator(Estimator):
    def __init__(self, method: MixtureMethod, device: Device) -> None:
        self._method, self._sums = method, [MixtureSums(device, taps) for taps in method.lengths(device)]

    @property
    def samples_needed(self) -> int:
        return max(sums.samples_needed for sums in self._sums)

    def feed(self, references: Array, error: Array | None = None) -> None:
        if error is None:
            raise InputError(f"method {self._method.name!r} needs the error microphone with every block")
        for sums in self._sums:
            sums.feed(np.vstack([references, error]))

    def bank(self, keep: Keep, weight: float, working: Array) -> FilterBank:
        return self._method.bank(*(MixtureFit(sums, keep, self._method.r_beta, working) for sums in self._sums))
