"""The Hugging Face Hub as a `Store`.

huggingface_hub resolves names and lists folders, which counts against a small quota. The bytes come from
plain requests: its own reads list the file's folder, read megabytes ahead and follow every redirect anew.
"""

import posixpath
import threading
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

import fsspec.config
from yarl import URL

from clipfeed.errors import StorageError
from clipfeed.storage.faults import Forbidden, Refused, describe, is_missing, status_of
from clipfeed.storage.memo import remembered
from clipfeed.storage.stores.base import LISTING_TIMEOUTS
from clipfeed.storage.stores.filesystems import call, filesystem, turn, within
from clipfeed.storage.stores.http import WebStore
from clipfeed.storage.stores.sessions import new_session
from clipfeed.storage.stores.web import Answer, Client, get

_LOG_IN = "Run `hf auth login`, or set HF_TOKEN to a token that may read it"
_SINGLE_LISTINGS = 3  # folders, after which the topmost folder that holds them is listed with all below it


class _Hub:
    """One file system for all threads. fsspec would give each its own, which has learned nothing."""

    def __init__(self) -> None:
        self.system, _ = filesystem("hf://", skip_instance_cache=True)
        self.system.max_workers = 1  # or else a deep listing asks for each folder
        self._commits = _commits_at(self.system.endpoint)
        self._whole: tuple[str, ...] = ()  # the folders that have been listed with all below them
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
                root = _root(file)
                if not hasattr(file, "bucket_id") and root not in self._commits:
                    self._commits[root] = within(1, partial(self._commit_of, file))
                self._roots = tuple({*self._roots, root})
                return file
        except (ValueError, NotImplementedError) as error:
            raise Refused(str(error)) from error
        except FileNotFoundError as error:
            if type(error.__cause__).__name__ != "RepositoryNotFoundError":
                raise
            raise StorageError(f"{url}: there is no such repository, or it is private. {_LOG_IN}") from None

    def pinned(self, url: str) -> str:
        """Its name at the commit that its branch had when this process first looked."""
        file = self.resolve(url)
        if not (commit := self._commits.get(_root(file))):
            return str(file.unresolve())
        repository = _root(file).partition("@")[0].rstrip("/")
        return f"{repository}@{commit}/{_inner(file)}".rstrip("/")

    def _commit_of(self, file: Any) -> str:
        from huggingface_hub import HfApi

        api = HfApi(endpoint=self.system.endpoint, token=self.system.token)
        found = api.repo_info(file.repo_id, revision=file.revision, repo_type=file.repo_type, expand=["sha"])
        return str(found.sha or "")

    def address(self, url: str) -> str:
        from huggingface_hub import hf_hub_url

        file, endpoint = self.resolve(url), self.system.endpoint
        if hasattr(file, "bucket_id"):
            return f"{endpoint}/buckets/{file.bucket_id}/resolve/{quote(file.path)}"
        address: str = hf_hub_url(
            file.repo_id,
            file.path_in_repo,
            repo_type=file.repo_type,
            revision=self._commits.get(_root(file)) or file.revision,
            endpoint=endpoint,
        )
        return address

    def info(self, url: str) -> Any:
        """From few listings, by name: the file system would search through one for each file."""
        if not (inner := _inner(self.resolve(url))):
            return {"type": "directory"}
        path = self.pinned(url)
        folder = posixpath.dirname(path)
        with turn(self._listing, LISTING_TIMEOUTS):
            if folder not in self._listings and not f"{folder}/".startswith(self._whole):
                self._list(folder, path.removesuffix(inner))
        if path not in self._listings.get(folder, {}):
            raise FileNotFoundError(path)
        return self._listings[folder][path]

    def _list(self, folder: str, repository: str) -> None:
        """A few folders of a huge repository are cheaper singly, and many folders together."""
        near = [x for x in self._listings if f"{x}/".startswith(repository)]
        is_deep = len(near) >= _SINGLE_LISTINGS
        shared = posixpath.commonpath([folder, near[-1]]) if is_deep else folder
        top = "/".join(shared.split("/")[: repository.count("/") + 1])
        try:
            self.system.dircache.clear()
            if is_deep:
                found = call(self.system, "find", top, detail=True, timeouts=LISTING_TIMEOUTS).values()
                folders = {str(x) for info in found for x in PurePosixPath(info["name"]).parents}
                found = [
                    *found,
                    *({"name": x, "type": "directory"} for x in folders if x.startswith(f"{top}/")),
                ]
            else:
                found = call(self.system, "ls", folder, timeouts=LISTING_TIMEOUTS)
        except FileNotFoundError:
            found = []
        self._listings.setdefault(folder, {})
        for info in found:
            self._listings.setdefault(posixpath.dirname(info["name"]), {})[info["name"]] = info
        if is_deep:
            self._whole = (*self._whole, f"{top}/")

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
        yield hub.system, hub.pinned(url)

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
            get(
                Client(web, hub.options, resolves_whole=True), hub.address(url), span, afresh=afresh
            ) as answer,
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
                f"{url}: {describe(error)}; the repository is gated or private. {_LOG_IN}"
            ) from None
        raise


def _root(file: Any) -> str:
    return str(file.unresolve()).removesuffix(_inner(file)).rstrip("/") + "/"


def _inner(file: Any) -> str:
    """A resolved name's path within its repository or bucket."""
    return str(file.path if hasattr(file, "bucket_id") else file.path_in_repo)


def _hub() -> _Hub:
    return _hub_for(repr(fsspec.config.conf.get("hf")))


@remembered(1)
def _hub_for(_configuration: str) -> _Hub:
    return _Hub()


@remembered(8, across_forks=True)
def _commits_at(_endpoint: str) -> dict[str, str]:
    """By a repository's root. A forked worker must read what its parent has indexed."""
    return {}


@remembered(64)
def _proxy(scheme: str, host: str) -> str | None:
    """huggingface_hub uses HTTPS_PROXY, so these requests do too."""
    proxies = urllib.request.getproxies()
    return None if urllib.request.proxy_bypass(host) else proxies.get(scheme) or proxies.get("all")
