"""Why SSANC at the paper's r_f distorts less here: two things that the paper does not fix, changed one at a time."""

from dataclasses import replace

import numpy as np

from dpanc.device import FreeField
from dpanc.dsp.arrays import Array
from dpanc.dsp.gram import convolve
from dpanc.experiments.cases import Cases, paper_layouts
from dpanc.experiments.entrants import Entrant
from dpanc.experiments.section import Section
from dpanc.experiments.study import Study
from dpanc.methods.mixture import Constraint, MixtureFit
from dpanc.methods.ssanc import Ssanc

_CAUSAL_TAPS = 64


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
