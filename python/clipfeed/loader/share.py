"""Which share of each step is this process's."""

from clipfeed.arguments import whole_number
from clipfeed.distributed.ranks import from_environment, process_group, sign_of_others
from clipfeed.loader import accelerate
from clipfeed.loader.options import RunOptions


class Ranks:
    """Those given, or else torch.distributed's, or else those of the environment."""

    def __init__(self, options: RunOptions) -> None:
        rank, world_size, self._replicas = options.rank, options.world_size, options.replicas
        self.is_managed = False  #: whether one of the integrations stands between the loader and Accelerate
        self._given: tuple[int, int] | None = None
        if (rank is None) != (world_size is None):
            raise ValueError("give both rank and world_size, or neither")
        if rank is not None and world_size is not None:
            self._given = whole_number("rank", rank, least=0, most=world_size - 1), world_size
            self.share()

    def share(self) -> tuple[int, int]:
        """This process's group of replicas, and the number of groups."""
        rank, world_size = self._given or process_group() or from_environment() or (0, 1)
        if world_size % self._replicas:
            raise ValueError(f"replicas={self._replicas} does not divide the world size of {world_size}")
        return rank // self._replicas, world_size // self._replicas

    def check_known(self) -> None:
        """Before a pass. A framework may start torch.distributed as late as that."""
        if not self._given and not process_group() and not from_environment() and (sign := sign_of_others()):
            raise ValueError(
                f"{sign}, but torch.distributed is not started, so every process would read all the data. "
                "Start it, or give rank and world_size; rank=0, world_size=1 reads everything"
            )
        if not self._given and not self.is_managed and accelerate.processes() > 1:
            raise ValueError(
                "Accelerate would count this loader's steps wrongly on several processes, and leave it "
                f"out of checkpoints. {accelerate.ADVICE}"
            )
