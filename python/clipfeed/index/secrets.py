"""An index stores URLs without their passwords and signatures. Those stay in memory, and are put back."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import pyarrow as pa

from clipfeed import secrets
from clipfeed.records.arrow import BINARY, TEXT, characters
from clipfeed.storage.urls import host, is_url


class Secrets:
    """Most follow from the source's URL. A manifest's row may have its own, which only a build finds."""

    def __init__(self, sources: Iterable[str] = ()) -> None:
        self.sources = {host(url): url for url in sources if secrets.hide(url) != url}
        self.of_rows: dict[str, str] = {}  #: by the form that is stored
        self.any_hidden = False
        self._stored: dict[str, str] = {}

    def hide(self, url: str) -> str:
        if (hidden := secrets.hide(url)) == url:
            return url
        self.any_hidden = True
        if self.reveal(hidden) == url:
            return hidden
        # Two URLs may differ in nothing but what is hidden.
        stored = self._stored.setdefault(url, f"{hidden}#{len(self._stored)}")
        self.of_rows[stored] = url
        return stored

    def reveal(self, stored: str) -> str:
        if secrets.HIDDEN not in stored or stored in self.of_rows:
            return self.of_rows.get(stored, stored)
        if not (source := self.sources.get(host(stored))):
            return stored
        address, mark, query = re.sub(r"#\d+$", "", stored).partition("?")
        if login := secrets.LOGIN.search(source):
            address = secrets.LOGIN.sub(lambda _: login[0], address)
        if secrets.HIDDEN in query and "?" in source:
            query = source.partition("?")[2]
        return address + mark + query


def in_cell(change: Callable[[str], str], cell: str) -> str:
    """Change a cell that is a URL, or the URLs in one that is a list or an object."""
    if is_url(cell):
        return change(cell)
    return secrets.in_text(change, cell) if cell.startswith(("[", "{", '"')) else cell


def in_column(change: Callable[[str], str], column: Any) -> Any:
    if column.type not in (TEXT, BINARY) or not _may_have_secrets(column):
        return column
    cells = [x and x.decode(errors="surrogateescape") for x in column.cast(BINARY).to_pylist()]
    changed = [x and in_cell(change, x).encode(errors="surrogateescape") for x in cells]
    return pa.array(changed, BINARY).cast(column.type)


def _may_have_secrets(column: Any) -> bool:
    text = bytes(characters(column))
    return (b"?" in text or b"@" in text) and b"://" in text
