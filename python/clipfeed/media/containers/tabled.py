"""A video whose packet table is at hand: in the header of an MP4 or MOV, or kept by the index."""

from clipfeed._native import FormatError, media
from clipfeed.media.containers.base import SlicedVideo
from clipfeed.media.containers.sound import Sound
from clipfeed.media.info import Display, Orientation, VideoInfo
from clipfeed.properties import cached_property
from clipfeed.storage.source import ByteSource


class TabledVideo(SlicedVideo):
    def __init__(self, source: ByteSource, track: media.Track) -> None:
        coding = track.coding
        if coding.width == 0 or coding.height == 0:
            raise FormatError("its header is damaged: it gives no frame size")
        self.source, self.track = source, track
        self.reader = media.SourceReader(track, source)
        orientation = Orientation.from_matrix(track.matrix)
        self.display = Display(
            coding.width, coding.height, coding.pixel_aspect or 1, orientation, coding.colour.transfer
        )

    @cached_property
    def info(self) -> VideoInfo:
        track = self.track
        return self.display.describe(track.times, track.duration, track.keyframes, track.truncated)

    @property
    def sound(self) -> bytes:
        index = self.track.sound
        return Sound(self.track.anchors, index).pack() if index else b""
