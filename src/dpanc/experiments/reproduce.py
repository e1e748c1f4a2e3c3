"""Every table and figure of the paper, as one report and as files."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from types import MappingProxyType

from dpanc.device import Device
from dpanc.errors import InputError
from dpanc.experiments.cases import paper_layouts
from dpanc.experiments.entrants import Entrant, models_in
from dpanc.experiments.held_out import unseen_by
from dpanc.experiments.retraining import Retraining
from dpanc.experiments.runner import Progress, Runner, no_progress
from dpanc.experiments.section import Section
from dpanc.experiments.store import open_store
from dpanc.experiments.study import Study
from dpanc.experiments.workers import workers
from dpanc.formats.files import PathLike
from dpanc.methods.network import SHIPPED
from dpanc.methods.registry import MethodLike
from dpanc.report.page import Page
from dpanc.simulation import Corpus, Recordings

# By name: the module whose `run(study, section)` makes the item, and its heading.
ITEMS = MappingProxyType(
    {
        "table3": ("table3", "Table III: the main evaluation"),
        "fig4": ("frontier", "Figure 4: the frontier"),
        "ssanc": ("ssanc_setting", "What r_f means for SSANC's distortion"),
        "fig2": ("geometry", "Figure 2: the ring"),
        "fig3": ("example", "Figure 3: an example"),
        "separability": ("separability", "Separability of two directions"),
        "fig5": ("resolution", "Figure 5: angular resolution"),
        "fig6": ("coverage", "Figure 6 (a, b): noise from every azimuth"),
        "hearpiece": ("hearpiece", "Figure 6 (c, d): the measured earpiece"),
        "fig7": ("steering", "Figure 7: steering"),
        "table4": ("cost", "Table IV: the cost of one bank"),
        "conditions": ("conditions", "Beyond the paper: real conditions"),
    }
)

logger = logging.getLogger("dpanc")


@dataclass(frozen=True)
class Reproduction:
    """The `report`'s path, what the reader should know of the run, and each table's header and rows by its name."""

    report: Path
    notes: tuple[str, ...]
    tables: dict[str, tuple[Sequence[str], list[Sequence[object]]]]


def reproduce(
    output: PathLike,
    items: Iterable[str] = (),
    *,
    recordings: Corpus | None = None,
    methods: Iterable[MethodLike | Entrant] = (),
    models: PathLike | None = None,
    retraining: Retraining | None = None,
    hearpiece: PathLike | None = None,
    hearpiece_model: PathLike | None = None,
    quick: bool = False,
    seed: int = 0,
    jobs: int | None = 1,
    scheduler: str | None = None,
    progress: Progress = no_progress,
) -> Reproduction:
    """Run the named `items` (by default all) into the folder `output`, from which an interrupted run resumes.

    Args:
        recordings: None uses synthetic sounds.
        methods: the user's own, which join every table and figure.
        models: trained models that stand in for the shipped ones.
        retraining: trains such models first.
        hearpiece, hearpiece_model: the measured earpiece's device file, and a network trained for it.
        quick: a few cases of each item.
        jobs, scheduler: as for `evaluate`.
    """
    folder, chosen, corpus = Path(output), check_items(items), recordings or Corpus.open()
    ring, own = Device.load("ring6"), tuple(map(Entrant.of, methods))
    # Hours into the run is too late to learn of a mistyped option.
    if models and retraining:
        raise InputError("--recipe trains the models that --models would give: use one of the two")
    for entrant in own:
        entrant.require_fits(ring)
    earpiece = _earpiece(hearpiece, hearpiece_model)
    if retraining:
        lessons, corpus = retraining.corpora(corpus)
        paper_layouts(corpus, 1)
        models = retraining.for_ring(ring, lessons, folder / "models")
        if earpiece and not hearpiece_model and "hearpiece" in chosen:
            hearpiece_model = retraining.for_earpiece(earpiece, lessons, folder / "models-hearpiece")
    networks = _networks(Path(models or SHIPPED), ring)
    trained = [*networks, *own, *([Entrant.of_model(hearpiece_model)] if hearpiece_model else [])]
    corpus = unseen_by(trained, corpus)
    paper_layouts(corpus, 1)

    notes = _notes(corpus, quick)
    page = Page("Direction-preserving ANC, reproduced", "Yang, Luo, Wang, Zhang and Gan, arXiv 2609.07173.")
    for note in notes:
        page.note(note)
    section = Section(page, folder)
    report = folder / ("report.html" if len(chosen) == len(ITEMS) else f"report-{'-'.join(chosen)}.html")
    with workers(jobs, scheduler) as mapper, open_store(folder) as store:
        device_file, its_model = (Path(path) if path else None for path in (hearpiece, hearpiece_model))
        study = Study(Runner(mapper, store, progress), corpus, networks, own, quick, seed, device_file, its_model)
        for name in chosen:
            module, title = ITEMS[name]
            logger.info(title)
            page.heading(title)
            import_module(f"dpanc.experiments.{module}").run(replace(study, title=name), section)
        page.save(report)
    return Reproduction(report, notes, section.tables)


def check_items(items: Iterable[str]) -> list[str]:
    """The names in the report's order; all of them if none is given."""
    asked = [name.lower() for name in items]
    if unknown := [name for name in asked if name not in ITEMS]:
        raise InputError(f"there is no item {unknown[0]!r}: choose from {', '.join(ITEMS)}")
    return [name for name in ITEMS if name in asked or not asked]


def _earpiece(device_file: PathLike | None, model: PathLike | None) -> Device | None:
    if not device_file:
        if model:
            raise InputError("a model for the earpiece needs its device file: add --hearpiece")
        return None
    device = Device.load(device_file)
    if model:
        Entrant.of_model(model).require_fits(device)
    return device


def _networks(place: Path, device: Device) -> tuple[Entrant, ...]:
    networks = tuple(map(Entrant.of_model, models_in(place)))
    if len({one.weight for one in networks}) < len(networks):
        raise InputError(f"{place} holds two models with the same weight: keep one for each")
    for network in networks:
        network.require_fits(device)
    return networks


def _notes(corpus: Corpus, quick: bool) -> tuple[str, ...]:
    sounds = (
        f"The sounds are the {len(corpus.clips):,} clips of {corpus.name}, not the paper's selection."
        if isinstance(corpus, Recordings)
        else "The sounds are synthetic, where the paper's are recorded: give --recordings for a fair comparison."
    )
    few = ("This is a quick run: each figure rests on a few cases.",) if quick else ()
    return (*few, sounds, "The ring's secondary path is a pure delay of 6 cm of air; the paper does not print its own.")
