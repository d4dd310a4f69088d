"""What the loader and the commands need of an index. Not public."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipfeed.errors import ClipfeedError, StorageError
from clipfeed.index.index import Index
from clipfeed.index.latents import EMBEDDINGS, find_embeddings, find_latent
from clipfeed.storage.source import Part, Source, open_source


def shapes(index: Index) -> dict[str, NDArray[Any]]:
    """One value per sample. The floats are read-only views of the file."""
    data, length = index._table.data, len(index)
    return {
        name: data[name].values[:length].astype(np.int32) for name in ("num_frames", "width", "height")
    } | {name: data[name].values[:length] for name in ("fps", "duration", "aspect")}


def holds_latents(index: Index) -> bool:
    return len(index) > 0 and bool(index._table.data["layout"][0])


def count_captions(index: Index) -> int:
    return int(np.count_nonzero(np.diff(index._table.data["text"].values[: len(index) + 1])))


@contextmanager
def open_media(index: Index, i: int) -> Iterator[Source]:
    """The bytes of a sample's video, image or latent."""
    record = index._table[index._resolve(i)]
    with open_source(record.location) as file:
        if not record.member:
            yield file
        elif file.size == record.file_size:
            yield Part(file, record.offset, record.size, f"{file.name}/{record.member}")
        else:  # the stored offset might lead to another sample
            raise StorageError(
                f"{file.name}: the shard has changed since it was indexed; build the index again"
            )


def read_latent(index: Index, i: int, start: int, length: int) -> dict[str, Any]:
    """A window of a latent as `video` [1,C,length,H,W], with its `text` and any embeddings."""
    from clipfeed.storage.tensors import describe_tensors, read_tensor

    def read_embeddings(source: Source, tensors: dict[str, Any], alone: bool) -> dict[str, Any]:
        found = find_embeddings(tensors, source.name, alone=alone)
        values = {name: read_tensor(source, stored) for name, stored in found.items()}
        return {name: x if x.ndim == EMBEDDINGS[name][0] else x[None] for name, x in values.items()}

    record = index._table[index._resolve(i)]
    if not 0 <= start <= start + length <= record.num_frames:
        raise IndexError(f"{record.key}: no {length} frames from {start} in a latent of {record.num_frames}")
    with open_media(index, i) as source:
        tensors = describe_tensors(source)
        latent = find_latent(tensors, source.name)
        axes = {"C": record.channels, "T": record.num_frames, "H": record.height, "W": record.width}
        if list(latent.shape[-4:]) != [axes[axis] for axis in record.layout]:
            raise ClipfeedError(f"{source.name}: the latent has changed since it was indexed")
        time = len(latent.shape) - 4 + record.layout.index("T")
        video = read_tensor(source, latent, dim=time, start=start, length=length)
        embeddings = {} if record.embeddings else read_embeddings(source, tensors, alone=False)
    if record.embeddings:
        with open_source(record.embeddings) as source:
            embeddings = read_embeddings(source, describe_tensors(source), alone=True)
    video = video if video.ndim == 5 else video[None]
    return {
        "video": video.transpose(1, 2) if record.layout == "TCHW" else video,
        "text": record.text,
    } | embeddings
