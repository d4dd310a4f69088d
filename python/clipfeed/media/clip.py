"""`read_clip`, and the options that it shares with the loaders."""

import itertools
import operator
import os
from collections.abc import Iterable, Sequence, Sized
from dataclasses import dataclass
from typing import Literal, SupportsIndex, TypeVar, cast

import numpy as np
import torch

from clipfeed import buffers
from clipfeed._native import clip, media
from clipfeed.arguments import check_choice, frame_size, switch
from clipfeed.errors import ImpossibleClipError
from clipfeed.media.containers import open_video
from clipfeed.media.containers.base import Video, video_errors
from clipfeed.media.decoders.cpu import DecoderName, decode_on_cpu, native_decoders
from clipfeed.media.decoders.cuda import CPU, bound, usable_device
from clipfeed.media.decoders.gpu import decode_for_gpu
from clipfeed.media.decoders.options import DecodeOptions
from clipfeed.media.framing import Fit, Framing, Interpolation
from clipfeed.media.info import Display
from clipfeed.media.look import Untagged
from clipfeed.media.writer import DTYPES, ClipWriter, Levels, Normalize, as_array, levels_of, mean_and_std
from clipfeed.options import option
from clipfeed.storage.opening import SourceLike
from clipfeed.storage.urls import local_path

Array = TypeVar("Array", torch.Tensor, np.ndarray)
Layout = Literal["TCHW", "CTHW"]
_MP4_SUFFIXES, _JPEG_SUFFIXES = (".mp4", ".mov", ".m4v"), (".jpg", ".jpeg")
MAX_CLIP_BYTES = 16 << 30
CLIP_LIMIT = f"the limit of {MAX_CLIP_BYTES >> 30} GiB or {media.MAX_FRAMES} frames"


def _dtype(name: str, dtype: torch.dtype) -> torch.dtype:
    if dtype not in DTYPES:
        raise ValueError(f"{name} must be one of {', '.join(map(str, DTYPES))}, not {dtype!r}")
    return dtype


