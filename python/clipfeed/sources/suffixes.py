"""Which files are samples, by their names."""

from collections.abc import Collection, Iterable

from clipfeed.media.containers import MEDIA_SUFFIXES
from clipfeed.records.latents import LATENT_SUFFIXES
from clipfeed.storage.names import split_suffix
from clipfeed.storage.paths import suffix

IMAGE_SUFFIXES = frozenset(".avif .bmp .dib .heic .heif .jfif .jpe .jpeg .jpg .png .tif .tiff .webp".split())  # noqa: SIM905
SAMPLE_SUFFIXES = MEDIA_SUFFIXES | LATENT_SUFFIXES


def is_sample(location: str) -> bool:
    return suffix(location) in SAMPLE_SUFFIXES


def sample_suffixes(names: Iterable[str], latents: bool) -> Collection[str]:
    """Videos and images where there are any, unless `latents` are asked for."""
    has_media = not latents and any(split_suffix(name)[1] in MEDIA_SUFFIXES for name in names)
    return MEDIA_SUFFIXES if has_media else LATENT_SUFFIXES
