"""Starts the actors, gives each call to one of them, and sends it again if that one dies."""

import math
import queue
import threading
import time
import zlib
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from clipfeed import daemons
from clipfeed.errors import StorageError
from clipfeed.executors.workers import ExecutorError
from clipfeed.integrations.ray.actor import Actor, version

_TICK_SECONDS = 0.5
_MOST_ATTEMPTS = 8  # or a call that kills each actor would go round for ever
_CALLS_PER_CORE = 16  # that an actor takes at once; most of them would be waiting for storage
_PREFERRED_PER_CORE = 4  # calls, past which an actor is no longer preferred


@dataclass(eq=False)
class Call:
    function: Callable[[], Any]
    place: str
    future: Future[Any] = field(default_factory=Future)
    attempts: int = 0


@dataclass(eq=False)
class _Member:
    handle: Any
    node: str | None = None  #: once it has started
    load: int = 0


class Pool:
    """It lasts from its first call until it is closed or fails.

    One thread keeps its state, and the others send that events. Ray's own threads, which report results, must
    not call Ray.
    """

    def __init__(self, actors: int, cores: int, options: Mapping[str, Any], timeout: float | None) -> None:
        import ray

        self._ray, self._count, self._cores, self._options = ray, actors, cores, options
        self._timeout, self._job = timeout or math.inf, ray.get_runtime_context().get_job_id()
        self._events: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._lock, self._has_ended, self._is_closing = threading.Lock(), False, False
        self._members: list[_Member] = []
        self._unfinished, self._unsent = set[Future[Any]](), deque[Call]()
        self._is_placed = False  # whether all its actors have ever run
        self._stalled_since, self._last_loss = math.inf, ""
        self.thread = daemons.start(self._serve, "ray-pool", partial(self.close, cancel=True))

    def offer(self, call: Call) -> bool:
        """Whether it has taken the call."""
        with self._lock:
            if not self._has_ended:
                self._unfinished.add(call.future)
                self._events.put(lambda: self._unsent.append(call))
                call.future.add_done_callback(lambda done: self._events.put(partial(self._forget, done)))
            return not self._has_ended

    def close(self, cancel: bool = False) -> None:
        """Free the actors once the calls are done. It takes no lock, so the garbage collector may call it."""
        self._is_closing = True
        self._events.put(self._cancel_all if cancel else lambda: None)

    def holdup(self) -> str:
        running = len(self._running())
        if running == self._count or (running and self._is_placed):
            return ""
        needs = {name: x for name, x in self._options.items() if name != "scheduling_strategy"}
        each = ", ".join(f"{name}={x!r}" for name, x in needs.items() if name != "runtime_env")
        lost = f" (the last was lost: {self._last_loss})" if self._last_loss else ""
        return f"Ray has placed only {running} of {self._count} actors with {each}{lost}"

    def _serve(self) -> None:
        failure: BaseException = ExecutorError("the program is ending")
        try:
            self._class = self._ray.remote(Actor)
            for _ in range(self._count):
                self._members.append(self._start())
            while not self._is_finished():
                self._step()
        except Exception as error:
            failure = error
        finally:
            with self._lock:
                self._has_ended = True
            for future in list(self._unfinished):
                _end(future, error=failure)
            for member in self._members if self._is_connected() else ():
                self._ray.kill(member.handle)

    def _is_finished(self) -> bool:
        with self._lock:
            self._has_ended = self._is_closing and not self._unfinished
            return self._has_ended

    def _step(self) -> None:
        try:
            event = self._events.get(timeout=min(_TICK_SECONDS, self._timeout / 4))
        except queue.Empty:
            event = None
        if not self._is_connected():  # a call of Ray would now start a cluster of its own
            raise ExecutorError("Ray has been shut down")
        if event:
            event()
        if self._unsent and (holdup := self.holdup()):
            self._stalled_since = min(self._stalled_since, time.monotonic())
            if time.monotonic() - self._stalled_since > self._timeout:
                raise ExecutorError(
                    f"gave up after {self._timeout:g} s, as {holdup}. "
                    "Ask for less, add nodes, or raise the executor's timeout"
                )
            return
        self._stalled_since = math.inf
        while self._unsent:
            self._send(self._unsent.popleft())

    def _is_connected(self) -> bool:
        worker = self._ray.is_initialized() and self._ray.get_runtime_context()
        return bool(worker and worker.get_job_id() == self._job)

    def _running(self) -> list[_Member]:
        return [member for member in self._members if member.node is not None]

    def _start(self) -> _Member:
        concurrency = {"max_concurrency": 1 + _CALLS_PER_CORE * self._cores}
        member = _Member(self._class.options(**concurrency | dict(self._options)).remote(self._cores))
        self._then(member.handle.greet.remote(), self._greeted, member)
        return member

    def _then(self, reference: Any, handle: Callable[..., None], *arguments: Any) -> None:
        reference.future().add_done_callback(lambda done: self._events.put(partial(handle, *arguments, done)))

    def _greeted(self, member: _Member, done: Future[tuple[str, str]]) -> None:
        errors = self._ray.exceptions
        error = done.exception()
        if isinstance(error, errors.RayActorError) and not error.actor_init_failed:
            return self._replace(member, done)
        if isinstance(error, errors.ActorUnschedulableError):
            raise ExecutorError(f"Ray cannot place the actors: {error}")
        if error:
            raise ExecutorError(
                f"an actor could not start. Each node needs this version of clipfeed, {version()}. "
                f"Ray says: {error}"
            )
        theirs, node = done.result()
        if theirs != version():
            raise ExecutorError(
                f"the node {node} has another version of clipfeed: {theirs}, and not {version()}. "
                "Install the same one on each node"
            )
        member.node = node
        self._is_placed |= len(self._running()) == self._count
        self._then(member.handle.stay.remote(), self._replace, member)

    def _replace(self, member: _Member, done: Future[Any]) -> None:
        if member in self._members:
            self._last_loss = " ".join(str(done.exception()).split())
            self._ray.kill(member.handle)  # it may only be out of reach
            self._members[self._members.index(member)] = self._start()

    def _send(self, call: Call) -> None:
        if call.future.done():
            return
        member = self._choose(call.place)
        try:
            reference = member.handle.run.remote(call.function)
        except Exception as error:  # it cannot be pickled
            return _end(call.future, error=error)
        member.load, call.attempts = member.load + 1, call.attempts + 1
        self._then(reference, self._answered, call, member)

    def _choose(self, place: str) -> _Member:
        """The place's own actor, unless that would leave another's core idle."""
        freest = min(self._running(), key=lambda member: member.load)
        own = self._members[zlib.crc32(place.encode(errors="surrogatepass")) % self._count]
        most = self._cores * (1 if freest.load < self._cores else _PREFERRED_PER_CORE)
        return own if place and own.node is not None and own.load < most else freest

    def _answered(self, call: Call, member: _Member, done: Future[Any]) -> None:
        errors, error = self._ray.exceptions, done.exception()
        member.load -= 1
        if not error:
            _end(call.future, done.result())
        elif isinstance(error, errors.RayTaskError):
            _end(call.future, error=_raised(error, member.node))
        elif call.attempts >= _MOST_ATTEMPTS or isinstance(error, errors.RaySystemError):
            what = f"the reading of {call.place}" if call.place else "a call"
            _end(
                call.future,
                error=ExecutorError(f"Ray lost {what} {call.attempts} time(s). The last: {error}"),
            )
        else:
            self._unsent.appendleft(call)
        if isinstance(error, errors.RayActorError):
            self._replace(member, done)

    def _forget(self, future: Future[Any]) -> None:
        self._unfinished.discard(future)
        if future.cancelled():
            future.set_running_or_notify_cancel()  # for those who `wait`
            self._unsent = deque(call for call in self._unsent if call.future is not future)

    def _cancel_all(self) -> None:
        for future in list(self._unfinished):
            future.cancel()


def _end(future: Future[Any], result: Any = None, error: BaseException | None = None) -> None:
    with suppress(InvalidStateError):  # it has been cancelled
        if error:
            future.set_exception(error)
        else:
            future.set_result(result)


def _raised(error: Any, node: str | None) -> BaseException:
    """What the call itself raised, with the actor's traceback as its cause."""
    raised: BaseException = error.cause
    if isinstance(raised, StorageError):
        raised = type(raised)(
            f"the node {node} cannot see the data: {raised}. Each needs the same paths, and the same access"
        )
    raised.__cause__ = RuntimeError(str(error))
    return raised
