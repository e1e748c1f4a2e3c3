"""How far apart two directions must be for the ring to tell them apart: equation (31)."""

import numpy as np
from matplotlib.figure import Figure
from scipy.special import j0

from dpanc.device import Device
from dpanc.device.presets import RING_RADIUS
from dpanc.dsp.arrays import Array
from dpanc.experiments.section import Section
from dpanc.experiments.study import Study
from dpanc.report.style import MUTED, PALETTE, new_figure, plot_style

_PUBLISHED = {500: 36, 1000: 18, 1500: 12, 2000: 9}
_SPEED_OF_SOUND = 343.0


def run(study: Study, section: Section) -> None:
    frequencies, separations = np.array(list(_PUBLISHED), float), np.arange(0, 90.1, 0.25)
    chords = 2 * RING_RADIUS * np.sin(np.deg2rad(separations) / 2)
    ring = squared_coherence(study.device, separations, frequencies)
    circle = j0(2 * np.pi / _SPEED_OF_SOUND * np.outer(chords, frequencies)) ** 2
    section.figure(
        "separability",
        _draw(separations, ring, circle),
        "η² of the six microphones, averaged over the kept direction. Dotted: a continuous circle, J₀²(2κr sin(Δθ/2)).",
        ["frequency_hz", "separation", "six_microphones", "continuous_circle"],
        [[frequencies[f], separations[s], ring[s, f], circle[s, f]] for f, s in np.ndindex(ring.T.shape)],
    )
    section.table(
        "separability_scales",
        ["Frequency (Hz)", "Six microphones", "Continuous circle", "Published"],
        [
            [hertz, half_power(separations, of_ring), half_power(separations, of_circle), printed]
            for (hertz, printed), of_ring, of_circle in zip(_PUBLISHED.items(), ring.T, circle.T, strict=True)
        ],
        "The separation, in degrees, at which η² first falls to ½. It belongs to the array, whatever the method.",
    )


def squared_coherence(device: Device, separations: Array, frequencies: Array) -> Array:
    """(S, F): η² = |q(θ)ᴴ q(θ + Δθ)|² / (‖q(θ)‖² ‖q(θ + Δθ)‖²), averaged over θ."""

    def unit(azimuths: Array) -> Array:
        responses = device.responses(azimuths, frequencies)[:, :-1]
        return np.asarray(responses / np.linalg.norm(responses, axis=1, keepdims=True))

    overlaps = [(unit(np.array([kept])).conj() * unit(kept + separations)).sum(axis=1) for kept in range(0, 360, 5)]
    return np.asarray(np.mean(np.abs(overlaps) ** 2, axis=0))


def half_power(separations: Array, coherence: Array) -> float:
    """Where `coherence` first crosses ½."""
    below = int(np.argmax(coherence < 0.5))
    return float(np.interp(0.5, coherence[[below, below - 1]], separations[[below, below - 1]]))


@plot_style()
def _draw(separations: Array, ring: Array, circle: Array) -> Figure:
    figure = new_figure(8, 3.2)
    axes = figure.subplots()
    for hertz, of_ring, of_circle, colour in zip(_PUBLISHED, ring.T, circle.T, PALETTE, strict=False):
        axes.plot(separations, of_ring, color=colour, label=f"{hertz} Hz")
        axes.plot(separations, of_circle, ":", color=colour, linewidth=1.1)
    axes.axhline(0.5, color=MUTED, linewidth=0.9)
    axes.set(xlabel="Angle between the sources (°)", ylabel="η²", xticks=range(0, 91, 15))
    axes.legend()
    return figure
