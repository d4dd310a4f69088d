"""aiohttp's sessions, and which of fsspec's settings for them are secrets."""

from typing import Any

import aiohttp
from fsspec.config import apply_config
from fsspec.implementations.http import HTTPFileSystem

from clipfeed.storage import hosts

SECRET_OPTIONS = ("headers", "auth", "cookies", "params")
_BUFFER_BYTES = 1 << 20


async def new_session(**options: Any) -> aiohttp.ClientSession:
    """The callers' threads bound its connections."""
    if "connector" not in options:
        options["connector"] = aiohttp.TCPConnector(limit=0)
    return aiohttp.ClientSession(**{"read_bufsize": _BUFFER_BYTES, **options})


def options_in_chain(url: str) -> dict[str, Any]:
    """For a chain such as `zip://a::https://b`, whose requests fsspec makes. It would send any host all."""
    chosen = apply_config(HTTPFileSystem, {})
    session = dict(chosen.get("client_kwargs") or {})
    if not any(x.get(name) for x in (chosen, session) for name in (*SECRET_OPTIONS, "get_client")):
        return {}
    if hosts.is_named(url):
        return {"allow_redirects": False}
    plain = {name: x for name, x in session.items() if name not in SECRET_OPTIONS}
    return dict.fromkeys(SECRET_OPTIONS) | {"headers": {}, "client_kwargs": plain, "get_client": new_session}
