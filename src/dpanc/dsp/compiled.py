"""The one way in which inner loops are compiled."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Kernel = TypeVar("Kernel", bound=Callable[..., Any])

# Sums may be reordered so that they vectorise. NaN and infinity keep their meaning.
_OPTIONS = {"fastmath": {"reassoc", "contract", "nsz", "arcp"}, "nogil": True, "error_model": "numpy"}

logger = logging.getLogger("dpanc")


def compiled(function: Kernel) -> Kernel:
    """Compile `function` with Numba on first use, and keep the result on disk."""
    try:
        return cast(Kernel, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # neither the install nor the user's cache folder is writable
        return cast(Kernel, numba.njit(**_OPTIONS)(function))


class _Announcer(event.Listener):  # type: ignore[misc]
    """Numba calls this only when it finds nothing on disk."""

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].__module__.startswith("dpanc."):
            _announce()

    def on_end(self, ended: Any) -> None:
        pass


@cache
def _announce() -> None:
    logger.info("compiling for this processor, which takes some seconds; later runs reuse the result")


event.register("numba:compile", _Announcer())
