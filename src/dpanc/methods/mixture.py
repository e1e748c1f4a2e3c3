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
from dpanc.dsp.arrays import Array
from dpanc.dsp.gram import Gram, ShiftSum, correlate
from dpanc.errors import InputError
from dpanc.methods.base import Observation, WholeObservationMethod

MAX_RATIO = 1e9  # beyond it, double precision no longer resolves the loading
MAX_UNKNOWNS = 1 << 16
_SETTLED = 1e-6  # the share of the secondary path's energy that may still be to come in the first row
_INTERPOLATION_SECONDS = 0.004


def require_ratio(name: str, ratio: float) -> None:
    """Refuse an eigenvalue ratio, r_β or r_f, that cannot be used."""
    if not 0 < ratio <= MAX_RATIO:
        raise InputError(f"{name} must be above 0 and at most {MAX_RATIO:g}, not {ratio}")


def convolve(signals: Array, taps: Array) -> Array:
    """The full convolution of (..., N) signals with (G,) taps."""
    length = signals.shape[-1] + len(taps) - 1
    n_fft = fft.next_fast_len(length, real=True)
    return np.asarray(fft.irfft(fft.rfft(signals, n_fft) * fft.rfft(taps, n_fft), n_fft)[..., :length])


def filtered_sound(sound: Array, device: Device, taps: int) -> tuple[Array, Array]:
    """From (K + 1, N) sound, the references through the secondary path and the error microphone, once it settles."""
    path = device.secondary_path
    settling = int(np.searchsorted(np.cumsum(path**2), (1 - _SETTLED) * np.sum(path**2)))
    if sound.shape[1] < (needed := settling + taps + device.filter_length):
        raise InputError(f"the recording is too short: at least {needed / device.sample_rate:.3f} s is needed")
    sound = sound.astype(np.float64)
    return convolve(sound[:-1], path)[:, settling : sound.shape[1]], sound[-1, settling:]


class MixtureFit:
    """Φ = R + βI and φ of one observation, with R = X̃ᵀX̃ / N, φ = X̃ᵀd / N and β = λ_max(R) / r_β.

    X̃ holds the N rows in which every tap has a sample. Each part is computed on first use, and kept.
    """

    def __init__(self, observation: Observation, r_beta: float, taps: int | None = None) -> None:
        if observation.error is None:
            raise InputError("this method needs the error microphone: pass error=, or --error-channel")
        self.observation, self.r_beta = observation, r_beta
        self.taps = taps or observation.device.filter_length
        if observation.device.channels * self.taps > MAX_UNKNOWNS:
            raise InputError(f"this method solves for at most {MAX_UNKNOWNS:,} taps in all: use fewer, or the solver")
        sound = np.vstack([observation.references, observation.error])
        self._filtered, self._error = filtered_sound(sound, observation.device, self.taps)
        # Every solution is free of the recording's level, and of the 1 / N.
        level = np.abs(self._filtered).max()
        self.silent = not level
        self._filtered /= level or 1
        self._error /= level or 1

    @cached_property
    def inverse(self) -> ShiftSum:
        """Φ⁻¹."""
        gram = Gram.of(self._filtered, self.taps)
        return gram.inverse(gram.largest_eigenvalue / self.r_beta)

    @cached_property
    def wiener(self) -> Array:
        """(K, L) taps −Φ⁻¹φ."""
        return np.asarray(-self.inverse.times(correlate(self._error[None], self._filtered, self.taps))[0])

    @cached_property
    def constraint(self) -> "Constraint":
        """C of the kept direction."""
        relative = relative_responses(self.observation)
        path = np.trim_zeros(self.observation.device.secondary_path, "b")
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


def relative_responses(observation: Observation) -> Array:
    """(K + 1, N) responses from the kept direction, relative to the working reference that hears it first.

    All are delayed alike by N / 2 samples, so that fractional delays are accurate; that leaves ‖C w‖ as it was.
    """
    device, rate = observation.device, observation.device.sample_rate
    reach = max(math.ceil(_INTERPOLATION_SECONDS * rate), device.filter_length // 2)
    if isinstance(device.field, FreeField):
        crossing = 2 * np.linalg.norm(device.field.positions, axis=1).max() / device.field.speed_of_sound
        reach = math.ceil((_INTERPOLATION_SECONDS + crossing) * rate)
    n_fft = 2 * fft.next_fast_len(4 * reach, real=True)
    responses = device.responses(observation.keep[0].centre, fft.rfftfreq(n_fft, 1 / rate))[0]
    responses = responses * np.append(observation.working, True)[:, None]
    arrivals = fft.fftshift(fft.irfft(responses[:-1] * responses[-1].conj(), 4 * n_fft), axes=1).argmax(axis=1)
    nearest = responses[np.where(observation.working, arrivals, np.inf).argmin()]
    power = np.abs(nearest) ** 2
    ratios = responses * nearest.conj() / np.maximum(power, 1e-3 * power.mean())  # a notch must not ring
    lags = np.arange(-reach, reach + 1)
    taper = np.sin(np.pi / 2 * np.minimum(2 - 2 * np.abs(lags) / (reach + 1), 1)) ** 2
    return np.asarray(fft.irfft(ratios)[:, lags] * taper)


@dataclass(frozen=True, kw_only=True)
class MixtureMethod(WholeObservationMethod):
    """A method that is a formula in Φ and φ. Methods with one `r_beta` can share a `MixtureFit`."""

    r_beta: float = 1e4
    needs_error_microphone = True

    def __post_init__(self) -> None:
        require_ratio("r_β", self.r_beta)

    @abstractmethod
    def solve(self, fit: MixtureFit) -> Array:
        """The taps, for a fit that is not silent."""

    @final
    def design(self, observation: Observation) -> FilterBank:
        return self.bank(MixtureFit(observation, self.r_beta))

    def bank(self, fit: MixtureFit) -> FilterBank:
        """The bank from a fit that was made with this method's `r_beta`."""
        seen = fit.observation
        taps = np.zeros((seen.device.channels, fit.taps)) if fit.silent else self.solve(fit)
        return FilterBank(taps * seen.working[:, None], seen.device, seen.keep, self.name)
