"""From the loader's requests to the entries that stand for them."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch

from clipfeed.cache.entries import Form
from clipfeed.cache.gather import Gathering
from clipfeed.cache.inventory import Inventory
from clipfeed.cache.keys import caption_keys
from clipfeed.cache.notes import reason_at
from clipfeed.cache.outputs import caption_label
from clipfeed.collate import Batch, Padding, varying_axes
from clipfeed.errors import ClipfeedError, VideoError
from clipfeed.loader.faults import too_many_failures
from clipfeed.loader.packs import collate_pack
from clipfeed.loader.spec import Clip, Tokens
from clipfeed.plan.schedule import ClipRequest


class Unread(NamedTuple):
    """A batch whose stored tensors have their memory, and nothing in it yet."""

    finish: Callable[[], Batch]  #: once they are read
    failures: dict[str, str]
    gatherings: list[Gathering]


class Batches:
    def __init__(self, inventory: Inventory, text_length: int | None) -> None:
        """Raises if entries are missing."""
        self._inventory, self._workload, self.contents = inventory, inventory.workload, inventory.contents
        # A pack that is damaged counts too, or its loss would go unnoticed.
        self._has_captions = any(name.startswith("captions") for name in inventory.contents.listing)
        for kind in ("clips", "captions")[: 1 + self._has_captions]:
            if count := len(inventory.missing[kind]):
                damage = "".join(f"\n  {reason}" for reason in [*inventory.contents.unusable.values()][:10])
                if kind == "clips":
                    damage += "".join(f"\n  {reason}" for reason in _likely_causes(inventory))
                name = inventory.contents.folder.name
                raise ClipfeedError(f"{name}: {count:,} {kind} are missing; call encode_{kind} first{damage}")
        self._text_length = text_length
        self._padded = _caption_padding(inventory.contents.captions.forms, text_length)
        if text_length:
            self._check_lengths(text_length)

    def prepare(self, requests: Sequence[ClipRequest]) -> Unread:
        failures: dict[str, str] = {}
        chosen = [self._choose(request, failures) for request in requests]
        sources = [part.clips for part in self._workload.parts]
        if not sources[0].packs:
            batch, gatherings = self._allocate(chosen, self._padded)
            return Unread(lambda: batch, failures, gatherings)
        padded = self._padded if self._text_length else {}
        singles = [self._allocate([pair], padded) for pair in chosen]

        def finish() -> Batch:
            clips = []
            for (request, _), (single, _) in zip(chosen, singles, strict=True):
                sample = {name: values[0] for name, values in single.items() if name != "repeat"}
                clips.append(Clip(sample, request.repeat, failures, tokens=self._tokens(request)))
            return collate_pack(sources, clips, sources[0].options.pin_memory, has_streams=False)

        return Unread(finish, failures, [x for _, gatherings in singles for x in gatherings])

    def _tokens(self, request: ClipRequest) -> Tokens:
        """A stand-in has its own bucket."""
        _, planner, source = self._workload.parts[request.dataset]
        assigned = self._workload.assigned[request.dataset][request.epoch % self._workload.variants]
        return source.tokens(request.sample, planner.buckets[assigned[request.sample]])

    def _allocate(
        self, pairs: Sequence[tuple[ClipRequest, int]], of_captions: Mapping[str, Padding]
    ) -> tuple[Batch, list[Gathering]]:
        """For requests of one dataset, each with the position of its entry."""
        chosen, positions = zip(*pairs, strict=True)
        view, _, source = self._workload.parts[chosen[0].dataset]
        contents, pin_memory = self.contents, source.options.pin_memory
        samples = [
            {"text": source.caption(request, record), "key": record.key}
            | source.columns.of(request.sample, record)
            for request in chosen
            for record in [view.record(request.sample)]
        ]
        batch = {name: [sample[name] for sample in samples] for name in samples[0]}
        places = [*map(contents.clips.place, positions)]
        # Like the sound itself, what was made of it is padded to the batch's longest.
        axes = _varying(place.form for place in places) if source.options.audio else {}
        padded = {name: Padding(axis) for name, axis in axes.items()}
        with torch.inference_mode(False):
            repeat = torch.from_numpy(np.array([request.repeat for request in chosen]))
            gatherings = [Gathering(places, batch["key"], padded, pin_memory)]
            if self._has_captions:
                places = [*map(contents.captions.place, contents.captions.find(caption_keys(batch["text"])))]
                gatherings.append(
                    Gathering(places, [*map(caption_label, batch["text"])], of_captions, pin_memory)
                )
        tensors = {name: tensor for each in gatherings for name, tensor in each.tensors.items()}
        (batch if "times" in source.columns.others else tensors).pop("times", None)  # stored, if wanted
        return batch | tensors | {"repeat": repeat}, gatherings

    def _check_lengths(self, length: int) -> None:
        """Now, and not on the day when a caption that is too long is first drawn."""
        table, padded = self.contents.captions, self._padded
        long = {
            form: field
            for form in table.forms
            for field in form
            if field.name in padded and field.shape[padded[field.name].axis] > length
        }
        for text, position in (
            zip(self._workload.texts(), table.find(self._workload.captions), strict=True) if long else ()
        ):
            if field := long.get(table.place(position).form):
                found = f"{field.name!r} of {caption_label(text)} is {list(field.shape)}"
                raise ClipfeedError(f"{found}, but text_length is {length}")

    def _choose(self, request: ClipRequest, failures: dict[str, str]) -> tuple[ClipRequest, int]:
        """The request or a stand-in's, and the position of its entry."""
        workload, variant = self._workload, request.epoch % self._workload.variants
        (view, _, source), assigned = (
            workload.parts[request.dataset],
            workload.assigned[request.dataset][variant],
        )

        def fits(other: int) -> bool:
            return assigned[other] == assigned[request.sample] and source.costs_no_more(other, request)

        for sample in request.candidates(fits):
            chosen = request._replace(sample=sample, repeat=request.repeat or sample != request.sample)
            text = source.caption(chosen, view.record(sample)) if self._inventory.by_caption else ""
            slot = self._inventory.slot(workload.row(request.dataset, variant, sample, request.window), text)
            if (position := self._inventory.clips.item(slot)) >= 0:
                return chosen, position
            reason = reason_at(self.contents, self._inventory.verdicts.item(slot))
            if source.options.on_error == "raise":
                raise VideoError(reason)
            failures[view.record(sample).key] = reason
        raise too_many_failures("no stand-in for a bad sample could be read", failures)


def _likely_causes(inventory: Inventory) -> list[str]:
    causes = [
        f"a file cannot be compared with the cache: {why}" for why in inventory.salts.files.faults.values()
    ]
    if inventory.salts.knows_only_other_transforms():
        causes.append("it was filled with another transform: other code, values or version of Python")
    return causes[-10:]


def _varying(forms: Iterable[Form]) -> dict[str, int]:
    """The tensors whose shapes differ, each with the first axis that does."""
    shapes: dict[str, list[tuple[int, ...]]] = {}
    for field in (field for form in forms for field in form):
        shapes.setdefault(field.name, []).append(field.shape)
    return {name: found[0] for name, seen in shapes.items() if (found := varying_axes(seen))}


def _caption_padding(forms: Collection[Form], length: int | None) -> dict[str, Padding]:
    axes = _varying(forms)
    if length and not axes:  # as when all have one caption: a sequence of vectors is then taken to be text
        ranks = {x.name: len(x.shape) + x.name.endswith("mask") for form in forms for x in form}
        axes = {name: rank - 2 for name, rank in ranks.items() if rank > 1}
    return {
        name: Padding(axis, None if name.endswith("mask") else f"{name}_mask", length)
        for name, axis in axes.items()
    }
