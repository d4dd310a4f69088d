"""What a video, image or latent says about itself."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from clipfeed.errors import ClipfeedError
from clipfeed.index.latents import LATENT_SUFFIXES, find_embeddings, find_latent
from clipfeed.index.paths import suffix
from clipfeed.index.record import Record
from clipfeed.index.tables.captions import read_captions
from clipfeed.storage.locations import Entry
from clipfeed.storage.source import Source, open_source
from clipfeed.video import open_video

if TYPE_CHECKING:
    import torch


def examine_file(
    file: Entry,
    layout: str,
    embeddings: Entry | None,
    sidecars: Sequence[Entry],
    texts: Sequence[str],
    verify: bool,
) -> list[Record]:
    """A sample in a file of its own. It is a latent if it has a `layout`."""
    with open_source(file.location) as source:
        record = examine_sample(source, layout, verify)
    if embeddings is not None:
        with open_source(embeddings.location) as source:
            _examine_embeddings(source, verify)
    text, extra = read_captions([(sidecar.location, suffix(sidecar.location)) for sidecar in sidecars], texts)
    return [
        record._replace(
            text=text,
            extra=extra,
            location=file.location,
            file_size=record.size,
            embeddings=embeddings.location if embeddings else "",
        )
    ]


def examine_sample(source: Source, layout: str, verify: bool) -> Record:
    return _examine_latent(source, layout, verify) if layout else _examine_video(source, verify)


def layout_for(name: str, layout: str) -> str:
    """The `layout` if the name is a latent's, or else none."""
    return layout if suffix(name) in LATENT_SUFFIXES else ""


def _examine_video(source: Source, verify: bool) -> Record:
    with open_video(source) as video:
        info = video.info
        if info.truncated:
            raise ClipfeedError(f"{source.name}: the file is truncated")
        if verify:
            video.verify()
    return Record(
        num_frames=info.num_frames,
        width=info.width,
        height=info.height,
        fps=info.fps,
        duration=info.duration,
        aspect=info.aspect,
        size=source.size,
    )


def _examine_latent(source: Source, layout: str, verify: bool) -> Record:
    from clipfeed.storage.tensors import describe_tensors, read_tensor

    tensors = describe_tensors(source)
    latent = find_latent(tensors, source.name)
    embeddings = find_embeddings(tensors, source.name, alone=False)
    for tensor in (latent, *embeddings.values()) if verify else ():
        _check_finite(read_tensor(source, tensor), source)
    axes = dict(zip(layout, latent.shape[-4:], strict=True))
    return Record(
        num_frames=axes["T"],
        width=axes["W"],
        height=axes["H"],
        aspect=axes["W"] / axes["H"],
        size=source.size,
        layout=layout,
        channels=axes["C"],
    )


def _examine_embeddings(source: Source, verify: bool) -> None:
    from clipfeed.storage.tensors import describe_tensors, read_tensor

    embeddings = find_embeddings(describe_tensors(source), source.name, alone=True)
    for tensor in embeddings.values() if verify else ():
        _check_finite(read_tensor(source, tensor), source)


def _check_finite(tensor: "torch.Tensor", source: Source) -> None:
    if not tensor.double().isfinite().all():
        raise ClipfeedError(f"{source.name}: holds values that are NaN or infinite")
