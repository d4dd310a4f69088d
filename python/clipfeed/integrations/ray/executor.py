"""`RayExecutor`."""

import math
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, ParamSpec, TypeVar

from clipfeed.arguments import real_number, whole_number
from clipfeed.executors.workers import Cluster, ExecutorError
from clipfeed.integrations.ray.actor import Actor
from clipfeed.integrations.ray.pool import Call, Pool

P = ParamSpec("P")
R = TypeVar("R")


class RayExecutor(Cluster):
    """A pool of Ray actors, as the `executor` of a loader, `build_index` or a cache's fill.

    The actors start with the first work. They are freed when the executor is shut down or dropped, and when
    every loader that uses it has been dropped. The work of one that dies is done again.
    """

    def __init__(
        self, actors: int = 8, num_cpus: float = 4, *, timeout: float | None = 600, **options: Any
    ) -> None:
        """It uses the cluster of `ray.init`, or else the one that is running.

        Args:
            actors: How many. Work begins once all have been placed.
            num_cpus: The cores that each reserves and uses.
            timeout: The most seconds to wait for the cluster to place them.
            options: Ray's other options for an actor, such as `num_gpus`, `resources` or `label_selector`.
        """
        try:
            import ray
        except ImportError:
            raise ImportError("RayExecutor needs Ray: pip install 'clipfeed[ray]'") from None
        self.workers = whole_number("actors", actors)
        self.cores = max(1, math.floor(real_number("num_cpus", num_cpus, zero=True)))
        self._timeout = None if timeout is None else real_number("timeout", timeout)
        # An explicit strategy keeps the actors out of the trainer's placement group.
        self._options: dict[str, Any] = {"num_cpus": num_cpus, "scheduling_strategy": "DEFAULT"} | options
        ray.remote(Actor).options(**self._options)  # which checks them
        self._lock, self._is_shut_down = threading.Lock(), False
        self._pools: list[Pool] = []  # the latest, if there is one
        self._served: set[int] = set()
        weakref.finalize(self, _close, self._pools).atexit = False

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has actors of its own, as each worker of Ray Train needs."""
        return partial(RayExecutor, self.workers, timeout=self._timeout, **self._options), ()

    def submit(self, fn: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> Future[R]:
        """Run any function in one of the actors. It may run twice, if an actor dies."""
        return self.submit_near("", partial(fn, *args, **kwargs))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Free the actors, once the work that was submitted is done or cancelled."""
        with self._lock:
            self._is_shut_down, pools = True, list(self._pools)
        for pool in pools:
            pool.close(cancel_futures)
            if wait:
                pool.thread.join()

    def submit_near(self, place: str, call: Callable[[], R]) -> Future[R]:
        sent = Call(call, place)
        with self._lock:
            if self._is_shut_down:
                raise RuntimeError("cannot schedule new futures after shutdown")
            while not any(pool.offer(sent) for pool in self._pools):
                _connect()
                self._pools[:] = [Pool(self.workers, self.cores, self._options, self._timeout)]
        return sent.future

    def serve(self, loader: object) -> None:
        self._served.add(id(loader))
        weakref.finalize(loader, _dropped, id(loader), self._served, self._pools).atexit = False

    def holdup(self) -> str:
        return "".join(pool.holdup() for pool in self._pools)


def _connect() -> None:
    """Left to itself, Ray would start a cluster on this machine, whose cores the executor is to spare."""
    import ray

    if not ray.is_initialized():
        try:
            ray.init(address="auto")
        except ConnectionError as error:
            raise ExecutorError(f"no Ray cluster was found, so call ray.init first: {error}") from None


def _dropped(loader: int, served: set[int], pools: list[Pool]) -> None:
    served.remove(loader)
    if not served:
        _close(pools)


def _close(pools: list[Pool]) -> None:
    for pool in pools:
        pool.close()
