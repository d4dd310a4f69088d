"""Byte ranges of a file that are in memory."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple


class Block(NamedTuple):
    start: int
    data: bytes


class Piece(NamedTuple):
    start: int
    stop: int
    data: bytes | None  # None for a gap


def pieces(blocks: Iterable[Block], start: int, stop: int) -> Iterator[Piece]:
    """Split a range into the parts that the blocks hold and the gaps between. The blocks may overlap."""
    for first, data in sorted(blocks, key=lambda block: block.start):
        if (low := max(first, start)) < (high := min(first + len(data), stop)):
            if start < low:
                yield Piece(start, low, None)
            yield Piece(low, high, data[low - first : high - first])
            start = high
    if start < stop:
        yield Piece(start, stop, None)


def gaps(blocks: Iterable[Block], start: int, stop: int) -> list[Piece]:
    return [piece for piece in pieces(blocks, start, stop) if piece.data is None]
