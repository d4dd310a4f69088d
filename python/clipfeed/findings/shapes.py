"""Findings that follow from a sample's shape and traits, which the index has."""

from collections.abc import Iterator

import numpy as np

from clipfeed.findings.finding import Finding
from clipfeed.loader.pipeline import LoadedDataset
from clipfeed.media.traits import Trait
from clipfeed.plan.summary import cropped_shares, enlargements

_HEAVY_CROP = 0.3  # of the picture. 16:9 in a 4:3 bucket loses 0.25
_MANY_REPEATS = 0.02  # of the frames. 23.976 fps at 24 repeats 0.001


def of_shapes(part: LoadedDataset) -> Iterator[tuple[str, Finding]]:
    view, planner, source = part
    assigned, options = planner.assign(0), source.options
    usable, lengths = assigned >= 0, planner.lengths(assigned)
    width, height, aspect, fps = (planner.shapes[name] for name in ("width", "height", "aspect", "fps"))

    def fitted(sample: int) -> str:
        bucket, shown = planner.buckets[assigned[sample]], round(height[sample] * aspect[sample])
        stretched = f", shown {shown} wide," if abs(shown - width[sample]) > 1 else ""
        return f"{width[sample]}x{height[sample]}{stretched} to {bucket.width}x{bucket.height}"

    lost, enlarged = cropped_shares(planner), enlargements(planner)
    yield "heavy_crop", Finding.where(lost > _HEAVY_CROP, lost, lambda i: f"{fitted(i)} loses {lost[i]:.0%}")
    yield (
        "upscaled",
        Finding.where(enlarged > 1, enlarged, lambda i: f"{fitted(i)} is {enlarged[i]:.2f} times"),
    )

    if options.sampling == "even":
        distinct = planner.shapes["num_frames"] / lengths.clip(1)
    else:
        distinct = fps / options.fps if options.fps else np.ones(len(view))
    repeated = np.where(usable & (lengths > 1) & (fps > 0), 1 - distinct, 0)
    yield (
        "repeated_frames",
        Finding.where(
            repeated > _MANY_REPEATS,
            repeated,
            lambda i: f"at {fps[i]:.4g} fps, {repeated[i]:.0%} are repeats",
        ),
    )

    traits = np.where(usable, view.stored("traits", np.int64), 0)
    wanted = {"hdr": Trait.HDR, "interlaced": Trait.INTERLACED}
    if options.look.untagged == "bt601":
        wanted["untagged"] = Trait.UNTAGGED
    for name, trait in wanted.items():
        yield name, Finding.where(traits & int(trait) != 0)
