"""The one option that would speed a measured loader up most."""

from contextlib import suppress

import numpy as np

from clipfeed.cli._output import size_text
from clipfeed.errors import ClipfeedError
from clipfeed.loader.pipeline import LoadedDataset, Pipeline
from clipfeed.media.containers import open_video
from clipfeed.streams.renditions.frame_cache import scaled_pixels
from clipfeed.streams.renditions.proxies import BYTES_PER_PIXEL
from clipfeed.system import usable_cores

_KEEPS_UP = 0.03  # of the time spent waiting
_SAMPLED = 8
_WORTH_PROXIES = 3  # decoded pixels, for each that a proxy would decode


def advise(pipeline: Pipeline, waiting_share: float, batch_bytes: int) -> str:
    options, stats, workers = pipeline.options, pipeline.stats, pipeline.num_workers
    if waiting_share < _KEEPS_UP:
        return "nothing: the loader keeps up with these steps"
    if not workers or (
        workers < min(usable_cores(), 16) and stats.decoding_seconds > stats.waiting_seconds / 2
    ):
        return f"--num-workers {usable_cores()}, as cores are idle"
    if options.prefetch_bytes < 2 * batch_bytes:
        return f"--prefetch-bytes {3 * batch_bytes}, as too little is read ahead"
    if not any(planner.resizes for planner in pipeline.mixture.planners):
        return "--num-workers higher, or faster storage: latents need only be read"
    if options.proxies:
        if stats.decoders:
            return "`clipfeed proxies`, or running again: videos were decoded to make their proxies"
        return "no option: decoding the proxies fills the cores, so only more cores would"
    pixels = sum(map(scaled_pixels, pipeline.mixture.planners))
    proxies = f"--proxies FOLDER, for {size_text(pixels * BYTES_PER_PIXEL)} of slightly lossy small copies"
    if not options.frame_cache and not options.crop_scale and 3 * pixels <= options.frame_cache_bytes:
        cache = f"--frame-cache FOLDER, which takes {size_text(3 * pixels)}"
        return f"{cache} and spares decoding after the first epoch; or {proxies}"
    if options.frame_cache and stats.decoders and 3 * pixels <= options.frame_cache_bytes:
        return "running again: videos were still decoded, as they are until --frame-cache holds them"
    if stats.decoding_seconds < workers * stats.waiting_seconds / 2:
        return f"--num-workers {2 * workers}, as the workers mostly wait for storage"
    largest = max(pipeline.parts, key=lambda part: part.planner.resizes * len(part.view))
    share = _lead_in_share(largest) if options.start in (None, "random") else 0
    if options.device.type == "cpu" and _source_pixels(pipeline) / (1 - share) > _WORTH_PROXIES * pixels:
        return f"{proxies}, which decode several times as fast after the first epoch"
    if share > 0.5:
        return (
            f"--start keyframe, as {share:.0%} of decoded frames only lead up to a window; starts vary less"
        )
    if "decord" in stats.decoders and options.decoder != "pyav":
        return "--decoder pyav, which is faster on a CPU"
    return "no option: decoding fills the cores, so only more cores or smaller videos would"


def _source_pixels(pipeline: Pipeline) -> float:
    every = [planner.shapes for planner in pipeline.mixture.planners if planner.resizes]
    return sum(float((x["num_frames"].astype(float) * x["width"] * x["height"]).sum()) for x in every)


def _lead_in_share(part: LoadedDataset) -> float:
    """Of what random windows decode, judged by a few videos."""
    assigned, lead_in, wanted = part.planner.assign(0), 0.0, 1
    usable = np.flatnonzero(assigned >= 0)
    for sample in usable[:: -(-len(usable) // _SAMPLED)]:
        with (
            suppress(ClipfeedError),
            part.view.record(sample).blob.open() as source,
            open_video(source) as video,
        ):
            length, keyframes = (
                part.planner.buckets[assigned[sample]].frames,
                np.array([0, *video.info.keyframes]),
            )
            starts = np.arange(max(1, video.info.num_frames - length))
            lead_in += float((starts - keyframes[keyframes.searchsorted(starts, "right") - 1]).mean())
            wanted += length
    return lead_in / (lead_in + wanted)
