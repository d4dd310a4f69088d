"""The videos and images that FFmpeg demuxes."""

import itertools
from collections import OrderedDict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import closing

import av
import numpy as np
from av.codec.hwaccel import HWAccel
from av.video.codeccontext import VideoCodecContext

from clipfeed._native import FormatError, media
from clipfeed.storage.source import Source
from clipfeed.video import pyav
from clipfeed.video.containers.base import SlicedVideo, Video, video_errors
from clipfeed.video.containers.demuxer import Demuxer
from clipfeed.video.containers.packets import PacketFetcher
from clipfeed.video.containers.still import open_still
from clipfeed.video.containers.survey import Survey, take_survey
from clipfeed.video.info import VideoInfo

# A survey reads the whole file, so the latest are kept. Each use is one atomic step, with no lock to fork.
_surveys: OrderedDict[Hashable, Survey] = OrderedDict()
_MAX_SURVEYS = 64


def open_demuxed(source: Source) -> Video:
    survey = _surveys.get(source.identity)
    if survey is None:
        with closing(Demuxer(source)) as demuxer:
            if not demuxer.holds_images:
                survey = take_survey(source, demuxer)
            elif still := open_still(source, demuxer):
                return still
            else:
                with closing(Demuxer(source)) as rewound:
                    survey = take_survey(source, rewound)
        if source.identity:
            _surveys[source.identity] = survey
            if len(_surveys) > _MAX_SURVEYS:
                _surveys.popitem(last=False)
    return SeekableVideo(source, survey, survey.track) if survey.track else SequentialVideo(source, survey)


class _Surveyed(Video):
    def __init__(self, source: Source, survey: Survey) -> None:
        self.source, self.display, self._survey = source, survey.display, survey

    def check(self, first: int, last: int) -> None:
        super().check(first, last)
        if last >= self._survey.readable_frames:
            raise FormatError(f"it is truncated: frame {last} lies past what is left of the file")


class SeekableVideo(_Surveyed, SlicedVideo):
    def __init__(self, source: Source, survey: Survey, track: media.Track) -> None:
        super().__init__(source, survey)
        self._fetcher = PacketFetcher(source, survey.marks)
        self.track, self.reader = track, media.FunctionReader(self._fetcher.fetch)

    @property
    def info(self) -> VideoInfo:
        assert self._survey.info
        return self._survey.info

    def new_decoder(self, strict: bool, hardware: HWAccel | None) -> VideoCodecContext:
        if hardware or self.track.coding.codec in ("h264", "hevc"):
            return super().new_decoder(strict, hardware)
        # Other codecs leave facts to the container, such as where chroma is sited, that PyAV cannot pass on.
        return pyav.configure(self._fetcher.reopen().decoder, strict)

    def close(self) -> None:
        self._fetcher.close()


class SequentialVideo(_Surveyed):
    """A video whose frames only decoding from the start can number."""

    @property
    def info(self) -> VideoInfo:
        with video_errors(self.source.name):
            return self._survey.info or self._count()

    def check(self, first: int, last: int) -> None:
        # Counting costs a whole decode; `decode` finds out soon enough if the video ends too early.
        if first < 0 or self._survey.truncated or self._survey.info:
            super().check(first, last)

    def decode(self, frames: Sequence[int], strict: bool, hardware: HWAccel | None) -> Iterator[pyav.Shown]:
        wanted, last = set(frames), max(frames)
        for number, (picture, _) in enumerate(self._pictures(strict, hardware)):
            if number in wanted:
                yield [number], pyav.intact(picture)
            if number == last:
                return
        super().check(0, last)
        raise FormatError(f"it is damaged: the decoder gave no picture for frame {last}")

    def _count(self) -> VideoInfo:
        period, keyframes, stamps = self._survey.period, [], []
        for number, (picture, seconds) in enumerate(self._pictures(False, None)):
            if number >= media.MAX_FRAMES:
                raise FormatError(f"it has more than the limit of {media.MAX_FRAMES} frames")
            stamps.append(seconds)
            if picture.key_frame:
                keyframes.append(number)
        if not stamps:
            raise FormatError("it is damaged: none of its frames can be decoded")
        times = np.array(stamps) - stamps[0]
        if not (np.diff(times, prepend=-1) > 0).all():  # absent, or not in display order
            times = np.arange(len(times)) * period
        return self._survey.settle(
            times, times[-1] + (times[-1] - times[-2] if len(times) > 1 else period), keyframes
        )

    def _pictures(self, strict: bool, hardware: HWAccel | None) -> Iterator[tuple[av.VideoFrame, float]]:
        """Each picture, with its time in seconds or NaN."""
        with closing(Demuxer(self.source, hardware)) as demuxer:
            decoder, tick = pyav.configure(demuxer.decoder, strict), float(demuxer.stream.time_base or 0)
            pyav.require_hardware(decoder, hardware)
            started = False
            for packet in itertools.chain(demuxer.packets(), [None]):
                started = started or packet is None or packet.is_keyframe
                try:
                    pictures = decoder.decode(packet)
                except av.FFmpegError:
                    if not started:
                        continue  # a recording that begins mid-stream
                    if self._survey.truncated:
                        return
                    raise
                for picture in pictures:
                    yield picture, np.nan if picture.pts is None else picture.pts * tick
