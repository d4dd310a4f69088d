"""Text from bytes, whole or in blocks."""

import codecs
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TypeVar

from clipfeed.errors import ClipfeedError, warn
from clipfeed.storage.source import ByteSource

T = TypeVar("T")
Blocks = Callable[[], Iterator[str]]  # gives a text from its start, in pieces of whole lines
BLOCK_BYTES = 12 << 20

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",  # before UTF-16's, with which it begins
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
# What Western text does not look like: UTF-8's accents and dashes, or words of another script.
_NOT_WESTERN = re.compile(rb"[\xc2\xc3][\x80-\xbf]|\xe2\x80[\x80-\xbf]|[\x80-\xff]{5}")


def decode(data: bytes, name: str, encoding: str | None = None) -> str:
    """With every kind of line end as `\\n`. By default Unicode, and failing that Windows-1252."""
    codec = encoding or _marked(data)
    try:
        text = data.decode(codec or "utf-8")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        if codec or _NOT_WESTERN.search(data) or "\ufffd" in (text := data.decode("cp1252", "replace")):
            raise ClipfeedError(
                f"{name}, line {line}: not text in {encoding or 'one known encoding'}; "
                "save the file as UTF-8, or give its encoding"
            ) from None
        warn(
            f"{name}, line {line}: not UTF-8, so it is read as Windows-1252, which garbles other languages. "
            "Give its encoding, such as encoding='cp1252', or save it as UTF-8",
            topic="encoding",
        )
    return _tidy(text, name, 1)


def parse_text(source: ByteSource, encoding: str | None, parse: Callable[[Blocks], T]) -> T:
    """UTF-8 is never in memory whole."""

    def utf8() -> Iterator[str]:
        rest, line = b"", 1
        for start in range(0, source.size, BLOCK_BYTES):
            data = rest + source.read(start, BLOCK_BYTES)
            end = len(data) if start + BLOCK_BYTES >= source.size else data.rfind(b"\n") + 1
            block, rest = _tidy(str(memoryview(data)[:end], "utf-8"), source.name, line), data[end:]
            line += block.count("\n")
            yield from filter(None, [block])

    if (encoding or _marked(source.read(0, 4096)) or "utf-8") == "utf-8":
        with suppress(UnicodeDecodeError):
            return parse(utf8)
    text = decode(source.read(0, source.size), source.name, encoding)
    return parse(lambda: (block[0] for block in re.finditer(f"(?s).{{1,{BLOCK_BYTES}}}[^\n]*\n?", text)))


def _marked(data: bytes) -> str | None:
    codec = next((codec for mark, codec in _MARKS.items() if data.startswith(mark)), None)
    if codec is None and (head := data[:4096]).count(0) > len(head) // 4:
        return "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    return codec


def _tidy(text: str, name: str, line: int) -> str:
    if "\0" in text:
        line += text.count("\n", 0, text.index("\0"))
        raise ClipfeedError(f"{name}, line {line}: a NUL character; this is not a plain text file")
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    # Files that were joined end to end have a mark at each join.
    return text.replace("\n\ufeff", "\n").lstrip("\ufeff").removesuffix("\x1a")
