"""Text from bytes of an unstated encoding."""

import codecs
import re

from clipfeed.errors import ClipfeedError

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",  # before UTF-16's, with which it begins
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
# What Western text does not look like: UTF-8's accents and dashes, or words of another script.
_NOT_WESTERN = re.compile(rb"[\xc2\xc3][\x80-\xbf]|\xe2\x80[\x80-\xbf]|[\x80-\xff]{5}")


def decode(data: bytes, name: str) -> str:
    """UTF-8, UTF-16, UTF-32 or Windows-1252, with every kind of line end as `\\n`."""
    encoding = next((codec for mark, codec in _MARKS.items() if data.startswith(mark)), None)
    if encoding is None and (head := data[:4096]).count(0) > len(head) // 4:
        encoding = "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    try:
        text = data.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        if encoding or _NOT_WESTERN.search(data) or "\ufffd" in (text := data.decode("cp1252", "replace")):
            line = data.count(b"\n", 0, error.start) + 1
            raise ClipfeedError(
                f"{name}, line {line}: not text in one known encoding; save the file as UTF-8"
            ) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ClipfeedError(f"{name}, line {line}: a NUL character; this is not a plain text file")
    # Files that were joined end to end have a mark at each join.
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n")
    return text.lstrip("\ufeff").removesuffix("\x1a")
