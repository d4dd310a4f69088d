"""One `Store` for each kind of remote storage."""

from clipfeed.errors import StorageError
from clipfeed.secrets import HIDDEN
from clipfeed.storage.stores.archive import ArchiveStore
from clipfeed.storage.stores.base import Store
from clipfeed.storage.stores.s3 import S3Store
from clipfeed.storage.urls import is_http, redact


def store_for(url: str) -> Store:
    if HIDDEN in url:
        raise StorageError(
            f"{redact(url)}: an index keeps no password or signature. "
            "Give the source itself, or the data's signed URL as root"
        )
    if is_http(url):
        from clipfeed.storage.stores.http import HttpStore  # aiohttp is slow to import

        return HttpStore()
    if url.startswith(("zip://", "tar://")) and "::" in url:
        return ArchiveStore()
    if url.startswith("hf://"):
        from clipfeed.storage.stores.hub import HubStore

        return HubStore()
    return S3Store() if url.startswith(("s3://", "s3a://")) else Store()
