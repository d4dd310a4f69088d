"""Where this process stands among those of a job. Asking does not import torch."""

import os
import re
import sys

from clipfeed.system import cpu_quota, usable_cores

# Set by torchrun (also Accelerate and DeepSpeed), Open MPI, MPICH and Slurm. Slurm is last because it
# often starts one of the others.
_LOCAL_RANK = ("LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID")
_LOCAL_SIZE = ("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "MV2_COMM_WORLD_LOCAL_SIZE")
_USUAL_GPUS = 8
_WORLD_SIZE = ("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")


def process_group() -> tuple[int, int] | None:
    """The rank and world size, once torch.distributed has started."""
    dist = sys.modules.get("torch.distributed")
    started = dist and dist.is_available() and dist.is_initialized()
    return (dist.get_rank(), dist.get_world_size()) if dist and started else None


def from_environment() -> tuple[int, int] | None:
    """`RANK` and `WORLD_SIZE`, where both are set."""
    rank, world_size = _number("RANK", default=-1), _number("WORLD_SIZE", default=0)
    if rank >= world_size > 0:
        raise ValueError(f"RANK is {rank}, but WORLD_SIZE is {world_size}; give rank and world_size")
    return (rank, world_size) if rank >= 0 and world_size else None


def sign_of_others() -> str | None:
    """What shows that a launcher started several processes, which may or may not train one model."""
    return next((f"{x} is {os.environ[x]}" for x in _WORLD_SIZE if _number(x, default=1) > 1), None)


def find_rank(default: int = 0) -> tuple[int, int]:
    """The rank and world size of torch.distributed, or else those that a launcher has set."""
    return process_group() or (_number("RANK", default=default), _number("WORLD_SIZE", default=1))


def find_local_rank(default: int = 0) -> tuple[int, int]:
    """The same among the processes of this machine."""
    return _number(*_LOCAL_RANK, default=default), _number("LOCAL_WORLD_SIZE", default=1)


def own_cores() -> int:
    """This process's share of the machine's cores."""
    usable = usable_cores()
    if ranks := _number("LOCAL_WORLD_SIZE", default=0) or _under_lightning():
        return max(1, usable // ranks)
    # MPI and Slurm often give each rank cores of its own, which must not be divided again.
    ranks = _number(*_LOCAL_SIZE, default=0) or _slurm_tasks_here() or 1
    machine = max(usable, _number("SLURM_CPUS_ON_NODE", default=os.cpu_count() or 1))
    return max(1, min(usable, min(machine, cpu_quota() or machine) // ranks))


def _under_lightning() -> int:
    """Its launcher tells only the world size. It starts a rank for each GPU."""
    if "NODE_RANK" not in os.environ or "LOCAL_RANK" not in os.environ:
        return 0
    torch = sys.modules.get("torch")
    return min(_number("WORLD_SIZE", default=1), (torch and torch.cuda.device_count()) or _USUAL_GPUS)


def _slurm_tasks_here() -> int:
    """From a list such as `4(x2),3`, with a count for each node."""
    listed = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""))
    counts = [int(tasks) for tasks, nodes in listed for _ in range(int(nodes or 1))]
    return counts[min(_number("SLURM_NODEID", default=0), len(counts) - 1)] if counts else 0


def _number(*names: str, default: int) -> int:
    return next((int(value) for name in names if (value := os.environ.get(name, "")).isdecimal()), default)
