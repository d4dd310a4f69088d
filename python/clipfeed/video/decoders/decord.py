"""Decoding with decord, on the CPU or a GPU. It is only ever given a slice, which it reads from the start."""

from contextlib import closing
from typing import cast

import torch
from torch.utils.dlpack import from_dlpack

from clipfeed._native import decord as native
from clipfeed._native import media
from clipfeed.video.containers.base import Slice, SlicedVideo
from clipfeed.video.decoders.base import Declined, Decoder, Failed, InDoubt, Pictures
from clipfeed.video.decoders.cuda import correct_colour
from clipfeed.video.decoders.decord_library import functions
from clipfeed.video.image import Image

_MOST_PACKETS = 5000  # decord2 gives up skipping after twice as many
_MATRICES = (0, 1, 2, 4, 5, 6, 7, 9)  # of ITU-T H.273; decord takes the rest for one of these


def open_slice(
    track: media.Track, reader: media.PacketReader, part: media.Slice, gpu: int | None
) -> native.Reader:
    return native.Reader(functions(), media.write_slice(track, reader, part), gpu)


class Decord(Decoder):
    name = "decord"

    def accept(self, part: Slice) -> None:
        if not isinstance(part, media.Slice):
            raise Declined("it has no packet table to slice")
        coding = cast(SlicedVideo, self.video).track.coding
        for reason, applies in {
            f"its codec is {coding.codec}": coding.codec not in ("h264", "hevc"),
            "its NAL units have short lengths": coding.nal_length_size not in (0, 4),
            "it is cropped on the left": coding.cropped_left,
            "it has a rare colour matrix": coding.colour.matrix not in _MATRICES,
            "its timestamps are not the display order": part.counted,
            "it has RADL pictures": part.has_radl,
            f"the clip lies over {_MOST_PACKETS} packets behind a keyframe": len(part.packets)
            > _MOST_PACKETS,
            "its format changes mid-stream": part.changes_sequence,
        }.items():
            if applies:
                raise Declined(reason)

    def decode(self, part: Slice) -> Pictures:
        video = self.video
        assert isinstance(video, SlicedVideo) and isinstance(part, media.Slice)
        try:
            with closing(open_slice(video.track, video.reader, part, self.gpu)) as stream:
                for display_index, frames in part.wanted.items():
                    if self.gpu is None:
                        width, height, rows, stride = stream.rows(display_index)
                        yield frames, Image(width, height, [(rows, stride)])
                    else:
                        yield (
                            frames,
                            correct_colour(
                                from_dlpack(stream.dlpack(display_index)), video.track.coding.colour
                            ),
                        )
                        torch.cuda.current_stream(self.gpu).synchronize()  # decord frees it on another stream
                stream.finish()
        except native.Doubt:
            raise InDoubt from None
        except native.Error as error:
            raise Failed(f"it is damaged: decord reports {str(error)!r}") from None
