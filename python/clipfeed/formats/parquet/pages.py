"""Where the values of an uncompressed, plainly encoded Parquet column lie in the file.

pyarrow does not tell, so this walks the column's pages. Each value follows its length. The ranges count
only if the values fill each page to the byte, the pages fill the column's chunk, and each row has one.
"""

from typing import Any

from clipfeed.storage.source import ByteSource

_DATA_PAGE, _DATA_PAGE_V2 = 0, 3
_PLAIN, _RLE = 0, 3
_DEEPEST = 4  # of the structs in a page's header


class _Unusual(Exception):
    """Nothing is proved, so pyarrow must read the values."""


def is_plain(chunk: Any) -> bool:
    usual = set(chunk.encodings) <= {"PLAIN", "RLE", "BIT_PACKED"}  # the last two are of levels
    return usual and chunk.compression == "UNCOMPRESSED" and not chunk.has_dictionary_page


def value_ranges(source: ByteSource, chunk: Any, rows: int, defined: int) -> list[range | None] | None:
    """Each row's bytes, or None for a null. `defined` is the column's highest definition level."""
    start, ranges = chunk.data_page_offset, list[range | None]()
    if not is_plain(chunk) or not 0 <= start <= (end := start + chunk.total_compressed_size) <= source.size:
        return None
    reader = _Reader(source, start, end)
    try:
        while reader.at < end:
            header = reader.struct()
            page = _Reader(source, reader.skip(header[3]), reader.at)
            ranges += _page_ranges(page, header, defined, rows - len(ranges))
    except (_Unusual, KeyError, TypeError):  # or a field is absent, or of another type
        return None
    return ranges if len(ranges) == rows else None


def _page_ranges(page: "_Reader", header: dict[int, Any], defined: int, most: int) -> list[range | None]:
    """The numbers are those of the fields in parquet.thrift."""
    if header[1] == _DATA_PAGE:
        count, plain = header[5][1], header[5][2] == _PLAIN and (not defined or header[5][3] == _RLE)
        level_bytes = page.number(4) if defined else 0
    else:
        count, plain = (
            header[8][1],
            header[1] == _DATA_PAGE_V2 and header[8][4] == _PLAIN and not header[8][6],
        )
        level_bytes = header[8][5]
    if not plain or not 0 <= count <= most:
        raise _Unusual
    levels = _Reader(page.source, page.skip(level_bytes), page.at)
    ranges = [
        range(page.skip(page.number(4)), page.at) if level == defined else None
        for level in (levels.levels(count, defined.bit_length()) if defined else [0] * count)
    ]
    if page.at != page.end:
        raise _Unusual
    return ranges


class _Reader:
    def __init__(self, source: ByteSource, at: int, end: int) -> None:
        self.source, self.at, self.end = source, at, end

    def skip(self, size: int) -> int:
        """Returns where it was."""
        if not 0 <= size <= self.end - self.at:
            raise _Unusual
        self.at += size
        return self.at - size

    def number(self, size: int) -> int:
        return int.from_bytes(self.source.read(self.skip(size), size), "little")

    def varint(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            value |= ((byte := self.number(1)) & 127) << shift
            if byte < 128:
                return value
        raise _Unusual

    def struct(self, depth: int = 1) -> dict[int, Any]:
        """In Thrift's compact protocol: the integers and structs, by their fields' numbers."""
        fields: dict[int, Any] = {}
        field = 0
        while byte := self.number(1):
            field, kind = field + (byte >> 4), byte & 15
            if not byte >> 4:  # no field of a page's header needs the long form
                raise _Unusual
            if kind in (5, 6):
                fields[field] = (value := self.varint()) >> 1 ^ -(value & 1)
            elif kind == 8:  # bytes, as in statistics
                self.skip(self.varint())
            elif kind == 12 and depth < _DEEPEST:
                fields[field] = self.struct(depth + 1)
            elif kind not in (1, 2):  # true and false
                raise _Unusual
        return fields

    def levels(self, count: int, width: int) -> list[int]:
        """Runs of one level, and groups of eight whose bits are packed."""
        levels: list[int] = []
        while len(levels) < count:
            length, packed = divmod(self.varint(), 2)
            if not length:
                raise _Unusual
            if not packed:
                levels += [self.number(1)] * min(length, count)
            for _ in range(min(length, count) * packed):
                bits = self.number(width)
                levels += [bits >> i * width & (1 << width) - 1 for i in range(8)]
        return levels[:count]
