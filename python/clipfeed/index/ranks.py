"""One build shared among the processes that torchrun starts."""

import os
from datetime import timedelta
from pathlib import Path
from typing import Any

from clipfeed.distributed.ranks import find_local_rank, find_rank
from clipfeed.index.build import Build
from clipfeed.index.index import Index

_LONGEST_WAIT = timedelta(days=7)  # for the slowest rank; torchrun ends the others if one fails


def launched_rank() -> int | None:
    """This process's rank, if a launcher started several that can meet."""
    rank, world_size = find_rank(default=-1)
    return rank if rank >= 0 and world_size > 1 and "MASTER_ADDR" in os.environ else None


def build_together(build: Build, verify: bool) -> Index | None:
    """Each rank opens its share of the files. The first rank of each machine stores and returns the index."""
    import torch.distributed as dist

    def broadcast(value: Any, sender: int) -> Any:
        dist.broadcast_object_list(box := [value], sender)
        return box[0]

    dist.init_process_group("gloo", timeout=_LONGEST_WAIT)
    try:
        rank, ranks, stores = dist.get_rank(), dist.get_world_size(), not find_local_rank()[0]
        mine, copy = build.examine_share(rank, ranks), None
        for sender in range(ranks):  # a batch at a time, so that no rank holds the results
            path, count = broadcast((mine.file.name, len(mine)) if mine else ("", 0), sender)
            wanted = stores and not Path(path).exists()
            for number in range(count):
                batch = broadcast(mine[number] if mine and sender == rank else None, sender)
                if wanted:
                    copy = build.workspace.journal(verify) if copy is None else copy
                    copy.append(batch)
        dist.barrier()  # a finished build removes the journals
    finally:
        dist.destroy_process_group()
        build.workspace.close()
    return build.run() if stores else None
