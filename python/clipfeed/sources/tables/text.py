"""Text from bytes, whole or in blocks."""

import codecs
import json
from collections.abc import Callable, Iterator
from functools import partial

from clipfeed.errors import ClipfeedError
from clipfeed.storage.source import ByteSource, Unpacked

Blocks = Callable[[], Iterator[str]]  # gives a text from its start, in pieces of whole lines
BLOCK_BYTES = 12 << 20

_BY_BYTE_ORDER_MARK = ("utf-8-sig", "utf-16", "utf-32")
_ADVICE = "save the file as UTF-8, or name its encoding, as in encoding='cp1252'"


def decode(data: bytes, name: str, encoding: str | None = None) -> str:
    """With every kind of line end as `\\n`."""
    return "".join(_blocks(Unpacked.of(name, data), encoding))


def text_of(source: ByteSource, encoding: str | None) -> Blocks:
    """It is never in memory whole."""
    return partial(_blocks, source, encoding)


def _blocks(source: ByteSource, encoding: str | None) -> Iterator[str]:
    marked = json.detect_encoding(source.read(0, 4))
    codec = marked if marked in _BY_BYTE_ORDER_MARK else encoding or "utf-8"
    decoder, rest, line = codecs.getincrementaldecoder(codec)(), "", 1
    for start in range(0, source.size, BLOCK_BYTES):
        last = start + BLOCK_BYTES >= source.size
        try:
            text = rest + decoder.decode(source.read(start, BLOCK_BYTES), last)
        except UnicodeError as error:
            line += error.object.count(b"\n", 0, error.start) if isinstance(error, UnicodeDecodeError) else 0
            raise ClipfeedError(f"{source.name}, line {line}: not text in {codec}; {_ADVICE}") from None
        end = len(text) if last else text.rfind("\n") + 1
        block, rest = _tidy(text[:end], source.name, line), text[end:]
        line += block.count("\n")
        if block:
            yield block


def _tidy(text: str, name: str, line: int) -> str:
    if "\0" in text:
        line += text.count("\n", 0, text.index("\0"))
        raise ClipfeedError(f"{name}, line {line}: a NUL character, so it is not plain text; {_ADVICE}")
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    # Files that were joined end to end have a mark at each join.
    return text.replace("\n\ufeff", "\n").lstrip("\ufeff").removesuffix("\x1a")
