"""One bank from one observation, in scenes harder than the paper's."""

from dataclasses import dataclass, replace
from importlib.util import find_spec

import numpy as np

from dpanc.dsp.arrays import Array
from dpanc.experiments.cases import MIN_SEPARATION, Case, Cases, longest_bank, paper_layouts, sound_of
from dpanc.experiments.entrants import COLUMNS, Entrant
from dpanc.experiments.measures import floored
from dpanc.experiments.results import Spread
from dpanc.experiments.section import Section
from dpanc.experiments.study import Study
from dpanc.metrics import score
from dpanc.simulation import Hardware, Room, Scene, Source

_CASES, _QUICK_CASES = 66, 2


@dataclass(frozen=True)
class Condition:
    """Each reference's gain is off by up to `gain_error` dB, and the stated direction by up to `angle_error`°."""

    name: str
    noises: int = 1
    gain_error: float = 0.0
    angle_error: float = 0.0
    room: Room | None = None
    seconds: float = 0.5


CONDITIONS = (
    Condition("One noise"),
    Condition("Two noises", noises=2),
    Condition("Three noises", noises=3),
    Condition("Twelve noises", noises=12),
    Condition("Gains ±1 dB, direction ±5°", gain_error=1, angle_error=5),
    Condition("Room, RT60 0.3 s, 4 s heard", room=Room(), seconds=4),
)


@dataclass(frozen=True, eq=False)
class ConditionCases(Cases):
    """The main evaluation's cases under a condition."""

    condition: Condition = CONDITIONS[0]

    def __getitem__(self, index: int) -> Case:
        layout, device, condition = self.layouts[index], self.device, self.condition
        rng, (keep, first) = np.random.default_rng([self.seed, index, 2]), self.directions(index)
        others = keep + rng.uniform(MIN_SEPARATION, 360 - MIN_SEPARATION, condition.noises - 1)
        lead_in = longest_bank(device) + len(device.secondary_path)
        scene = Scene(
            device,
            Source(sound_of(self.corpus, layout.desired), keep),
            [Source(sound_of(self.corpus, layout.noise), azimuth) for azimuth in (first, *others)],
            snr=self.snr,
            duration=self.seconds + lead_in / device.sample_rate,
            room=condition.room,
            hardware=Hardware(gains=tuple(condition.gain_error * rng.uniform(-1, 1, device.channels))),
            seed=[self.seed, index, 1],
        )
        observed, scored = scene.realizations()
        stated = keep + condition.angle_error * rng.uniform(-1, 1)
        return Case(replace(layout, stated=stated), scene, lead_in, observed[lead_in:], scored)


class _Listening(Entrant):
    """An entrant that is given the error microphone though it could do without."""

    @property
    def hears_error(self) -> bool:
        return True


def direct_metrics(taps: Array, case: Case) -> dict[str, float]:
    """The three metrics, with the desired sound's direct path as what is to be kept."""
    return floored(score(taps, case.device, case.scored.noise, case.scored.direct, skip=case.lead_in))


def add_banks(study: Study, section: Section) -> None:
    listening = _Listening("Solver with the error microphone", "solver")
    entrants = [study.solver(), listening, study.network(), study.ssanc(), study.fxlms(), *study.own]
    layouts = paper_layouts(study.corpus, _QUICK_CASES if study.quick else _CASES)
    rows, numbers = [], []
    for condition in CONDITIONS:
        if condition.room and not find_spec("pyroomacoustics"):
            section.note("The room needs pyroomacoustics: run  pip install '.[rooms]'  in your dpanc checkout.")
            continue
        named = tuple(replace(layout, group=f"{condition}: {layout.group}") for layout in layouts)
        cases = ConditionCases(
            study.device, study.corpus, named, seed=study.seed, seconds=condition.seconds, condition=condition
        )
        results = study.evaluate(cases, entrants, direct_metrics)
        spreads = {one: [results.spread(one.label, name) for name in ("nr", "distortion")] for one in entrants}
        rows.append([condition.name, *(f"{nr.mean:z.1f} / {change.mean:z.1f}" for nr, change in spreads.values())])
        for one, pair in spreads.items():
            numbers += [[*one.columns, condition.name, *cell] for cell in (("nr", *pair[0]), ("distortion", *pair[1]))]
        for line in results.failure_notes():
            section.note(f"{condition.name}: {line}")
    section.table(
        "conditions_banks",
        ["One bank", *(one.label for one in entrants)],
        rows,
        f"NR / distortion in dB, means of {len(layouts)} cases of the main evaluation's groups at −10 dB SNR. Further "
        "noises are as loud as the first. In the room, distortion is that of the direct sound. SSANC and FxLMS hear "
        "the error microphone; the network and the first solver do not.",
    )
    section.numbers("conditions_banks_summary", [*COLUMNS, "condition", "metric", *Spread._fields], numbers)
