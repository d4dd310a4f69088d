"""A clip's key as far as the index tells: its files' `content`, its range, the options, and its draws."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipfeed.cache.keys import Keys, keys_of, number_for, numbered, numbers_of
from clipfeed.errors import ClipfeedError
from clipfeed.loader.pipeline import LoadedDataset
from clipfeed.media.clip import PixelOptions
from clipfeed.media.decoders.options import DecodeOptions
from clipfeed.plan.options import WindowOptions
from clipfeed.plan.windows import draw

Numbers = NDArray[Any]
_OF_TIME = ("fps", "stride", "sampling", "start", "hop", "clips_per_video")
_COUNTLESS = 2**53
_DRAWS = np.dtype(
    [("stratum", "i8"), ("start", "f8"), ("anchor", "f8", 2), ("flip", "?"), ("zoom", "f8"), ("seed", "u8")]
)


class Identity:
    """Of one dataset's clips. It works on columns, and reads no media."""

    def __init__(self, part: LoadedDataset) -> None:
        self._view, self._planner, self._options = part.view, part.planner, part.clips.options
        if part.view.kind == "latent":
            raise ValueError(f"{part.view.name} holds latents already, so train from its loader")
        self._contents = part.view.stored("content", np.int64)
        if not self._contents.all():
            raise ClipfeedError(f"{part.view.index.path}: an earlier release wrote it; build the index again")
        self._revisions = np.zeros(len(self._contents), np.int64)
        for stream in part.clips.reader.streams:
            if (found := stream.revisions(part.view)) is not None and found.any():
                self._revisions ^= np.where(found, numbers_of([number_for(stream.name), found]), 0)
        columns = part.clips.columns
        self._columns = columns.of_window
        #: They are stored unasked where nothing can notice, so that asking for them later encodes nothing.
        self.keeps_times = "times" in columns.others or not (
            self._options.transform or "times" in columns.own
        )

    def buckets(self, samples: Numbers, variant: int, drawn: Numbers) -> Keys:
        """The notes that say which buckets were drawn."""
        planner, options = self._planner, self._options
        settings = number_for([planner.buckets, planner.weights, options.upscale, options.seed])
        return numbered([settings, variant, planner.capacity[samples], *self._stretch(samples)], drawn)

    def clips(self, variants: Numbers, samples: Numbers, windows: Numbers, buckets: Numbers) -> Keys:
        """Draws that come to the same frames and crop give the same key, where the index can tell."""
        options, shapes = self._options, np.array(self._planner.buckets)[buckets]
        drawn = np.fromiter(self._draws(variants, samples, windows), _DRAWS, len(samples))
        moving = self._planner.shapes["num_frames"][samples] > 1
        starts, crops = self._starts(samples, shapes[:, 2], moving), self._crops(samples, shapes[:, :2])
        random = (starts > 1) | (crops > 1).any(1) | options.random_flip | bool(options.transform)
        settings = self._settings()
        of_stills = {name: value for name, value in settings.items() if name not in _OF_TIME}
        prefix = [
            np.where(moving, number_for(settings), number_for(of_stills)),
            np.uint64(options.seed) * random,
            drawn["stratum"] * moving,
            *shapes.T,
            *self._stretch(samples, self._revisions[samples]),
            *self._streams(samples),
        ]
        outcomes = [np.floor(drawn["start"] * starts), *np.floor(drawn["anchor"] * crops).T]
        return keys_of(
            prefix, [*outcomes, drawn["flip"], drawn["zoom"], drawn["seed"] * bool(options.transform)]
        )

    def _stretch(self, samples: Numbers, revisions: Numbers | int = 0) -> list[Any]:
        ranges = self._view.ranges
        within = [ranges.start[samples], ranges.end[samples], self._view.in_frames] if ranges else []
        boxes = [] if self._view.boxes is None else list(self._view.boxes[samples].T)
        if chosen := self._view.windows:
            within += [chosen.first[samples], number_for(repr(chosen.resampling))]
        return [self._contents[samples] ^ revisions, *within, *boxes]

    def _streams(self, samples: Numbers) -> Iterator[Any]:
        """Each stream's settings, and the content of its partners."""
        view, options = self._view, self._options
        for name, attached in sorted(view.streams.items()):
            # Even a still's sound has a length that follows from these.
            length = [options.fps, options.stride, options.sampling] if name == "audio" else []
            yield number_for([name, *attached.settings, *length])
            if attached.partners:
                yield view.pick(attached.partners.contents())[samples]
            if name in view.starts:
                yield view.starts[name][samples]

    def _settings(self) -> dict[str, Any]:
        """Only those that differ from their defaults, so that a new option changes no key."""
        options = self._options
        settings = options.changed(WindowOptions) | options.changed(PixelOptions)
        for name in ("caption_dropout", "caption_prefix", "crop", *options.changed(DecodeOptions)):
            settings.pop(name, None)
        if options.start == "random":
            del settings["start"]
        if "dtype" in settings:
            settings["dtype"] = str(options.dtype).removeprefix("torch.")
        flags = {
            "transform": bool(options.transform),
            "proxies": bool(options.proxies),
            "without_times": not self.keeps_times,
            **{
                name: name in self._columns for name in ("crop", "flip", "is_pad")
            },  # only entries can tell them
        }
        return settings | {name: True for name, is_set in flags.items() if is_set}

    def _draws(self, variants: Numbers, samples: Numbers, windows: Numbers) -> Iterator[tuple[Any, ...]]:
        keys = self._view.keys()
        for variant, sample, window in zip(
            variants.tolist(), samples.tolist(), windows.tolist(), strict=True
        ):
            stratum, start, framing, seed, *_ = draw(self._options, variant, keys[sample], window)
            yield stratum, start, framing.anchor or (0, 0), framing.flip, framing.zoom, seed

    def _starts(self, samples: Numbers, lengths: Numbers, moving: Numbers) -> Numbers:
        """How many frames each window may start at."""
        options, view, shapes = self._options, self._view, self._planner.shapes
        counts = np.where(moving & (options.start in ("random", "keyframe")), _COUNTLESS, 1)
        plain = (options.start, options.sampling, options.clips_per_video) == ("random", "window", 1)
        if plain and view.until is None and (not view.ranges or view.in_frames):
            known = np.isclose(shapes["fps"][samples], options.fps, 1e-9, 0) if options.fps else True
            exact = np.maximum(1, shapes["num_frames"][samples] - (lengths - 1) * options.stride)
            counts = np.where(known, exact, counts)
        return counts

    def _crops(self, samples: Numbers, sizes: Numbers) -> Numbers:
        """At how many places each crop may lie, across and down."""
        options, aspects = self._options, self._planner.shapes["aspect"][samples]
        if options.crop_scale or not options.random_crop or options.fit != "crop":
            return np.full(sizes.shape, _COUNTLESS if options.crop_scale else 1)
        covering = np.stack([sizes[:, 1] * aspects, sizes[:, 0] / aspects], 1)
        places: Numbers = np.maximum(covering.round() - sizes, 0) + 1
        return places
