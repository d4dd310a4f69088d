"""Corrections to the file systems of Google's and Azure's stores."""

import inspect
import sys
from functools import cache
from typing import Any

import fsspec

_PROTOCOLS = ("gs", "gcs", "az", "abfs", "abfss")
_HIDE = str.maketrans("?#", "\uf8f0\uf8f1")  # for private use, so no name is likely to have them
_SHOW = str.maketrans("\uf8f0\uf8f1", "?#")


def corrected(url: str) -> Any:
    """The class to use for a URL, or None for fsspec's own choice."""
    protocol = url.partition("://")[0]
    return _corrected(fsspec.get_filesystem_class(protocol)) if protocol in _PROTOCOLS else None


@cache
def _corrected(usual: Any) -> Any:
    package = usual.__module__.partition(".")[0]
    if package == "gcsfs":
        # Its default class opens a gRPC channel, with which a forked worker hangs or crashes. Its own retries
        # outlast our time-out, so that bad credentials would look like an outage.
        plain = sys.modules["gcsfs.core"].GCSFileSystem
        return type(plain.__name__, (plain,), {"_request": inspect.unwrap(plain._request)})
    if package == "adlfs":

        def strip_protocol(cls: Any, path: Any) -> Any:
            """adlfs would take `?` and `#` for a URL's, and put what follows them in another order."""
            if isinstance(path, list):
                return [strip_protocol(cls, one) for one in path]
            return usual._strip_protocol(path.translate(_HIDE)).translate(_SHOW)

        return type(usual.__name__, (usual,), {"_strip_protocol": classmethod(strip_protocol)})
    return None
