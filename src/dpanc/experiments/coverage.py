"""Figure 6: the kept direction ahead, and a new bank for the noise at each azimuth."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from dpanc.device import Device
from dpanc.dsp.arrays import Array
from dpanc.dsp.spectra import in_band
from dpanc.experiments.cases import Case, Cases, Layout
from dpanc.experiments.entrants import COLUMNS, PAPER_LABEL, PAPER_ORIGIN, Entrant
from dpanc.experiments.measures import ear_spectra, floored
from dpanc.experiments.section import Section
from dpanc.experiments.study import Study
from dpanc.report.style import PALETTE, compass, new_figure, plain, plot_style

AZIMUTHS = np.arange(0, 360, 7.5)
BANDS = (200, 500, 1000, 2000)
_NOISES = ("noise", "gaussian", "noise", "gaussian")
_METRICS = ("nr", "distortion")


def run(study: Study, section: Section) -> None:
    entrants = [study.solver(), study.network(), *study.own]
    add_coverage(study, section, name="fig6", device=study.device, entrants=entrants, published=(22.6, -9.6))


def add_coverage(
    study: Study,
    section: Section,
    *,
    name: str,
    device: Device,
    entrants: Sequence[Entrant],
    published: tuple[float, float],
) -> None:
    """The figure and its overall table for any device. `published` is the network's NR and distortion."""
    served, noises = device.field.serves(AZIMUTHS), _NOISES[: 1 if study.quick else None]
    layouts = tuple(
        Layout(f"{azimuth:g}°", noise=noise, keep=0.0, noise_azimuth=float(azimuth))
        for azimuth in AZIMUTHS[served]
        for noise in noises
    )
    results = study.evaluate(Cases(device, study.corpus, layouts, snr=-5, seed=study.seed), entrants, by_band)
    curves = {one: np.full((len(_METRICS), len(BANDS), len(AZIMUTHS)), np.nan) for one in entrants}
    for one, values in curves.items():
        for metric, band in np.ndindex(values.shape[:2]):
            values[metric, band, served] = results.point_means(
                one.label, f"{_METRICS[metric]} {BANDS[band]}", served.sum()
            )
        values[:] = (np.roll(values, 1, axis=-1) + values + np.roll(values, -1, axis=-1)) / 3
    section.figure(
        name,
        _draw(curves),
        f"Gaussian sound is kept at 0°, at −5 dB SNR, with {len(noises)} noise signal(s) at each azimuth. "
        "Octave bands, each averaged over three neighbouring azimuths. Further out is better.",
        [*COLUMNS, "band_hz", "noise_azimuth", *_METRICS],
        [
            [*one.columns, BANDS[band], AZIMUTHS[azimuth], *values[:, band, azimuth]]
            for one, values in curves.items()
            for band, azimuth in np.ndindex(values.shape[1:])
        ],
    )
    rows: list[list[object]] = [
        [
            one.label,
            *(results.spread(one.label, metric).mean for metric in _METRICS),
            results.failures(one.label),
            one.origin,
        ]
        for one in entrants
    ]
    rows.append([PAPER_LABEL, *published, None, PAPER_ORIGIN])
    caption = "Over the whole band and every azimuth, 0° included, in dB."
    section.table(f"{name}_overall", ["Method", "NR", "Distortion", "Failed", "Training"], rows, caption)
    section.failures(results)


def by_band(taps: Array, case: Case) -> dict[str, float]:
    """The three metrics, and the same in the octave around each of `BANDS` that the device's band reaches."""
    spectra = ear_spectra(taps, case)
    found = floored(spectra.scores())
    for centre in BANDS:
        if (bins := in_band(spectra.frequencies, (centre / 2**0.5, centre * 2**0.5))).any():
            found |= {f"{name} {centre}": value for name, value in floored(spectra.scores(bins)).items()}
    return found


@plot_style()
def _draw(curves: Mapping[Entrant, Array]) -> Figure:
    figure = new_figure(8, 3.7 * len(curves) + 0.3)
    panels = figure.subplots(len(curves), 2, subplot_kw={"projection": "polar"}, squeeze=False)
    radii = {one: values * [[[1]], [[-1]]] for one, values in curves.items()}
    everything = np.nan_to_num(list(radii.values()))
    angles = np.deg2rad(np.append(AZIMUTHS, 360))
    for row, (one, both) in zip(panels, radii.items(), strict=True):
        for column, (axes, title) in enumerate(zip(row, ("NR", "−distortion"), strict=True)):
            for centre, values, colour in zip(BANDS, both[column], PALETTE, strict=False):
                axes.plot(angles, np.append(values, values[0]), color=colour, linewidth=1.4, label=f"{centre} Hz")
            compass(axes)
            inner, outer = everything[:, column].min(initial=0), everything[:, column].max(initial=10)
            axes.set_rgrids(range(0, int(outer) + 10, 10), angle=195, fontsize=7.5)
            axes.set_ylim(5 * np.floor(inner / 5), 5 * np.ceil(outer / 5))
            axes.set_title(f"{plain(one.label)}: {title} (dB)", loc="center")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=len(BANDS))
    return figure
