"""The options that choose a decoder."""

from dataclasses import dataclass

import torch

from clipfeed.errors import DeviceError
from clipfeed.media.decoders import decord_library
from clipfeed.media.decoders.cpu import DecoderName
from clipfeed.media.decoders.cuda import CPU, usable_device
from clipfeed.media.look import Look, Untagged
from clipfeed.options import Options, option


@dataclass(kw_only=True)
class DecodeOptions(Options):
    title = "Decoding"

    decoder: DecoderName = option("auto", "By default decord for H.264 in MP4 and MOV, and else PyAV.")
    device: torch.device = option(
        CPU, "`cuda` decodes on the current GPU, and keeps the clips there.", usable_device
    )
    strict: bool = option(False, "Turn on FFmpeg's error detection.")
    as_coded: bool = option(
        False, "Give FFmpeg's plain pixels: no tone mapping, colour profile, deinterlacing or background."
    )
    untagged: Untagged = option("bt601", "The colour matrix of HD video that names none.")

    @property
    def look(self) -> Look:
        return Look(self.as_coded, self.untagged)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.strict and self.decoder == "decord":
            raise ValueError("strict=True needs PyAV: decord cannot turn on FFmpeg's error detection")
        if self.decoder == "decord" and self.device != CPU and not decord_library.has_cuda():
            raise DeviceError("this decord was built without CUDA, like its wheels; use decoder='auto'")
