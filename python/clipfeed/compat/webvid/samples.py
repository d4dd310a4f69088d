"""A sample's files as a `wids` dict, and the video and caption in it. Nothing here unpickles."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from clipfeed.errors import ClipfeedError
from clipfeed.media.containers import MEDIA_SUFFIXES
from clipfeed.storage.source import ByteSource, MemorySource

Step = Callable[[dict[str, Any]], dict[str, Any]]
Transformation = str | Step

_TEXT_DECODERS: dict[str, Callable[[str], Any]] = {"txt": str, "text": str, "cls": int, "json": json.loads}


def resolve_transformations(given: Transformation | list[Transformation]) -> list[Step]:
    steps = list(given) if isinstance(given, list) else [given]
    for step in steps:
        if not callable(step) and step not in ("PIL", "numpy"):
            raise ValueError(f'a transformation is a function, "PIL" or "numpy", not {step!r}')
    while steps and not callable(steps[-1]):  # no function would see what it decodes
        steps.pop()
    return [step if callable(step) else _decode_texts for step in steps]


def prepare(files: Mapping[str, ByteSource], place: Mapping[str, Any], steps: list[Step]) -> dict[str, Any]:
    """Pass a sample through the user's functions. Files that they leave alone are still read in place."""
    if not steps:
        return dict(files)
    opened = {extension: source.as_file() for extension, source in files.items()}
    sample = {**opened, **place}
    for step in steps:
        sample = step(sample)
    sources = {id(file): files[extension] for extension, file in opened.items()}
    return {extension: sources.get(id(value), value) for extension, value in sample.items()}


def video_of(sample: Mapping[str, Any], name: str) -> ByteSource:
    media = (extension for extension in sample if extension.lower() in MEDIA_SUFFIXES)
    # A thumbnail beside the video is media too, and smaller.
    extension = (
        ".mp4" if ".mp4" in sample else max(media, key=lambda it: getattr(sample[it], "size", 0), default="")
    )
    if not extension:
        raise ClipfeedError(f"{name}: has no video, only {', '.join(sample)}")
    video = sample[extension]
    if isinstance(video, ByteSource):
        return video
    replaced = MemorySource(video.read() if hasattr(video, "read") else video)
    replaced.name = name + extension
    return replaced


def caption_of(sample: Mapping[str, Any], name: str) -> Any:
    extension = next((extension for extension in sample if extension.lower() == ".txt"), None)
    if extension is None:
        raise ClipfeedError(f"{name}: has no .txt caption, only {', '.join(sample)}")
    caption = sample[extension]
    if not isinstance(caption, ByteSource):
        return caption
    try:
        return caption.read(0, caption.size).decode()
    except UnicodeDecodeError as error:
        raise ClipfeedError(f"{caption.name}: is not UTF-8 at byte {error.start}") from None


def _decode_texts(sample: dict[str, Any]) -> dict[str, Any]:
    decoded = dict(sample)
    for extension, file in sample.items():
        if (decode := _TEXT_DECODERS.get(extension.rpartition(".")[2].lower())) and hasattr(file, "read"):
            try:
                decoded[extension] = decode(file.read().decode())
            except ValueError as error:
                raise ClipfeedError(
                    f"{sample.get('__shard__')}: {sample.get('__key__')}{extension}: {error}"
                ) from None
    return decoded
