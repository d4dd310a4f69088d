"""The hosts that get fsspec's configured headers: those that the user names, and none that data does."""

import os
from collections.abc import Iterable

import fsspec.config

from clipfeed.storage.urls import host

_USUAL_PORTS = {"http": ":80", "https": ":443"}

_named: set[str] = set()


def name(*locations: object) -> None:
    """Call it with what the user has given, and never with what a file or a server has."""
    _named.update(_address(x) for x in locations if isinstance(x, str) and "://" in x)


def is_named(url: str) -> bool:
    if chosen := os.environ.get("CLIPFEED_HEADER_HOSTS"):
        return _address(url).partition("://")[2] in chosen.lower().replace(",", " ").split()
    return _address(url) in _named


def named() -> Iterable[str]:
    """For a process that is spawned. They matter only if something is configured."""
    return sorted(_named) if fsspec.config.conf.keys() & {"http", "https"} else []


def _address(url: str) -> str:
    found = host(url)
    return found.removesuffix(_USUAL_PORTS.get(found.partition(":")[0], ""))
