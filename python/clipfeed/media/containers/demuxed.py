"""The videos and images that FFmpeg demuxes."""

from contextlib import closing

import numpy as np

from clipfeed._native import FormatError, media
from clipfeed.media import libav
from clipfeed.media.containers.base import SlicedVideo, Video, video_errors
from clipfeed.media.containers.demuxer import Demuxer
from clipfeed.media.containers.packets import PacketFetcher
from clipfeed.media.containers.scan import PacketScan, scan_packets
from clipfeed.media.containers.still import open_still
from clipfeed.media.info import VideoInfo
from clipfeed.storage.lru import LRU
from clipfeed.storage.source import ByteSource
from clipfeed.storage.wrappers import Recent

# A scan reads the whole file, so the latest are kept.
_scans = LRU[PacketScan](64)


def open_demuxed(source: ByteSource) -> Video:
    scan = _scans.get(source.identity)
    if scan is None:
        recent = Recent(source)  # the scan looks for each packet in bytes that the demuxer has just read
        with closing(Demuxer(recent)) as demuxer:
            if not demuxer.holds_images:
                scan = scan_packets(recent, demuxer)
            elif still := open_still(source, demuxer):
                return still
            else:
                with closing(Demuxer(source)) as rewound:
                    scan = scan_packets(source, rewound)
        if source.identity:
            _scans.add(source.identity, scan)
    return SeekableVideo(source, scan, scan.track) if scan.track else SequentialVideo(source, scan)


class ScannedVideo(Video):
    def __init__(self, source: ByteSource, scan: PacketScan) -> None:
        self.source, self.display, self.scan = source, scan.display, scan

    @property
    def sound(self) -> bytes:
        return self.scan.sound if self.info else b""  # describing the frames hears the sound out

    def check(self, first: int, last: int) -> None:
        super().check(first, last)
        if last >= self.scan.readable_frames:
            raise FormatError(f"it is truncated: frame {last} lies past what is left of the file")


class SeekableVideo(ScannedVideo, SlicedVideo):
    def __init__(self, source: ByteSource, scan: PacketScan, track: media.Track) -> None:
        super().__init__(source, scan)
        self.fetcher = PacketFetcher(source, scan.marks)
        self.track = track
        self.reader = (
            media.SourceReader(track, source) if scan.located else media.FunctionReader(self.fetcher.fetch)
        )

    def table(self) -> bytes:
        """The packed packet table, which lets a later reader skip the scan. It may be empty."""
        width, height, pixel_aspect, orientation, *_ = self.display
        if not self.scan.located:
            return b""
        return self.track.shown_as(
            width, height, pixel_aspect, orientation.matrix(), self.info.duration
        ).table()

    @property
    def info(self) -> VideoInfo:
        assert self.scan.info
        return self.scan.info

    def close(self) -> None:
        self.fetcher.close()


class SequentialVideo(ScannedVideo):
    """A video whose frames can only be numbered by decoding it from the start."""

    @property
    def info(self) -> VideoInfo:
        with video_errors(self.source.name):
            return self.scan.info or self._count()

    def check(self, first: int, last: int) -> None:
        # Counting costs a whole decode; decoding finds out soon enough if the video ends too early.
        if first < 0 or self.scan.truncated or self.scan.info:
            super().check(first, last)

    def _count(self) -> VideoInfo:
        period, keyframes, stamps, stated = self.scan.period, [], [], 0.0
        with closing(Demuxer(self.source)) as demuxer:
            decoder, tick = libav.configure(demuxer.decoder, False), float(demuxer.stream.time_base or 0)
            heard = demuxer.sound_scan()
            for number, picture in enumerate(
                libav.decode_recording(decoder, demuxer.packets(heard), self.scan.truncated)
            ):
                if number >= media.MAX_FRAMES:
                    raise FormatError(f"it has more than the limit of {media.MAX_FRAMES} frames")
                stamps.append(np.nan if picture.pts is None else picture.pts * tick)
                stated = (picture.duration or 0) * tick
                if picture.key_frame:
                    keyframes.append(number)
        if not stamps:
            raise FormatError("it is damaged: none of its frames can be decoded")
        times = clock = np.array(stamps) - stamps[0]
        if not (np.diff(times, prepend=-1) > 0).all():  # absent, or not in display order
            times, stated = np.arange(len(times)) * period, period
        step = times[-1] - times[-2] if len(times) > 1 else period
        ending = media.unusual_ending(times.tolist(), stated, exact=demuxer.format in ("gif", "apng"))
        self.scan.heard = heard
        return self.scan.settle(times, times[-1] + (ending or step), keyframes, clock)
