"""A frame's display matrix, from side data that PyAV cannot always wrap."""

import itertools
import struct
from collections.abc import Iterable
from contextlib import suppress
from fractions import Fraction
from typing import cast

import av
from av.filter import Graph
from av.sidedata.sidedata import Type

from clipfeed.media.info import Orientation


def orientation_of(frame: av.VideoFrame, codec: str) -> Orientation:
    # PyAV frees an entry's metadata twice. Only PNG's colour profile has any: its name.
    if codec in ("png", "apng"):
        frame = _without(frame, [cast(int, Type.ICC_PROFILE.value)])
    try:
        entries = frame.side_data
    except ValueError:
        # PyAV 17, the last for Python 3.10, fails on kinds that it has no name for, EXIF among them.
        entries = _without(frame, set(range(64)) - {kind.value for kind in Type}).side_data
    # The container's matrix comes before the stream's, and wins. Only positions reach both in every PyAV.
    with suppress(IndexError):
        for entry in map(entries.__getitem__, itertools.count()):
            if entry.type == Type.DISPLAYMATRIX:
                a, b, _, c, d = struct.unpack_from("5i", bytes(entry))
                return Orientation.from_matrix((a, b, c, d))
    return Orientation()


def _without(frame: av.VideoFrame, kinds: Iterable[int]) -> av.VideoFrame:
    graph = Graph()
    graph.threads = 1
    graph.link_nodes(
        graph.add_buffer(width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1)),
        *(graph.add("sidedata", f"mode=delete:type={kind}") for kind in kinds),
        graph.add("buffersink"),
    ).configure()
    graph.vpush(frame)
    return graph.vpull()
