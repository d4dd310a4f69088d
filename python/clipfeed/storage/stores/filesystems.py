"""fsspec's file systems, made safe to use: every call has a deadline, and a fork breaks none."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import fsspec
import fsspec.asyn

from clipfeed.storage import settings
from clipfeed.storage.faults import Refused
from clipfeed.storage.stores.clouds import corrected
from clipfeed.storage.urls import is_http
from clipfeed.system import after_fork

# fsspec drops its file systems in a forked child. Their finalizers would then take the parent's sockets
# out of the epoll set that both processes share, and the parent's next request would hear nothing.
_kept_alive: dict[int, Any] = {}
_lock = threading.Lock()


def _reset() -> None:
    global _lock
    _lock = threading.Lock()
    fsspec.asyn.reset_lock()  # older releases would wait for the parent's event loop


_watch_forks = cache(lambda: after_fork(_reset))


def filesystem(url: str, **options: Any) -> tuple[Any, str]:
    """This process's file system for a URL, set up by fsspec's own configuration, and the path in it."""
    _watch_forks()
    try:
        with _lock:  # or threads that start together each make one
            if kind := corrected(url):
                system, path = kind(**kind._get_kwargs_from_urls(url) | options), kind._strip_protocol(url)
            else:
                system, path = fsspec.core.url_to_fs(url, **chain_options(url) | options)
    except ValueError as error:  # an unknown protocol
        raise Refused(str(error)) from error
    if system.async_impl and system.cachable:
        _kept_alive[id(system)] = system
    return system, path


def chain_options(url: str) -> dict[str, Any]:
    """For the link of a chain that is read over HTTP, if it has one."""
    if is_http(url) or not is_http(link := url.rpartition("::")[2]):
        return {}
    from clipfeed.storage.stores.sessions import options_in_chain  # aiohttp is slow to import

    signed = {"encoded": True} if "?" in link else {}
    return {link.partition("://")[0]: options_in_chain(link) | signed}


def wait(system: Any, coroutine: Callable[..., Any], *args: Any, timeouts: float = 1, **options: Any) -> Any:
    """Run a coroutine on the file system's loop, and cancel it after that many `timeouts`."""
    return fsspec.asyn.sync(system.loop, coroutine, *args, timeout=settings.timeout() * timeouts, **options)


def call(system: Any, method: str, *args: Any, timeouts: float = 1, **options: Any) -> Any:
    """Call a file system's method, and give up after that many `timeouts`."""
    if system.async_impl:
        return wait(system, getattr(system, f"_{method}"), *args, timeouts=timeouts, **options)
    return within(timeouts, partial(getattr(system, method), *args, **options))


def within(timeouts: float, function: Callable[[], Any]) -> Any:
    """Call a blocking function, and give up after that many `timeouts`."""
    result: Future[Any] = Future()

    def run() -> None:
        try:
            result.set_result(function())
        except BaseException as error:
            result.set_exception(error)

    # A blocking call cannot be cancelled. A daemon thread can be left behind, unlike an executor's.
    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(settings.timeout() * timeouts)
    if not result.done():
        raise TimeoutError
    return result.result()


@contextmanager
def turn(lock: threading.Lock, timeouts: float) -> Iterator[None]:
    """Hold a lock that others may hold while they wait for a server."""
    if not lock.acquire(timeout=settings.timeout() * timeouts):
        raise TimeoutError
    try:
        yield
    finally:
        lock.release()