@dataclass(kw_only=True)
class PixelOptions(DecodeOptions):
    """The form of a clip's tensor, and how it is decoded."""

    title = "Pixels"

    layout: Layout = option("TCHW", "The order of a clip's axes: time, channels, height and width.")
    dtype: torch.dtype = option(
        torch.uint8, "The dtype of the clips. Floating types are scaled to [-1, 1].", _dtype, choices=DTYPES
    )
    interpolation: Interpolation = option("bilinear", "The resize filter. All are antialiased.")
    normalize: Normalize | None = option(
        None,
        "`(mean, std)`, each one number or three. Floating types get `(level / 255 - mean) / std`.",
        mean_and_std,
        example="0.5,0.25",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.normalize and self.dtype == torch.uint8:
            raise ValueError("normalize needs a floating dtype, such as torch.float32, not torch.uint8")
        self.levels()  # they may overflow

    def levels(self, mask: bool = False) -> Levels | None:
        """The table for `ClipWriter` and `Job.write_to`. A mask's floats are in [0, 1]."""
        return levels_of(self.dtype, self.normalize, mask)

    def shape(self, width: int, height: int, frames: int, channels: int = 3) -> tuple[int, ...]:
        return (
            (frames, channels, height, width) if self.layout == "TCHW" else (channels, frames, height, width)
        )

    def most_frames(self, width: int, height: int) -> int:
        return min(media.MAX_FRAMES, MAX_CLIP_BYTES // (3 * width * height * self.dtype.itemsize))

    def empty(self, shape: tuple[int, ...], dtype: torch.dtype, pin_memory: bool = False) -> torch.Tensor:
        if self.device.type == "cuda":
            return torch.empty(shape, dtype=dtype, device=self.device)
        return buffers.empty(shape, dtype, pin_memory=pin_memory)

    def by_frame(self, pixels: Array) -> Array:
        return pixels if self.layout == "TCHW" else pixels.swapaxes(0, 1)


def read_clip(
    source: SourceLike | Video,
    frames: Iterable[SupportsIndex],
    *,
    width: int | None = None,
    height: int | None = None,
    fit: Fit = "crop",
    flip: bool = False,
    interpolation: Interpolation = "bilinear",
    layout: Layout = "TCHW",
    dtype: torch.dtype | None = None,
    normalize: tuple[float | Sequence[float], float | Sequence[float]] | None = None,
    out: torch.Tensor | None = None,
    decoder: DecoderName = "auto",
    device: str | torch.device | None = None,
    strict: bool = False,
    as_coded: bool = False,
    untagged: Untagged = "bt601",
) -> torch.Tensor:
    """Decode some frames of a video, upright, as RGB `[T, 3, H, W]`.

    Each call decodes on one thread and keeps no file open, so call it from several threads or processes
    to read clips in parallel. Join your threads before the program ends: torch can abort a process that
    exits while a daemon thread is inside it.

    Args:
        source: A path, a URL, bytes or a seekable binary file.
        frames: Frame numbers, counted from 0. They may repeat and come in any order.
        width: The clip's width. Without `width` and `height`, frames keep their stored size.
        height: The clip's height. Given only one of the two, the other keeps the aspect ratio.
        fit: "crop" scales the picture to cover the size and keeps the centre; "stretch" keeps all of it.
        flip: Mirror left and right.
        interpolation: "bilinear" and "bicubic" are within one level of torch's `interpolate` of bytes with
            `antialias=True`. "lanczos" uses Pillow's filter of three lobes. "area" averages over exactly the
            area that a pixel covers, which at whole ratios is torch's `mode="area"`.
        layout: "CTHW" gives `[3, T, H, W]`.
        dtype: uint8 by default. Floating types are scaled to [-1, 1], and keep a depth of more than 8 bits.
        normalize: `(mean, std)`, each one number or three. Floating types then get
            `(level / 255 - mean) / std` instead of [-1, 1].
        out: A tensor to fill and return, with any strides. Size, dtype and device default to its own.
        decoder: "auto" uses decord for H.264 in MP4 and MOV, and PyAV for the rest.
        device: "cuda" decodes on the current GPU, and keeps the clip there.
        strict: Turn on FFmpeg's error detection, which finds more damage.
        as_coded: Give FFmpeg's plain pixels, with no tone mapping, colour profile, deinterlacing or
        background. untagged: The colour matrix of HD video that names none.

    Raises:
        IndexError: A frame is out of range.
        VideoError: The video cannot be read.
    """
    if out is not None:
        if out.ndim != 4 or out.requires_grad:
            raise ValueError("out must have four dimensions and not require gradients")
        dtype, device = dtype or out.dtype, device or out.device
        if width is None and height is None:
            height, width = out.shape[2:]
    check_choice("fit", fit, Fit)
    flip = switch("flip", flip)
    form = PixelOptions(
        layout=layout,
        dtype=dtype or torch.uint8,
        interpolation=interpolation,
        normalize=cast(Normalize, normalize),
        decoder=decoder,
        device=bound(usable_device("device", device or CPU)),
        strict=strict,
        as_coded=as_coded,
        untagged=untagged,
    )
    framing = Framing(fit, flip, interpolation=interpolation)
    if width and height and isinstance(frames, Sized) and isinstance(source, str | os.PathLike):
        size, path = frame_size(width, height), local_path(os.fspath(source))
        if path and form.device == CPU and 0 < len(frames) <= form.most_frames(*size):
            out = _output(form, form.shape(*size, len(frames)), out)
            if _read_natively(path, [operator.index(frame) for frame in frames], framing, form, out):
                return out
    with open_video(source) as video:
        size = _clip_size(video.display, width, height)
        if not isinstance(frames, Sized):  # it may be endless
            frames = list(itertools.islice(frames, form.most_frames(*size) + 1))
        shape = form.shape(*size, len(frames))
        if len(frames) > form.most_frames(*size):
            if isinstance(frames, range):
                video.check(min(frames[0], frames[-1]), max(frames[0], frames[-1]))
            raise ImpossibleClipError(f"{video.source.name}: a clip of shape {shape} is past {CLIP_LIMIT}")
        numbers, out = [operator.index(frame) for frame in frames], _output(form, shape, out)
        if not numbers:
            return out
        with video_errors(video.source.name):
            video.check(min(numbers), max(numbers))
        if max(numbers) >= media.MAX_FRAMES:  # a video that has not been counted yet
            Video.check(video, 0, max(numbers))
        display = video.display
        if width is None and height is None:
            display = display._replace(pixel_aspect=1)  # stored pixels are not cropped to look square
        decode_into(video, [ClipWriter(display, numbers, form.by_frame(out), framing, form.levels())], form)
    return out


def _output(form: PixelOptions, shape: tuple[int, ...], out: torch.Tensor | None) -> torch.Tensor:
    if out is not None and (out.shape, out.dtype, out.device) != (shape, form.dtype, form.device):
        raise ValueError(
            f"out must be {form.dtype} {shape} on {form.device}, "
            f"not {out.dtype} {tuple(out.shape)} on {out.device}"
        )
    return form.empty(shape, form.dtype) if out is None else out


def _read_natively(
    path: str, frames: list[int], framing: Framing, form: PixelOptions, out: torch.Tensor
) -> bool:
    """Read the clip in one native call. Returns False if Python must open it. See Note [The usual case]."""
    is_mp4, is_jpeg = (path.lower().endswith(suffixes) for suffixes in (_MP4_SUFFIXES, _JPEG_SUFFIXES))
    in_range = min(frames) >= 0 and max(frames) < media.MAX_FRAMES
    if not (in_range and (is_mp4 or is_jpeg) and (decoders := job_decoders(form, is_mp4))):
        return False
    job = clip.Job(decoders, path, None, [(frames, framing.native())])
    job.write_to([form.by_frame(as_array(out))], form.levels())
    return job.run()


def job_decoders(options: DecodeOptions, maybe_mp4: bool) -> clip.Decoders | None:
    """For a native job, which learns only later what its file holds."""
    try:
        return native_decoders(options.decoder, options.strict, options.look, maybe_mp4)
    except (ImportError, OSError):  # files that need no decord still read
        return None


def decode_into(
    video: Video, writers: Sequence[ClipWriter], options: DecodeOptions, frames: list[int] | None = None
) -> set[str]:
    """Fill the clips, or only their `frames`, in one pass. Returns the names of the decoders that did it."""
    frames = frames or sorted({frame for writer in writers for frame in writer.slots})
    with video_errors(video.source.name):
        video.check(frames[0], frames[-1])
        if options.device != CPU:
            return decode_for_gpu(video, frames, writers, options)
        return decode_on_cpu(video, frames, writers, options.decoder, options.strict, options.look)


def _clip_size(display: Display, width: int | None, height: int | None) -> tuple[int, int]:
    if width is None:
        if height is None:
            return display.upright_size
        width = max(1, round(height * display.aspect))
    elif height is None:
        height = max(1, round(width / display.aspect))
    return frame_size(width, height)
