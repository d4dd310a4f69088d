"""What is attached to a sample's stretch of time: one `StreamReader` for each kind."""

from clipfeed.streams.base import StreamReader
from clipfeed.streams.latents import LatentReader
from clipfeed.streams.video import VideoReader

#: By `IndexView.kind`.
READERS: dict[str, type[StreamReader]] = {"video": VideoReader, "latent": LatentReader}
