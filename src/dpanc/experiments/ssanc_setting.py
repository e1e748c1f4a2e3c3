"""Why SSANC at the paper's r_f distorts less here, and what another r_β would gain the baselines."""

from dataclasses import replace
from itertools import chain

import numpy as np

from dpanc.device import FreeField
from dpanc.dsp.arrays import Array
from dpanc.dsp.gram import convolve
from dpanc.experiments.cases import Cases, Layout, paper_layouts
from dpanc.experiments.entrants import Entrant
from dpanc.experiments.frontier import nr_at
from dpanc.experiments.results import Spread
from dpanc.experiments.section import Section
from dpanc.experiments.study import Study
from dpanc.methods.mixture import Constraint, MixtureFit
from dpanc.methods.ssanc import Ssanc
from dpanc.methods.wiener import Wiener

_CAUSAL_TAPS = 64
_LOADINGS = (1e4, 3e4, 1e5)
_SWEEP = (20, 100, 500, 2000, 10_000, 50_000)
_DISTORTIONS = (-10, -20)


class CausalSsanc(Ssanc):
    """SSANC whose h_k are sinc delays that begin at lag 0, and so lose the half that comes before it."""

    def solve(self, *fits: MixtureFit) -> Array:
        fit, device = fits[0], fits[0].device
        assert isinstance(device.field, FreeField)
        leads = device.field.leads(np.array([fit.keep[0].centre]))[0] * device.sample_rate
        relative = np.sinc(np.arange(_CAUSAL_TAPS) - (leads.max() - leads)[:, None])
        filters = convolve(relative[:-1], device.secondary_path)
        return self.constrained(fit.wiener, Constraint(filters, relative[-1], fit.inverse))


def run(study: Study, section: Section) -> None:
    layouts = paper_layouts(study.corpus, 22 if study.quick else 330)
    _add_causes(study, section, layouts)
    _add_loadings(study, section, layouts)


def _add_causes(study: Study, section: Section, layouts: tuple[Layout, ...]) -> None:
    white = tuple(replace(layout, noise="gaussian") for layout in layouts)
    causal = Entrant("With causal h_k", CausalSsanc())
    rows: list[list[object]] = []
    for laid_out, entrants in (
        (layouts, [Entrant("As in Table III", Ssanc()), causal]),
        (white, [Entrant("With white noise", Ssanc())]),
        (white, [replace(causal, label="With both")]),
    ):
        results = study.evaluate(Cases(study.device, study.corpus, laid_out, seed=study.seed), entrants)
        rows += [[one, *(str(results.spread(one, name)) for name in ("nr", "distortion"))] for one in results.rows]
    section.text(
        "The loading ρ follows λ_max(R), so a given r_f binds harder the more the noise's power lies in a few bands. "
        "And the constraint protects the kept direction only as well as the h_k describe it: ours are delayed alike, "
        "which makes their fractional delays accurate. Compare methods along the frontier, not at one r_f."
    )
    section.table(
        "ssanc_setting",
        ["SSANC, r_f = 10,000", "NR", "Distortion"],
        [*rows, ["As published", "18.28 ± 3.64", "-19.14 ± 4.12"]],
        f"Mean ± sd in dB, on the first {len(layouts)} cases of Table III.",
    )


def _add_loadings(study: Study, section: Section, layouts: tuple[Layout, ...]) -> None:
    wieners = [Entrant.of(Wiener(r_beta=r_beta)) for r_beta in _LOADINGS]
    sweeps = [[Entrant.of(Ssanc(r_beta=r_beta, r_f=r_f)) for r_f in _SWEEP] for r_beta in _LOADINGS]
    cases = Cases(study.device, study.corpus, layouts, seed=study.seed)
    results = study.evaluate(cases, [*wieners, *chain(*sweeps)])
    rows = [
        [
            f"{r_beta:,.0f}",
            *(results.spread(wiener.label, name).mean for name in ("nr", "snr_out")),
            *(Spread.of(nr_at(results, sweep, distortion)).mean for distortion in _DISTORTIONS),
        ]
        for r_beta, wiener, sweep in zip(_LOADINGS, wieners, sweeps, strict=True)
    ]
    section.table(
        "ssanc_loading",
        [
            "r_β",
            "Wiener NR",
            "Its output SNR",
            *(f"SSANC NR at {distortion} dB distortion" for distortion in _DISTORTIONS),
        ],
        rows,
        "Means in dB on the same cases. Every other table uses the paper's r_β = 10,000.",
    )
