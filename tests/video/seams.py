"""The private names that these tests need, to see what no user can."""

import torch

from clipfeed.media.clip import decode_into
from clipfeed.media.containers import open_video
from clipfeed.media.decoders.options import DecodeOptions
from clipfeed.media.framing import Framing
from clipfeed.media.writer import ClipWriter


def decoders_of(source, frames):
    """The names of those whose pictures a clip gets."""
    with open_video(source) as video:
        writer = ClipWriter(video.display, list(frames), torch.empty(len(frames), 3, 8, 8), Framing())
        return decode_into(video, [writer], DecodeOptions())
