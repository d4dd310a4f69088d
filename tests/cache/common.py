import struct
from pathlib import Path
from typing import NamedTuple

from safetensors import safe_open


class Stored(NamedTuple):
    key: str
    pack: Path
    offset: int


def stored(folder, kind):
    """The entries of all packs of a kind, read as docs/formats.md says and sorted by key. Repeats stay."""
    entries = []
    for pack in folder.glob(f"{kind}-*.safetensors"):
        with safe_open(pack, "np") as file:
            rows = struct.iter_unpack("<16s3Q", file.get_tensor("table").tobytes())
        entries += [Stored(key.hex(), pack, offset) for key, offset, *_ in rows]
    return sorted(entries)


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)
