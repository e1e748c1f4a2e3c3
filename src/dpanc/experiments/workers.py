"""Running tasks here, on several cores, or on a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeAlias, TypeVar

import joblib
import scipy.linalg  # noqa: F401  (its BLAS must be loaded before its threads can be limited)
from threadpoolctl import threadpool_limits

from dpanc.errors import DpancError, InputError, import_extra

Result = TypeVar("Result")
Mapper: TypeAlias = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]

_CONNECT_SECONDS = 10


@contextmanager
def workers(jobs: int | None = 1, scheduler: str | None = None) -> Iterator[Mapper]:
    """Give a `map` that keeps the order, on `jobs` processes (None: one a core) or on the cluster at `scheduler`."""
    if jobs is not None and jobs < 1:
        raise InputError(f"the number of jobs must be 1 or more, not {jobs}")
    with ExitStack() as stack:
        if scheduler is None:
            stack.enter_context(joblib.parallel_config("loky", n_jobs=jobs or -1))
        else:
            stack.enter_context(_connect(scheduler))
            stack.enter_context(joblib.parallel_config("dask", n_jobs=-1))
        yield _map


def _connect(scheduler: str) -> Any:
    distributed = import_extra("distributed", extra="cluster")
    try:
        return distributed.Client(scheduler, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as failure:
        raise InputError(
            f"no Dask scheduler answers at {scheduler!r}: give the address that `dask scheduler` prints"
        ) from failure


def _map(function: Callable[[Any], Result], items: Iterable[Any]) -> Iterator[Result]:
    # Bound in a partial, an item travels with its task. As an argument Dask would keep it on one worker, which may die.
    tasks = (joblib.delayed(on_one_thread)(partial(function, item)) for item in items)
    try:
        yield from joblib.Parallel(return_as="generator", batch_size=1)(tasks)
    except BrokenExecutor as failure:
        raise DpancError(
            "a worker process died, from a crash or for lack of memory: run the command again to resume"
        ) from failure


def on_one_thread(task: Callable[[], Result]) -> Result:
    """Small solves are faster so, and the last digits do not depend on the machine's core count."""
    with threadpool_limits(1):
        return task()
