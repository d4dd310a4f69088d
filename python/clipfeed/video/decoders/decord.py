"""Decoding with decord, on the CPU or a GPU. It is only ever given a slice, which it reads from the start."""

from contextlib import closing
from typing import cast

import torch
from torch.utils.dlpack import from_dlpack

from clipfeed._native import clip, media
from clipfeed._native import decord as native
from clipfeed.video.containers.base import Slice, SlicedVideo
from clipfeed.video.decoders.base import Declined, Decoder, Failed, InDoubt, Pictures
from clipfeed.video.decoders.cuda import correct_colour
from clipfeed.video.decoders.decord_library import functions
from clipfeed.video.image import Image


def open_slice(
    track: media.Track, reader: media.PacketReader, part: media.Slice, gpu: int | None
) -> native.Reader:
    return native.Reader(functions(), media.write_slice(track, reader, part), gpu)


class Decord(Decoder):
    name = "decord"

    def accept(self, part: Slice) -> None:
        if not isinstance(part, media.Slice):
            raise Declined("it has no packet table to slice")
        if reason := clip.obstacle_to_decord(cast(SlicedVideo, self.video).track, part):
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
