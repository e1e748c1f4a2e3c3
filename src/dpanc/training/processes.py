"""Where a run computes: one process or several under `torchrun`, each on a GPU if there is one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed

from dpanc.methods.network.features import keep_freed_memory


@dataclass(frozen=True)
class Processes:
    """This is process `rank` of `count`. The first one alone writes files."""

    rank: int
    count: int
    processor: torch.device

    def agree(self, value: float) -> float:
        """The first process's value, once all have come this far."""
        if self.count == 1:
            return value
        shared = torch.tensor([value], dtype=torch.float64, device=self.processor)
        distributed.broadcast(shared, src=0)
        distributed.barrier()
        return float(shared)


@contextmanager
def processes() -> Iterator[Processes]:
    """Join the other processes, if there are any. The caller's random state is left as it was."""
    keep_freed_memory()
    rank, count = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    gpus = [int(os.environ.get("LOCAL_RANK", 0))] if torch.cuda.is_available() else []
    if gpus:
        torch.cuda.set_device(gpus[0])
    joining = count > 1 and not distributed.is_initialized()
    if joining:
        distributed.init_process_group("nccl" if gpus else "gloo")
    try:
        with torch.random.fork_rng(gpus), torch.backends.cudnn.flags(enabled=True, deterministic=True):
            yield Processes(rank, count, torch.device("cuda", gpus[0]) if gpus else torch.device("cpu"))
    finally:
        if joining:
            distributed.destroy_process_group()
