"""A fast, frame-exact PyTorch data loader for video models.

The names below are the public interface. Each is imported when first used, so `import clipfeed` is cheap.
"""

from importlib import import_module
from typing import TYPE_CHECKING

_MODULES = {
    "datasets.tempofunk": ["FunkLoaderStream"],
    "datasets.webvid": ["WebVidDataset", "my_collate_fn", "select_video_extract"],
    "errors": ["ClipfeedError", "StorageError", "VideoError"],
    "index": ["Index", "build_index"],
    "bucketing": ["Bucketeer", "TemporalLengthBucketeer"],
    "progress": ["TrainProgress"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}

if TYPE_CHECKING:
    from clipfeed.bucketing import Bucketeer as Bucketeer
    from clipfeed.bucketing import TemporalLengthBucketeer as TemporalLengthBucketeer
    from clipfeed.datasets.tempofunk import FunkLoaderStream as FunkLoaderStream
    from clipfeed.datasets.webvid import WebVidDataset as WebVidDataset
    from clipfeed.datasets.webvid import my_collate_fn as my_collate_fn
    from clipfeed.datasets.webvid import select_video_extract as select_video_extract
    from clipfeed.errors import ClipfeedError as ClipfeedError
    from clipfeed.errors import StorageError as StorageError
    from clipfeed.errors import VideoError as VideoError
    from clipfeed.index import Index as Index
    from clipfeed.index import build_index as build_index
    from clipfeed.progress import TrainProgress as TrainProgress
else:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'clipfeed' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"clipfeed.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return sorted(_HOMES)
