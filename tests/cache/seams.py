"""The private names that these tests need, to see or cause what no user can, and to write packs by hand."""

import errno
import hashlib
import os
from pathlib import Path

import av
import torch

from clipfeed.cache import checksums, gather
from clipfeed.cache.contents import Contents
from clipfeed.cache.entries import entries_of
from clipfeed.cache.fingerprint import fingerprint
from clipfeed.cache.folder import Folder
from clipfeed.cache.writer import Writer
from clipfeed.loader.clips import ClipReader
from clipfeed.media.containers.base import video_errors
from clipfeed.streams.video import VideoReader


def fingerprint_of(transform):
    """Also of one that could not run, and so could fill no cache."""
    return fingerprint(transform).number


def count_hashing(patch):
    """A list that gains the name of each file that is read to be hashed, and not to be probed or decoded."""
    names, real = [], checksums._parts
    patch.setattr(checksums, "_parts", lambda blob: names.append(Path(blob.name).name) or real(blob))
    return names


def matches_etag(patch, index, etag, part_bytes):
    """Whether its first file is known as the one that got this ETag when it was uploaded in such parts."""
    patch.setattr(checksums, "_PART_BYTES", part_bytes)
    number = checksums.number_for(f"md5 {etag}")
    return checksums.checksum_of(index._table[0].blob, {number, 5}) == number


def run_out_of_memory(patch, name, times):
    """Has FFmpeg fail to allocate, so many times, when this video is decoded."""
    real, left = ClipReader.decode, [errno.ENOMEM] * times

    def failing(self, specs, *rest):
        if specs[0].records[0].key == name and left:
            with video_errors(name):
                raise av.error.MemoryError(left.pop(), os.strerror(errno.ENOMEM))
        return real(self, specs, *rest)

    patch.setattr(ClipReader, "decode", failing), patch.setattr(VideoReader, "job", lambda *_: None)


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
