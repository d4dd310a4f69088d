"""What a loader says, when it is made, about data that would not train as its user expects."""

import itertools
import re
from collections.abc import Iterator

import numpy as np

from clipfeed._native.plan import TIME_SLACK
from clipfeed.errors import ClipfeedError, ImpossibleClipError, LeftOutWarning, warn
from clipfeed.index.index import Rejected
from clipfeed.index.lists import as_captions
from clipfeed.index.view import IndexView
from clipfeed.loader.options import LoaderOptions
from clipfeed.media.clip import CLIP_LIMIT, PixelOptions
from clipfeed.plan.planner import Planner
from clipfeed.sources.tables.columns import column_name

_ROWS_LOOKED_AT = 64
_LIKE_CAPTIONS = re.compile(
    r"(caption|description|prompt|sentence|summary|(^|_)text|^desc)s?(_(?!path|file|id)|$)"
)
_WORD = re.compile(r"(?:^| )[^\W\d_]+(?=[ .,]|$)")


def unbucketed(view: IndexView, planner: Planner) -> Iterator[Rejected]:
    for sample, why in planner.left_out():
        key = view.record(sample).key
        yield Rejected(key, f"{key}: {why}{_shortest_partner(view, sample)}")


def _shortest_partner(view: IndexView, sample: int) -> str:
    until = view.extent(sample).until
    if view.ended_by is None or until == np.inf:
        return ""
    name, (_, partners, _) = list(view.streams.items())[view.ended_by[sample]]
    assert partners
    file = partners.record(view.position(sample)).blob.name or "the list"
    return f"; its {name}, {file}, ends at {max(0, until + TIME_SLACK):g} s"


def left_out(view: IndexView, planner: Planner) -> Iterator[Rejected]:
    return itertools.chain(view.rejected, view.left_out, unbucketed(view, planner))


def check_usable(view: IndexView, planner: Planner, named: bool) -> None:
    count = int((planner.assign(0) < 0).sum())
    if count == len(view):
        reasons = itertools.islice(
            itertools.chain(unbucketed(view, planner), view.left_out, view.rejected), 10
        )
        lines = [f"{view.name}: no sample is usable" if named else "no sample is usable"]
        if view.filtered:
            lines.append(f"where filtered out {view.filtered:,}")
        raise ClipfeedError("\n  ".join([*lines, *(x.reason for x in reasons)]))
    if count:
        warn(
            f"{count:,} of {len(view):,} samples fit no bucket (see loader.left_out, or run "
            f"`clipfeed plan`). The first: {next(unbucketed(view, planner)).reason}",
            LeftOutWarning,
        )
    if not view.record(0).blob.header_size:
        warn(f"{view.index.path}: an earlier release indexed these files, and misread some; index them again")


def check_clip_sizes(planner: Planner, pixels: PixelOptions) -> None:
    for i, bucket in enumerate(planner.buckets if planner.resizes else ()):
        if bucket.frames * planner.options.view_count > pixels.most_frames(bucket.width, bucket.height):
            drawn = planner.weights and planner.weights[i] and bucket.frames <= planner.capacity.max()
            if drawn or i in planner.assign(0):
                raise ImpossibleClipError(f"a clip of the bucket {bucket} is past {CLIP_LIMIT}")


def warn_of_costly_buckets(planner: Planner) -> None:
    budget = planner.options.max_tokens
    if budget and not planner.options.pack:
        costly = [str(x) for x, cost in zip(planner.buckets, planner.costs, strict=True) if cost > budget]
        if costly:
            warn(f"one clip of {', '.join(costly[:10])} costs more than max_tokens; its batches hold one")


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


def refuse_unused_captions(view: IndexView, options: LoaderOptions) -> None:
    """Where no sample has a caption, and a column looks as if it held them."""
    if view.captions or view.kind == "latent" or options.caption_dropout == 1 or view.row(0).text:
        return
    asked = {
        *map(column_name, options.columns),
        *(column_name(str(x.source)) for x, _, _ in view.streams.values()),
    }
    names = [name for name in view.index.columns if name not in asked and "label" not in name]
    if not names or "label" in view.index.columns or view.index._count_captions():
        return
    rows = [view.row(sample) for sample in range(0, len(view), -(-len(view) // _ROWS_LOOKED_AT))]
    for name in names:
        cells = [row[name] for row in rows]
        texts = [x for cell in cells for x in as_captions(cell) or [cell] if isinstance(x, str) and x]
        sentences = sum(len(_WORD.findall(text)) >= 3 and "/" not in text.split()[0] for text in texts)
        if texts and (_LIKE_CAPTIONS.search(name) or 2 * sentences > len(texts)):
            raise ClipfeedError(
                f"{view.name}: no sample has a caption, but the column {name!r} holds text such as "
                f"{texts[0]!r:.60}. Give Dataset(source, text_column={name!r}), or caption_dropout=1 to "
                "train without captions"
            )
