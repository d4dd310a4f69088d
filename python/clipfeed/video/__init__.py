"""From a video's bytes to its frames. Only `clip` and `canvas` import torch, so probing stays light."""

from clipfeed.video.containers import MEDIA_SUFFIXES, open_video, probe
from clipfeed.video.info import VideoInfo

__all__ = ["MEDIA_SUFFIXES", "VideoInfo", "open_video", "probe"]
