"""The paper's objective (16), from spectra. It runs on NumPy arrays and on torch tensors."""

from dataclasses import dataclass

from dpanc.dsp.arrays import Array, Tensor

EPSILON = 1e-12


def control_response(filters: Tensor, secondary: Tensor, sound: Tensor) -> Tensor:
    """What the loudspeaker adds at the ear, G Σ_k W_k X_k.

    `filters` is (..., K, F), `secondary` (F,) and `sound` (..., K + 1, F) with the error microphone last.
    Returns (..., F).
    """
    return secondary * (filters * sound[..., :-1, :]).sum(-2)


def energy(spectrum: Tensor) -> Tensor:
    """Σ |X|² over the last axis."""
    return (spectrum.real**2 + spectrum.imag**2).sum(-1)


def objective_terms(filters: Tensor, secondary: Tensor, noise: Tensor, desired: Tensor) -> tuple[Tensor, Tensor]:
    """The two ratios of (16): ‖d_n + X̃_n w‖² / a_n and ‖X̃_d w‖² / a_d, each (...).

    Shapes are those of `control_response`, with F the bins of the processing band.
    """
    residual = energy(noise[..., -1, :] + control_response(filters, secondary, noise))
    distortion = energy(control_response(filters, secondary, desired))
    return residual / (energy(noise[..., -1, :]) + EPSILON), distortion / (energy(desired[..., -1, :]) + EPSILON)


def objective(filters: Tensor, secondary: Tensor, noise: Tensor, desired: Tensor, *, weight: float) -> Tensor:
    """L(w) of (16), with `weight` as λ."""
    residual, distortion = objective_terms(filters, secondary, noise, desired)
    return residual + weight * distortion


@dataclass(frozen=True, eq=False)
class SceneEstimate:
    """The statistics that (16) needs, as a method found them.

    Attributes:
        frequencies: (F,) hertz, evenly spaced within the band.
        noise: (F, K + 1, K + 1) cross-spectra E[x xᴴ] of the noise, sensor noise included; error microphone last.
        desired: the same for the sound to keep, in the same units.
        noise_directions: degrees, strongest first.
    """

    frequencies: Array
    noise: Array
    desired: Array
    noise_directions: tuple[float, ...] = ()
