"""decord on a GPU. It is only ever given a slice, which it reads from the start."""

from collections.abc import Iterator
from contextlib import closing

import torch
from torch.utils.dlpack import from_dlpack

from clipfeed._native import clip, media
from clipfeed._native import decord as native
from clipfeed.media.decoders.base import Declined, Decoder, Failed, InDoubt, Pictures
from clipfeed.media.decoders.cuda import in_groups, only_plain_yuv
from clipfeed.media.decoders.decord_library import functions

_BT601 = (2, 5, 6)  # in ITU-T H.273, where 2 is unspecified


class Decord(Decoder):
    name = "decord"

    def accept(self, part: media.Slice) -> None:
        if reason := clip.obstacle_to_decord(self.video.track, part):
            raise Declined(reason)
        coding = self.video.track.coding
        only_plain_yuv(coding)
        # Its kernel clips the colours that it gets wrong, so they cannot be put right afterwards.
        if coding.colour.matrix not in _BT601 or coding.colour.full_range or coding.bit_depth != 8:
            raise Declined("decord's CUDA build converts only 8-bit BT.601 of limited range")

    def decode(self, part: media.Slice) -> Pictures:
        video = self.video
        file = media.write_slice(video.track, video.reader, part)
        try:
            with closing(native.Reader(functions(), file, self.gpu)) as reader:
                for frames, pictures in in_groups(_copies(reader, part), video.display):
                    yield frames, torch.stack(pictures).permute(0, 3, 1, 2)
                reader.finish()
        except native.Doubt:
            raise InDoubt("decord reports errors") from None
        except native.Error as error:
            raise Failed(f"it is damaged: decord reports {str(error)!r}") from None


def _copies(reader: native.Reader, part: media.Slice) -> Iterator[tuple[list[int], torch.Tensor]]:
    """A picture is freed through its reader's pool, on decord's stream, so none is kept."""
    for display_index, frames in part.wanted.items():
        copy = from_dlpack(reader.dlpack(display_index)).clone()
        torch.cuda.current_stream().synchronize()
        yield frames, copy
