"""Past the paper's limits: several noises, rooms, imperfect hardware, and scenes that change."""

from dpanc.experiments.conditions.banks import add_banks
from dpanc.experiments.conditions.streams import add_streams
from dpanc.experiments.section import Section
from dpanc.experiments.study import Study


def run(study: Study, section: Section) -> None:
    add_banks(study, section)
    add_streams(study, section)
    section.text(f"Training of the network: {study.network().origin}.")
