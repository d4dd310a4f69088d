"""NVIDIA's decoder through PyAV, in torch's CUDA context. Its pictures never leave the device."""

import itertools
from collections.abc import Sequence
from contextlib import suppress

import av
import torch
from torch.utils.dlpack import from_dlpack

from clipfeed._native import FormatError, media
from clipfeed.media.decoders.base import Declined, Decoder, Failed, Pictures
from clipfeed.media.decoders.cuda import in_groups, only_plain_yuv
from clipfeed.media.decoders.pyav_slices import packets_of, wanted_of
from clipfeed.media.decoders.sessions import Session
from clipfeed.media.device_pixels import to_rgb
from clipfeed.media.picture import matrix_of

# Their standards fix every bit of a picture. Decoders of older codecs differ from each other.
_CODECS = ("h264", "hevc", "vp8", "vp9", "av1")


class Nvdec(Decoder):
    name = "pyav"

    def accept(self, part: media.Slice) -> None:
        coding = self.video.track.coding
        if coding.codec not in _CODECS:
            raise Declined(f"its codec is {coding.codec}")
        if part.changes_sequence:
            raise Declined("its format changes mid-stream")
        only_plain_yuv(coding)

    def decode(self, part: media.Slice) -> Pictures:
        track = self.video.track
        if session := Session.idle(track, part, self.gpu):
            with suppress(FormatError, av.FFmpegError):  # this video may need more surfaces than it has
                return (yield from self._decode_in(session, part))
        try:
            yield from self._decode_in(Session(track, part, self.gpu), part)
        except av.FFmpegError as error:
            raise Failed(f"FFmpeg reports {error.strerror!r}") from None
        except FormatError as error:
            raise Failed(str(error)) from None

    def _decode_in(self, session: Session, part: media.Slice) -> Pictures:
        video = self.video
        pictures = session.decode(video.track.coding, packets_of(video.reader, part))
        for frames, group in in_groups(wanted_of(pictures, part), video.display):
            # FFmpeg leaves a crop at the top or on the left undone on a device.
            if any((each.width, each.height) != video.display[:2] for each in group):
                raise Declined("its pictures have another size than its header gives")
            yield frames, _as_rgb(group)
        session.keep()


def _as_rgb(pictures: Sequence[av.VideoFrame]) -> torch.Tensor:
    converted = []
    for matrix, alike in itertools.groupby(pictures, matrix_of):
        if matrix is None:
            raise Declined("its colours need FFmpeg's conversion")
        try:
            planes = [[from_dlpack(plane.__dlpack__()) for plane in each.planes] for each in alike]
        except NotImplementedError:
            raise Declined("its colours are not 4:2:0") from None
        converted.append(to_rgb(*_gathered(planes), matrix))
    return torch.cat(converted) if len(converted) > 1 else converted[0]


def _gathered(planes: Sequence[Sequence[torch.Tensor]]) -> tuple[torch.Tensor, torch.Tensor]:
    """FFmpeg fills and reuses its pictures on the default stream, so they are copied on that one too."""
    own, default = torch.cuda.current_stream(), torch.cuda.default_stream()
    kind = torch.uint8 if planes[0][0].itemsize == 1 else torch.int16  # torch can do little with uint16
    with torch.cuda.stream(default):
        luma, chroma = (torch.stack([picture[i].view(kind) for picture in planes]) for i in (0, 1))
    own.wait_stream(default)
    luma.record_stream(own)
    chroma.record_stream(own)
    return luma, chroma
