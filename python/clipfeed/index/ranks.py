"""One build shared among the processes that torchrun starts."""

import os
from datetime import timedelta

from clipfeed.index.build import Build
from clipfeed.index.index import Index
from clipfeed.index.workspace import Results
from clipfeed.ranks import find_local_rank, find_rank

_LONGEST_WAIT = timedelta(days=7)  # for the slowest rank; torchrun ends the others if one fails


def launched_rank() -> int | None:
    """This process's rank, if a launcher started several that can meet."""
    rank, world_size = find_rank(default=-1)
    return rank if rank >= 0 and world_size > 1 and "MASTER_ADDR" in os.environ else None


def build_together(build: Build) -> Index | None:
    """Each rank opens its share of the files. The first rank of each machine stores and returns the index."""
    import torch.distributed as dist

    dist.init_process_group("gloo", timeout=_LONGEST_WAIT)
    try:
        rank, ranks = dist.get_rank(), dist.get_world_size()
        shares: list[Results] = [{} for _ in range(ranks)]
        dist.all_gather_object(shares, build.examine(build.found[rank::ranks], build.previous()))
    finally:
        dist.destroy_process_group()
    if find_local_rank()[0]:
        return None
    return build.run({signature: records for share in shares for signature, records in share.items()})
