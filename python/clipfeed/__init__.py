"""A fast, frame-exact PyTorch data loader for video models.

The names below are the public interface. Each is imported when first used, so `import clipfeed` is cheap.
"""

from importlib import import_module
from typing import TYPE_CHECKING

_MODULES = {
    "bucketing": ["Bucketeer", "TemporalLengthBucketeer"],
    "datasets.tempofunk": ["FunkLoaderStream"],
    "datasets.webvid": ["WebVidDataset", "my_collate_fn", "select_video_extract"],
    "errors": ["ClipfeedError", "StorageError", "VideoError"],
    "index": ["Index", "build_index"],
    "loader": ["VideoLoader"],
    "plan.shapes": ["bucket_lengths", "bucket_sizes"],
    "progress": ["TrainProgress"],
    "requests": [
        "gen_random_tokens",
        "generate_multimodal_dataset",
        "generate_text_dataset",
        "get_exponential_dist_delays",
        "get_list_of_delays",
        "get_norm_dist_lengths",
        "get_unif_dist_lengths",
        "sample_tokens",
        "write_dataset_to_file",
    ],
    "video": ["VideoInfo", "probe"],
    "video.clip": ["read_clip"],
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
    from clipfeed.loader import VideoLoader as VideoLoader
    from clipfeed.plan.shapes import bucket_lengths as bucket_lengths
    from clipfeed.plan.shapes import bucket_sizes as bucket_sizes
    from clipfeed.progress import TrainProgress as TrainProgress
    from clipfeed.requests import gen_random_tokens as gen_random_tokens
    from clipfeed.requests import generate_multimodal_dataset as generate_multimodal_dataset
    from clipfeed.requests import generate_text_dataset as generate_text_dataset
    from clipfeed.requests import get_exponential_dist_delays as get_exponential_dist_delays
    from clipfeed.requests import get_list_of_delays as get_list_of_delays
    from clipfeed.requests import get_norm_dist_lengths as get_norm_dist_lengths
    from clipfeed.requests import get_unif_dist_lengths as get_unif_dist_lengths
    from clipfeed.requests import sample_tokens as sample_tokens
    from clipfeed.requests import write_dataset_to_file as write_dataset_to_file
    from clipfeed.video import VideoInfo as VideoInfo
    from clipfeed.video import probe as probe
    from clipfeed.video.clip import read_clip as read_clip
else:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'clipfeed' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"clipfeed.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return sorted(_HOMES)
