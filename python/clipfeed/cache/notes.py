"""Entries that hold only some text.

A verdict says why a clip could not be decoded, so that it is tried once. The note of a drawn bucket has it
all in its key.
"""

import numpy as np

from clipfeed.cache.contents import Contents
from clipfeed.cache.entries import Entry, Field
from clipfeed.storage.source import open_source


def note(key: bytes, reason: str = "") -> Entry:
    text = np.frombuffer(reason.encode(errors="backslashreplace"), np.uint8)
    return Entry(key, (Field("reason", "U8", text.shape),), [text])


def reason_at(contents: Contents, position: int) -> str:
    place = contents.verdicts.place(position)
    with open_source(contents.location(place.pack)) as source:
        entry = place.read(source)
    return entry.parts[0].tobytes().decode(errors="replace") if entry else "it could not be decoded"
