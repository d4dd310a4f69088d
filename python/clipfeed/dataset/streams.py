"""Gives a view its streams: which files are partners, which samples lack one, and the time they share."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from clipfeed.errors import LeftOutWarning, warn
from clipfeed.index.api import warn_of_captions
from clipfeed.index.index import Rejected
from clipfeed.index.options import BuildOptions
from clipfeed.index.pairing import find_partners
from clipfeed.index.partners import Attached
from clipfeed.index.view import IndexView
from clipfeed.streams.kinds import Audio, Stream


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
            sound, partners = isinstance(stream, Audio), None
            if stream.source and len(view.index) and (not sound or view.shapes()["fps"].any()):
                partners = find_partners(view.index, str(stream.source), options, stream._reader.probe(name))
                taken, self._stray[name] = partners.roles(view.index)
                self.taken |= taken
            self._attached[name] = Attached(stream, partners)

    def without_partners(self, view: IndexView) -> IndexView:
        claims = (x.partners.claims(view.index) for x in self._attached.values() if x.partners)
        view = replace(view, claimed=view.claimed.union(*claims))
        return view.select(~view.pick(self.taken)) if self.taken.any() else view

    def attach(self, view: IndexView) -> IndexView:
        """Leaves out the samples that lack a partner."""
        for name, attached in self._attached.items():
            view, partners = view.attach(name, attached), attached.partners
            if not partners:
                continue
            usable, before = view.pick(partners.found & ~self._stray[name]), view
            left_out = []
            for sample in np.flatnonzero(~usable).tolist():
                key, row = view.record(sample).key, view.position(sample)
                if partners.found[row]:
                    other = partners.record(row).blob.name
                    why = f"ambiguous: it would be {other}, so this file may be a partner itself"
                else:
                    why = partners.rejection(row).message
                left_out.append(Rejected(key, f"{key}: its {name}: {why}"))
            view = view.select(usable, left_out)
            view = replace(view, unpaired=view.unpaired + len(before) - len(view))
            view = attached.stream._reader.fit(view, name, partners)
        return view


def with_audio(view: IndexView, audio: Audio, options: BuildOptions) -> IndexView:
    attaching = Attaching(view, {"audio": audio}, options)
    heard = attaching.attach(attaching.without_partners(view))
    _warn_of_left_out(heard, heard.left_out[len(view.left_out) :])
    return heard


def report(view: IndexView, lacking: tuple[Rejected, ...]) -> None:
    """In place of the index's warnings, which count the partners as samples."""
    _warn_of_left_out(view, (*lacking, *view.rejected))
    if not view.captions:
        empty = int((view.stored("text", np.int64) == 0).sum())
        warn_of_captions(view.index, empty, len(view))


def _warn_of_left_out(view: IndexView, left_out: tuple[Rejected, ...]) -> None:
    if left_out:
        warn(
            f"{len(left_out):,} of {len(view) + len(left_out):,} samples were left out (see left_out, or run "
            f"`clipfeed plan`). The first: {left_out[0].reason}",
            LeftOutWarning,
        )
