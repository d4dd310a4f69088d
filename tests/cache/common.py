import hashlib

import torch

from clipfeed.cache import gather
from clipfeed.cache.contents import Contents
from clipfeed.cache.entries import entries_of
from clipfeed.cache.folder import Folder
from clipfeed.cache.writer import Writer


def key(i):
    return hashlib.md5(b"%d" % i).digest()


def tensors(i):
    """Of an entry, with a size that is no multiple of eight."""
    return {"flag": torch.tensor(i % 2 == 0), "latents": torch.full((2, 3), float(i % 256)).bfloat16()}


def entry(i, made=tensors):
    return entries_of([key(i)], {name: x[None] for name, x in made(i).items()})[0]


def write(folder, numbers, kind="clips", encoder="vae", made=tensors):
    with Writer(Folder.at(folder), kind, encoder, len(numbers)) as writer:
        for i in numbers:
            writer.add(entry(i, made))


def read(folder, numbers, kind="clips", padded=None):
    contents = Contents(Folder.at(folder))
    table = contents.tables[kind]
    positions = table.find([key(i) for i in numbers])
    assert (positions >= 0).all()
    gathering = gather.Gathering(
        [*map(table.place, positions)], [f"no. {i}" for i in numbers], padded or {}, False
    )
    gather.read(contents, [gathering])
    return gathering.tensors


def held(folder, among=range(100)):
    """The numbers that the cache has, each checked."""
    positions = Contents(Folder.at(folder)).clips.find([key(i) for i in among])
    numbers = [i for i, position in zip(among, positions, strict=True) if position >= 0]
    if numbers:
        got = read(folder, numbers)
        assert all(
            torch.equal(got[name][at], x) for at, i in enumerate(numbers) for name, x in tensors(i).items()
        )
    return numbers


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)
