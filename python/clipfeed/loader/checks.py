"""What a loader says, when it is made, about data that would not train as its user expects."""

import itertools
from collections.abc import Iterator

import numpy as np

from clipfeed._native.plan import TIME_SLACK
from clipfeed.errors import ClipfeedError, ImpossibleClipError, LeftOutWarning, warn
from clipfeed.index.index import Rejected
from clipfeed.index.partners import Stream
from clipfeed.index.partners.table import name_of
from clipfeed.index.view import IndexView
from clipfeed.plan.planner import Planner
from clipfeed.video.clip import CLIP_LIMIT, PixelOptions


def unbucketed(view: IndexView, planner: Planner) -> Iterator[Rejected]:
    for sample, why in planner.left_out():
        key = view.record(sample).key
        yield Rejected(key, f"{key}: {why}{_shortest_partner(view, sample)}")


def _shortest_partner(view: IndexView, sample: int) -> str:
    until = view.extent(sample).until
    for name, (stream, partners) in view.streams.items() if until < np.inf else ():
        if partners and isinstance(stream, Stream) and stream.kind != "reference":
            record = partners.record(view.position(sample))
            if record.duration - TIME_SLACK == until:
                return f"; its {name}, {name_of(record)}, ends at {record.duration:g} s"
    return ""


def left_out(view: IndexView, planner: Planner) -> Iterator[Rejected]:
    return itertools.chain(view.rejected, view.left_out, unbucketed(view, planner))


def check_usable(view: IndexView, planner: Planner, named: bool) -> None:
    count = int((planner.assign(0) < 0).sum())
    if count == len(view):
        reasons = itertools.islice(
            itertools.chain(unbucketed(view, planner), view.left_out, view.rejected), 10
        )
        lines = [f"where filtered out {view.filtered:,}"] * bool(view.filtered) + [x.reason for x in reasons]
        raise ClipfeedError("\n  ".join([f"{view.name}: " * named + "no sample is usable", *lines]))
    if count:
        warn(
            f"{count:,} of {len(view):,} samples fit no bucket (see loader.left_out, or run "
            f"`clipfeed plan`). The first: {next(unbucketed(view, planner)).reason}",
            LeftOutWarning,
        )
    if not view.record(0).header_size:
        warn(f"{view.index.path}: an earlier release indexed these files, and misread some; index them again")


def check_clip_sizes(planner: Planner, pixels: PixelOptions) -> None:
    for i, bucket in enumerate(planner.buckets if planner.resizes else ()):
        if bucket.frames > pixels.most_frames(bucket.width, bucket.height):
            drawn = planner.weights and planner.weights[i] and bucket.frames <= planner.capacity.max()
            if drawn or i in planner.assign(0):
                raise ImpossibleClipError(f"a clip of the bucket {bucket} is past {CLIP_LIMIT}")


def warn_of_stills(view: IndexView, planner: Planner) -> None:
    lengths = sorted({bucket.frames for bucket in planner.buckets})
    if planner.resizes and lengths[0] == 1 and len(lengths) > 1:
        videos = (planner.shapes["num_frames"] > 1) & (planner.assign(0) >= 0)
        if len(short := np.flatnonzero(videos & (planner.capacity < lengths[1]))):
            warn(
                f"{len(short):,} of {videos.sum():,} videos are too short for {lengths[1]} frames, so they "
                "train as stills of one frame; add a shorter length to frames. "
                f"The first: {view.row(int(short[0])).key}"
            )


def warn_of_cut_latents(view: IndexView, planner: Planner) -> None:
    if view.record(0).layout == "CTHW":
        buckets, lengths = planner.assign(0), np.array([bucket.frames for bucket in planner.buckets])
        if count := int(((buckets >= 0) & (planner.capacity > lengths[buckets.clip(0)])).sum()):
            warn(
                f"{count:,} latents are cut at a random start, which is wrong for a causal VAE: its first "
                "latent frame is an image and the rest are motion. Give start='head', or else start='random'"
            )
