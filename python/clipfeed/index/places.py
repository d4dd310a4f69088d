"""Where an index is kept, and where others lie that know some of its files."""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from clipfeed.index.options import BuildOptions
from clipfeed.index.sources import Given, name_of
from clipfeed.index.stored import VERSION
from clipfeed.sources.options import SourceOptions
from clipfeed.sources.signatures import cache_name
from clipfeed.storage.paths import absolute
from clipfeed.storage.settings import cache_folder
from clipfeed.storage.urls import is_url, redact

_MOST_RELATIVES = 4  # indexes to take results from


class IndexPlace(NamedTuple):
    kind: str  #: indexes of one kind take results from each other
    name: str
    paths: list[str]  #: where it is kept, and then where it may have been

    @classmethod
    def named(cls, kind: str, variant: str, path: str | os.PathLike[str] | None) -> "IndexPlace":
        """In the cache folder, unless a `path` is given."""
        name = f"{kind}-{variant}" if variant else kind
        if path and is_url(os.fspath(path)):
            raise ValueError(f"index_path must be a local file, not {redact(os.fspath(path))}")
        cached = [cache_folder() / "index" / f"{name}.v{version}.arrow" for version in range(VERSION, 0, -1)]
        return cls(kind, name, list(map(absolute, [path] if path else cached)))

    @classmethod
    def of(cls, sources: Sequence[Given], options: BuildOptions) -> "IndexPlace":
        kind = cache_name(list(map(name_of, sources)), options.changed(SourceOptions))
        digests = [source.digest for source in sources if not isinstance(source, str) and source.digest]
        return cls.named(kind, cache_name(digests, {}) if digests else "", options.index_path)

    @property
    def path(self) -> str:
        return self.paths[0]

    def existing(self) -> str | None:
        return next(filter(os.path.exists, self.paths), None)

    def relatives(self) -> list[str]:
        """The latest first."""
        with suppress(OSError):
            found = Path(self.path).parent.glob(f"{self.kind}-*.v{VERSION}.arrow")
            if self.name != self.kind:
                return list(map(str, sorted(found, key=lambda path: -path.stat().st_mtime)[:_MOST_RELATIVES]))
        return []

    def remove_earlier(self) -> None:
        """The files of earlier releases, with the folders in which they were built."""
        for path in map(Path, self.paths[1:]):
            with suppress(OSError):
                path.unlink()
            shutil.rmtree(path.with_name(f".{path.name}.work"), ignore_errors=True)

    def temporary(self) -> "IndexPlace":
        """One that lasts as long as the process."""
        return self._replace(paths=[str(Path(_scratch().name, Path(self.path).name)), *self.paths])


@cache
def _scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="clipfeed-")
