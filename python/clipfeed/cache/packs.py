"""A pack is a safetensors file of many entries, and a table at its end finds them without the header."""

import json
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clipfeed._native import cache as native
from clipfeed.cache.entries import KEY, Form, form_text, parse_form, size_of
from clipfeed.errors import ClipfeedError
from clipfeed.storage.opening import open_source

FORMAT, VERSION = "clipfeed latent cache", 2
KINDS = ("clips", "captions", "verdicts", "buckets", "files", "inputs")
LONGEST_ENCODER = 256  # in characters
ROW = np.dtype([("key", KEY), ("offset", "<u8"), ("checksum", "<u8"), ("form", "<u8")])

_OPENING = '{"__metadata__":'
_HEAD_BYTES = 4096  # hold the metadata, with the longest encoder name in escapes
_LONGEST_TABLE = 64 << 20


class DamagedPack(ClipfeedError):
    """Its table cannot be trusted, so none of its entries can be found."""


class Pack(NamedTuple):
    name: str
    kind: str
    encoder: str
    size: int
    rows: NDArray[np.void]
    forms: list[Form]


class Written(NamedTuple):
    key: bytes
    offset: int  #: in the file
    checksum: int
    form: Form


def padding(form: Form) -> int:
    """What brings the next entry to a multiple of eight."""
    return -size_of(form) % 8


def header_items(key: bytes, form: Form, start: int) -> str:
    """An entry's tensors in the safetensors header. `start` counts from the header's end."""
    items = []
    for field in form:
        items.append(_item(f"{key.hex()}/{field.name}", field.code, field.shape, start, field.nbytes))
        start += field.nbytes
    if gap := padding(form):  # safetensors allows no bytes that belong to no tensor
        items.append(_item(f"{key.hex()}.padding", "U8", [gap], start, gap))
    return "".join(items)


def header_room(items: int) -> int:
    """Where the entries start in a pack that is to have so many bytes of `header_items`."""
    return _HEAD_BYTES + items + -items % 8


def items_room(start: int) -> int:
    return start - _HEAD_BYTES


def ends(kind: str, encoder: str, start: int, stop: int, written: Sequence[Written]) -> tuple[bytes, bytes]:
    """What comes before and after the entries, which lie between two offsets."""
    forms = {form: i for i, form in enumerate(dict.fromkeys(entry.form for entry in written))}
    table = np.array([(*entry[:3], forms[entry.form]) for entry in written], ROW).tobytes()
    lines = "\n".join(map(form_text, forms)).encode()
    about = {"format": FORMAT, "version": VERSION, "kind": kind, "encoder": encoder, "entries": len(written)}
    about |= {"table": stop, "checksum": _checksum(table + lines, kind, encoder)}
    header = "".join(
        [
            _OPENING + json.dumps({name: str(x) for name, x in about.items()}, separators=(",", ":")),
            *(header_items(entry.key, entry.form, entry.offset - start) for entry in written),
            _item("table", "U8", [len(written), ROW.itemsize], stop - start, len(table)),
            _item("forms", "U8", [len(lines)], stop - start + len(table), len(lines)),
            "}",
        ]
    )
    assert len(header) <= start - 8
    return (start - 8).to_bytes(8, "little") + header.ljust(start - 8).encode(), table + lines


def read_pack(location: str, name: str) -> Pack:
    """In two reads, neither of which grows with the tensors."""
    with open_source(location) as source:
        try:
            head = source.read(8, _HEAD_BYTES).decode("latin-1")
            about = json.JSONDecoder().raw_decode(head, len(_OPENING))[0]
            check_version(about["format"], int(about["version"]), source.name)
            kind, encoder, stop = about["kind"], about["encoder"], int(about["table"])
            if not 0 < stop < source.size <= stop + _LONGEST_TABLE:
                raise ValueError("it is truncated, or has grown")
            tail = source.read(stop, source.size - stop)
            if _checksum(tail, kind, encoder) != int(about["checksum"]) or kind not in KINDS:
                raise ValueError("its table does not have its checksum")
            rows = np.frombuffer(tail, ROW, int(about["entries"]))
            forms = [parse_form(line) for line in tail[rows.nbytes :].split(b"\n")]
            sizes = np.array([size_of(form) for form in forms], np.uint64)[rows["form"]]
            if (sizes > stop).any() or (rows["offset"] > stop - sizes).any():
                raise ValueError("an entry reaches past its data")
        except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
            raise DamagedPack(f"{source.name}: the file is damaged ({error})") from None
        return Pack(name, kind, encoder, source.size, rows, forms)


def check_version(format: object, version: object, file: str) -> None:
    if format != FORMAT:
        raise ValueError("it is not part of a latent cache")
    if version not in range(1, VERSION + 1):
        raise ClipfeedError(
            f"{file}: the cache has version {version}, but this clipfeed reads up to {VERSION}"
        )


def _checksum(tail: bytes, kind: str, encoder: str) -> int:
    parts = (f"{kind} {encoder}".encode(errors="surrogatepass"), tail)
    return native.checksum([np.frombuffer(part, np.uint8) for part in parts], 0)


def _item(name: str, code: str, shape: Sequence[int], start: int, size: int) -> str:
    extents, offsets = ",".join(map(str, shape)), f"{start},{start + size}"
    return f',{json.dumps(name)}:{{"dtype":"{code}","shape":[{extents}],"data_offsets":[{offsets}]}}'
