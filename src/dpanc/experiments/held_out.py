"""Keeping the recordings that a model was trained on out of its evaluation."""

import logging
from collections.abc import Iterable

from dpanc.experiments.entrants import Entrant
from dpanc.simulation import Corpus, Recordings
from dpanc.training.sounds import SPLIT, describe

logger = logging.getLogger("dpanc")


def held_out(corpus: Corpus) -> Corpus:
    """The part that training on this corpus never reads."""
    return corpus.split(*SPLIT)[-1]


def unseen_by(entrants: Iterable[Entrant], corpus: Corpus) -> Corpus:
    """The corpus, or its held-out part if one of the entrants was trained on it."""
    if isinstance(corpus, Recordings):
        clips = describe(corpus)[1]
        for one in entrants:
            if one.model and one.model.record.get("run", {}).get("recordings") == clips:
                logger.warning(
                    f"{one.label} was trained on {corpus.name}, so cases use only the part that it never read"
                )
                return held_out(corpus)
    return corpus
