"""Which stored tensors make up a sample: its latent, its text embeddings, and others that are asked for."""

import posixpath
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from clipfeed.errors import ChangedFileError, ClipfeedError, StorageError
from clipfeed.formats.tensors import StoredTensor, describe_tensors
from clipfeed.records.latents import EMBEDDINGS, LTX_FOLDERS, find_embeddings, find_latent, plain_name
from clipfeed.records.record import Record
from clipfeed.storage.faults import is_missing
from clipfeed.storage.opening import open_source
from clipfeed.storage.source import ByteSource


class SampleTensor(NamedTuple):
    """A tensor without a batch axis."""

    source: ByteSource
    tensor: StoredTensor
    time_axis: int | None = None  #: if it has the latent's frames, and so is cut to its window
    varying_axis: int | None = None  #: if its format says that other samples have other lengths


class Stored(NamedTuple):
    parts: dict[str, SampleTensor]
    numbers: dict[str, float]


class NoSuchTensor(ClipfeedError):
    pass


@contextmanager
def open_stored(record: Record, columns: Sequence[str] = ()) -> Iterator[Stored]:
    """The latent is [C,T,H,W], under "video"."""
    with ExitStack() as stack:
        source = beside = stack.enter_context(record.blob.open())
        own = texts = describe_tensors(source)
        whole = find_latent(own, source.name)
        latent = _upright(whole, record)
        if latent.shape != (record.channels, record.num_frames, record.height, record.width):
            raise ChangedFileError.of(source.name)
        if record.embeddings:
            beside = stack.enter_context(open_source(record.embeddings))
            texts = describe_tensors(beside)
        varying = [tensor for name, tensor in texts.items() if name.startswith("varlen_")]
        stored = Stored({"video": SampleTensor(source, latent, 1)}, {})
        for name, tensor in find_embeddings(texts, beside.name, alone=bool(record.embeddings)).items():
            unbatched = tensor.permute(range(1 - EMBEDDINGS[name][0], 0))
            stored.parts[name] = SampleTensor(
                beside, unbatched, varying_axis=0 if tensor in varying else None
            )
        others = {
            spelling: SampleTensor(file, tensor, varying_axis=0 if tensor in varying else None)
            for file, tensors in ((beside, texts), (source, own))
            for name, tensor in (tensors.items() if columns else ())
            for spelling in (name, plain_name(name))
        }
        for name in columns:
            if name in own.numbers:
                stored.numbers[name] = own.numbers[name]
            elif part := others.get(name) or _in_ltx_folder(record, name, stack):
                stored.parts[name] = _beside_latent(part, record, batched=len(whole.shape) == 5)
            else:
                known = ", ".join(sorted({*map(plain_name, others), *own.numbers} - {""}))
                raise NoSuchTensor(f"{source.name}: holds no {name!r}{known and ', only '}{known}")
        yield stored


def _upright(tensor: StoredTensor, record: Record) -> StoredTensor:
    return tensor.permute([record.layout.index(axis) - 4 for axis in "CTHW"])


def _beside_latent(part: SampleTensor, record: Record, batched: bool) -> SampleTensor:
    tensor = part.tensor
    if tensor.refusal:
        raise ClipfeedError(f"{part.source.name}: {tensor.refusal}")
    if batched and tensor.shape[:1] == (1,):
        tensor = tensor.permute(range(1, len(tensor.shape)))
    if len(tensor.shape) == 4 and _upright(tensor, record).shape[1] == record.num_frames:
        return part._replace(tensor=_upright(tensor, record), time_axis=1)
    is_mask = tensor.shape == (record.num_frames, record.height, record.width)
    return part._replace(tensor=tensor, time_axis=0 if is_mask else None)


def _in_ltx_folder(record: Record, name: str, stack: ExitStack) -> SampleTensor | None:
    """LTX keeps `audio_latents/a.pt` and the like beside `latents/a.pt` and `conditions/a.pt`."""
    root = posixpath.commonprefix([record.blob.location, record.embeddings])
    if not LTX_FOLDERS.fullmatch(name) or not record.blob.location.startswith("latents", len(root)):
        return None
    try:
        source = stack.enter_context(open_source(root + name + record.blob.location[len(root + "latents") :]))
    except StorageError as error:
        if is_missing(error.__cause__):
            return None
        raise
    tensors = describe_tensors(source)
    tensor = tensors.get("latents") or tensors.get("mask")
    if tensor is None:
        return None
    # Audio is [C,T,F], and its mask [T].
    return SampleTensor(source, tensor, varying_axis=len(tensor.shape) // 2 if "audio" in name else None)
