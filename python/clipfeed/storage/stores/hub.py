"""The Hugging Face Hub as a `Store`.

huggingface_hub resolves names and lists folders, which counts against a small quota. The bytes come from
plain requests: its own reads list the file's folder, read megabytes ahead and follow every redirect anew.
"""

import threading
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

import fsspec.config
from yarl import URL

from clipfeed.errors import StorageError
from clipfeed.storage.faults import Forbidden, Refused, describe, is_missing, status_of
from clipfeed.storage.memo import remembered
from clipfeed.storage.stores.base import LISTING_TIMEOUTS
from clipfeed.storage.stores.filesystems import call, filesystem, turn
from clipfeed.storage.stores.http import WebStore
from clipfeed.storage.stores.sessions import new_session
from clipfeed.storage.stores.web import Answer, Client, get


class _Hub:
    """One file system for all threads. fsspec would give each its own, which has learned nothing."""

    def __init__(self) -> None:
        self.system, _ = filesystem("hf://", skip_instance_cache=True)
        self._listings: dict[str, dict[str, Any]] = {}
        self._roots: tuple[str, ...] = ()  # of the repositories that are known to exist
        # Threads that start together would each spend the quota on the same question.
        self._resolving, self._listing = threading.Lock(), threading.Lock()

    def resolve(self, url: str) -> Any:
        """Makes a request for the first name in each repository."""
        try:
            if url.removeprefix("hf://").startswith(self._roots):
                return self.system.resolve_path(url)
            with turn(self._resolving, 1):
                file = call(self.system, "resolve_path", url)
                root = file.unresolve().removesuffix(_inner(file)).rstrip("/") + "/"
                self._roots = tuple({*self._roots, root})
                return file
        except (ValueError, NotImplementedError) as error:
            raise Refused(str(error)) from error

    def address(self, url: str) -> str:
        from huggingface_hub import hf_hub_url

        file, endpoint = self.resolve(url), self.system.endpoint
        if hasattr(file, "bucket_id"):
            return f"{endpoint}/buckets/{file.bucket_id}/resolve/{quote(file.path)}"
        address: str = hf_hub_url(
            file.repo_id,
            file.path_in_repo,
            repo_type=file.repo_type,
            revision=file.revision,
            endpoint=endpoint,
        )
        return address

    def info(self, url: str) -> Any:
        """From one listing of each folder, by name: the file system would search through it for each file."""
        file = self.resolve(url)
        if not _inner(file):
            return {"type": "directory"}
        path = file.unresolve()
        folder = path.rpartition("/")[0]
        with turn(self._listing, LISTING_TIMEOUTS):
            if folder not in self._listings:
                try:
                    found = call(self.system, "ls", folder, timeouts=LISTING_TIMEOUTS)
                except FileNotFoundError:
                    found = []
                self._listings[folder] = {info["name"]: info for info in found}
        if path not in self._listings[folder]:
            raise FileNotFoundError(path)
        return self._listings[folder][path]

    def options(self, address: URL) -> dict[str, Any]:
        from huggingface_hub.utils import build_hf_headers

        is_hub = address.host == URL(self.system.endpoint).host
        headers = build_hf_headers(token=self.system.token) if is_hub else {}
        return {"headers": headers, "proxy": _proxy(address.scheme, address.host or "")}


class HubStore(WebStore):
    @contextmanager
    def _using(self, url: str, fresh: bool = False) -> Iterator[tuple[Any, str]]:
        hub = _hub()
        hub.system.dircache.clear()  # `invalidate_cache` would also forget which repositories exist
        yield hub.system, hub.resolve(url).unresolve()

    def checksum(self, url: str) -> str:
        large = self._info(url).get("lfs")
        return f"sha256 {large['sha256']}" if large else ""

    def _info(self, url: str) -> Any:
        with _whole_repository(url):
            return _hub().info(url)

    @contextmanager
    def _get(self, url: str, span: range | None = None, afresh: bool = False) -> Iterator[Answer]:
        hub = _hub()
        web, _ = filesystem("http://", client_kwargs={}, get_client=new_session)
        with (
            _whole_repository(url),
            get(Client(web, hub.options), hub.address(url), span, afresh=afresh) as answer,
        ):
            yield answer


@contextmanager
def _whole_repository(url: str) -> Iterator[None]:
    """The Hub forbids whole repositories, so a refusal must stop indexing rather than reject one file."""
    try:
        yield
    except OSError as error:
        if isinstance(error, Forbidden) or (status_of(error) in (401, 403) and not is_missing(error)):
            raise StorageError(
                f"{url}: {describe(error)}; the repository is gated or private, and no valid token was given"
            ) from None
        raise


def _inner(file: Any) -> str:
    """A resolved name's path within its repository or bucket."""
    return str(file.path if hasattr(file, "bucket_id") else file.path_in_repo)


def _hub() -> _Hub:
    return _hub_for(repr(fsspec.config.conf.get("hf")))


@remembered(1)
def _hub_for(_configuration: str) -> _Hub:
    return _Hub()


@remembered(64)
def _proxy(scheme: str, host: str) -> str | None:
    """huggingface_hub uses HTTPS_PROXY, so these requests do too."""
    proxies = urllib.request.getproxies()
    return None if urllib.request.proxy_bypass(host) else proxies.get(scheme) or proxies.get("all")
