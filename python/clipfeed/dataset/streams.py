"""Gives a view its streams: which files are partners, which samples lack one, and the time they share."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from clipfeed.errors import LeftOutWarning, printable, warn
from clipfeed.index.api import warn_of_captions
from clipfeed.index.index import Rejected
from clipfeed.index.options import BuildOptions
from clipfeed.index.pairing import find_partners
from clipfeed.index.partners import Attached, Partners
from clipfeed.index.view import IndexView
from clipfeed.plan.options import PlanOptions
from clipfeed.streams.kinds import OWN_VIDEO, Audio, Stream


class Attaching:
    """Its steps come before and after `where`, which sees no partner and may spare a sample its reason."""

    def __init__(self, view: IndexView, streams: Mapping[str, Stream | Audio], options: BuildOptions) -> None:
        if streams and view.kind == "latent":
            raise ValueError(
                f"{view.name} holds latents, which come as stored; leave out {', '.join(streams)}"
            )
        self._attached: dict[str, Attached] = {}
        #: By row of the index, the files that are only partners.
        self.taken = np.zeros(len(view.index), bool)
        self._stray: dict[str, NDArray[np.bool_]] = {}
        for name, stream in streams.items():
            partners = None
            if isinstance(stream, Audio):
                has_files = bool(stream.source and view.shapes()["fps"].any())
            else:
                stream, has_files = _with_kind(view, name, stream), not _is_own(view, stream)
            if has_files and len(view.index):
                partners = find_partners(view.index, str(stream.source), options, stream._reader.probe(name))
                taken, self._stray[name] = partners.roles(view.index)
                self.taken |= taken
            self._attached[name] = Attached(stream, partners)

    def without_partners(self, view: IndexView) -> IndexView:
        claims = (x.partners.claims(view.index) for x in self._attached.values() if x.partners)
        view = replace(view, claimed=view.claimed.union(*claims))
        return view.select(~view.pick(self.taken)) if self.taken.any() else view

    def attach(self, view: IndexView) -> IndexView:
        """Leaves out the samples that lack a partner which they need."""
        for name, attached in self._attached.items():
            view, (stream, partners, _) = view.attach(name, attached), attached
            if not partners:
                continue
            before = len(view)
            view = self._with_partner(view, name, partners, isinstance(stream, Stream) and stream.optional)
            view = replace(view, unpaired=view.unpaired + before - len(view))
            if isinstance(stream, Stream) and stream.start is not None:
                view = _with_starts(view, name, stream.start, view.pick(partners.found))
            view = stream._reader.fit(view, name, partners)
        return view

    def _with_partner(self, view: IndexView, name: str, partners: Partners, optional: bool) -> IndexView:
        usable, left_out = view.pick(partners.found & ~self._stray[name]), []
        for sample in np.flatnonzero(~usable).tolist():
            row = view.position(sample)
            if partners.found[row]:
                other = partners.record(row).blob.name
                why = f"ambiguous: it would be {other}, so this file may be a partner itself"
            else:
                rejection = partners.rejection(row)
                usable[sample], why = optional and rejection.code == "missing", rejection.message
            if not usable[sample]:
                key = view.record(sample).key
                left_out.append(Rejected(key, f"{key}: its {name}: {why}"))
        if optional and len(view) and not view.pick(partners.found).any():
            first = partners.rejection(view.position(0)).message
            warn(f"{view.name}: no sample has its {name}, so all get blanks. The first: {first}")
        return view.select(usable, left_out)


def _is_own(view: IndexView, stream: Stream) -> bool:
    return stream.source == OWN_VIDEO and OWN_VIDEO not in view.index.columns


def _with_kind(view: IndexView, name: str, stream: Stream) -> Stream:
    """Raises for settings that its source has no use for."""
    feature = view.features.get(str(stream.source))
    if feature == "":
        raise ValueError(printable(f"{view.name}: {stream.source!r} holds neither pictures nor numbers"))
    stream = replace(stream, kind=stream.kind or feature or "aligned")
    if feature:
        suits = (stream.kind == "array") == (feature == "array")
    elif _is_own(view, stream):
        suits = stream.kind in ("aligned", "camera")
    else:
        return stream
    if not suits:
        raise ValueError(printable(f"the stream {name}: {stream.source!r} is not of kind {stream.kind!r}"))
    if stream.start is not None or stream.rate:
        raise ValueError(
            printable(f"the stream {name}: {stream.source!r} goes with the frames; leave out start and rate")
        )
    return stream


def _with_starts(view: IndexView, name: str, start: str | float, has_partner: NDArray[np.bool_]) -> IndexView:
    """Leaves out the samples whose partner has none."""
    from clipfeed.dataset.times import seconds_in  # Arrow's compute functions take long to import

    starts = seconds_in(view, start) if isinstance(start, str) else np.full(len(view), start)
    usable, left_out = (starts >= 0) | ~has_partner, []
    for sample in np.flatnonzero(~usable).tolist():
        key, why = view.record(sample).key, "is empty" if np.isnan(starts[sample]) else "is negative"
        left_out.append(Rejected(key, f"{key}: its {name}: the start in {start!r} {why}"))
    view = replace(view, starts={**view.starts, name: np.where(has_partner, starts, 0)})
    return view.select(usable, left_out)


def with_audio(view: IndexView, audio: Audio, options: BuildOptions) -> IndexView:
    attaching = Attaching(view, {"audio": audio}, options)
    heard = attaching.attach(attaching.without_partners(view))
    warn_of_left_out(heard, heard.left_out[len(view.left_out) :])
    return heard


def with_cells(view: IndexView, options: PlanOptions) -> IndexView:
    """With the columns that the options name."""
    if not options.crop and not isinstance(options.extra_tokens, str):
        return view
    from clipfeed.dataset import cells  # Arrow's compute functions take long to import

    read = cells.with_boxes(view, options.crop) if options.crop and view.kind == "video" else view
    if isinstance(options.extra_tokens, str):
        read = cells.with_extra_tokens(read, options.extra_tokens)
    warn_of_left_out(read, read.left_out[len(view.left_out) :])
    return read


def report(view: IndexView, lacking: tuple[Rejected, ...]) -> None:
    """In place of the index's warnings, which count the partners as samples."""
    warn_of_left_out(view, (*lacking, *view.rejected))
    if not view.captions:
        empty = int((view.stored("text", np.int64) == 0).sum())
        warn_of_captions(view.index, empty, len(view))


def warn_of_left_out(view: IndexView, left_out: tuple[Rejected, ...]) -> None:
    if left_out:
        warn(
            f"{len(left_out):,} of {len(view) + len(left_out):,} samples were left out (see left_out, or run "
            f"`clipfeed plan`). The first: {left_out[0].reason}",
            LeftOutWarning,
        )
