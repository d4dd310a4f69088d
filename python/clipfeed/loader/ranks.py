"""Which share of each step is this process's."""

import json
from collections.abc import Mapping
from typing import Any

import torch.distributed as dist

from clipfeed.arguments import whole_number
from clipfeed.errors import ClipfeedError, warn
from clipfeed.loader.options import RunOptions
from clipfeed.plan.state import differences
from clipfeed.ranks import find_rank, process_group


class Ranks:
    """Those given, or else torch.distributed's, which a framework may start after the loader is made."""

    def __init__(self, options: RunOptions) -> None:
        rank, world_size, self._replicas = options.rank, options.world_size, options.replicas
        self._given: tuple[int, int] | None = None
        self._agreed = False
        if (rank is None) != (world_size is None):
            raise ValueError("give both rank and world_size, or neither")
        if rank is not None and world_size is not None:
            self._given = whole_number("rank", rank, least=0, most=world_size - 1), world_size
            self.share()

    def share(self) -> tuple[int, int]:
        """This process's group of replicas, and the number of groups."""
        rank, world_size = self._given or process_group() or (0, 1)
        if world_size % self._replicas:
            raise ValueError(f"replicas={self._replicas} does not divide the world size of {world_size}")
        return rank // self._replicas, world_size // self._replicas

    def check_agreement(self, samples: int, description: Mapping[str, Any]) -> None:
        """A collective, the first time that it can run; never if the ranks were given."""
        if self._given or self._agreed or not process_group():
            return
        mine = {"samples": samples, **description, "replicas": self._replicas}
        for rank, theirs in _gather(mine).items():
            if problems := differences(mine, theirs, f"on rank {rank}"):
                raise ClipfeedError(f"the ranks' indexes or settings differ: {'; '.join(problems)}")
        self._agreed = True

    def warn_if_alone(self) -> None:
        if not self._given and not process_group() and find_rank()[1] > 1:
            warn(
                "WORLD_SIZE is set but torch.distributed is not started, so every rank reads all the data; "
                "start it, or give rank and world_size"
            )


def _gather(mine: dict[str, Any]) -> dict[int, Any]:
    """Each distinct description, by the first rank that has it."""
    rank, ranks = dist.get_rank(), dist.get_world_size()
    everyone: list[Any] = [None] * ranks
    if "cpu:" in dist.get_backend_config():
        dist.all_gather_object(everyone, json.dumps(mine))
        return _distinct(everyone)
    # NCCL would need each rank's device chosen already, and gloo a network of its own.
    store = dist.distributed_c10d._get_default_store()
    store = dist.PrefixStore(f"clipfeed/{store.add(f'clipfeed/checks of {rank}', 1)}", store)  # type: ignore[attr-defined]
    store.set(str(rank), json.dumps(mine))
    if rank == 0:
        store.set("all", json.dumps(_distinct([store.get(str(other)) for other in range(ranks)])))
    found = {int(first): theirs for first, theirs in json.loads(store.get("all")).items()}
    store.set(f"{rank} has read", "")
    if rank == 0:  # the store may live in this process, which may be about to raise
        store.wait([f"{other} has read" for other in range(ranks)])
    return found


def _distinct(descriptions: list[Any]) -> dict[int, Any]:
    return {descriptions.index(text): json.loads(text) for text in dict.fromkeys(descriptions)}
