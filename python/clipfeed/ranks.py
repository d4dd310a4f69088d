"""Where this process stands among those of a job. Asking does not import torch."""

import os
import sys

# Set by torchrun (also Accelerate and DeepSpeed), Open MPI, MPICH and Slurm. Slurm is last because it
# often starts one of the others.
_LOCAL_RANK = ("LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID")


def process_group() -> tuple[int, int] | None:
    """The rank and world size, once torch.distributed has started."""
    dist = sys.modules.get("torch.distributed")
    started = dist and dist.is_available() and dist.is_initialized()
    return (dist.get_rank(), dist.get_world_size()) if dist and started else None


def find_rank(default: int = 0) -> tuple[int, int]:
    """The rank and world size of torch.distributed, or else those that a launcher has set."""
    return process_group() or (_number("RANK", default=default), _number("WORLD_SIZE", default=1))


def find_local_rank(default: int = 0) -> tuple[int, int]:
    """The same among the processes of this machine."""
    return _number(*_LOCAL_RANK, default=default), _number("LOCAL_WORLD_SIZE", default=1)


def _number(*names: str, default: int) -> int:
    return next((int(value) for name in names if (value := os.environ.get(name, "")).isdecimal()), default)
