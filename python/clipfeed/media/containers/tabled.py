"""A demuxed video whose packet table the index has kept, so that opening it reads nothing."""

import numpy as np

from clipfeed._native import media
from clipfeed.media.containers.mp4 import Mp4Video
from clipfeed.media.containers.packets import MARK, PacketFetcher
from clipfeed.storage.source import ByteSource


class TabledVideo(Mp4Video):
    def __init__(self, source: ByteSource, track: media.Track) -> None:
        super().__init__(source, track)
        self.fetcher = PacketFetcher(source, np.empty(0, MARK))  # only for the demuxer's own decoder

    def close(self) -> None:
        self.fetcher.close()
