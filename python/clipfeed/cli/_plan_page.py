"""The self-contained page of `clipfeed plan --html`."""

import base64
import itertools
from pathlib import Path
from typing import Any

import av
import jinja2
import numpy as np
import torch
from tqdm import tqdm

from clipfeed.errors import ClipfeedError
from clipfeed.loader.pipeline import Pipeline
from clipfeed.loader.spec_maker import SpecMaker
from clipfeed.media.writer import Normalize
from clipfeed.plan.options import Bucket
from clipfeed.plan.schedule import ClipRequest
from clipfeed.plan.summary import reduced_to_one_frame
from clipfeed.streams.base import StreamOptions
from clipfeed.streams.video import PictureReader

_MOST_CLIPS = 48
_MOST_CLIPS_PER_BUCKET = 6
_MOST_LISTED = 1000
_THUMBNAIL_HEIGHT = 128
_WAVEFORM_STEPS = 160


def render_page(pipeline: Pipeline, **texts: Any) -> str:
    parts, counts, used = pipeline.parts, [], []
    for part in parts:
        assigned = part.planner.assign(0)
        counts += (own := np.bincount(assigned[assigned >= 0], minlength=len(part.planner.buckets))).tolist()
        used += [(part, i) for i in np.flatnonzero(own).tolist() if part.view.kind == "video"]
    gallery = []
    for (view, planner, source), i in tqdm(used, desc="Thumbnails", unit="bucket", leave=False):
        each = min(max(1, _MOST_CLIPS // len(used)), _MOST_CLIPS_PER_BUCKET)
        samples, bucket = np.flatnonzero(planner.assign(0) == i), planner.buckets[i]
        figures = [_figure(source, bucket, int(x)) for x in samples[:: -(-len(samples) // each)]]
        gallery.append((f"{view.name} {bucket}" if len(parts) > 1 else str(bucket), figures))
    stills = (part.view.record(int(i)).key for part in parts for i in reduced_to_one_frame(part.planner))
    pages = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    return pages.get_template("_plan_page.html").render(
        texts,
        bars=(100 * np.array(counts) / max(counts)).round(1),
        gallery=gallery,
        settings=_settings(pipeline),
        stills=list(itertools.islice(stills, _MOST_LISTED)),
    )


def _settings(pipeline: Pipeline) -> list[tuple[str, str]]:
    """Those that differ from the defaults: the loader's, then each dataset's own."""
    settings = [("Loader", pipeline.options.changed(StreamOptions))]
    settings += [(dataset.name, dataset._settings) for dataset in pipeline.datasets]
    return [
        (name, ", ".join(f"{key}={x!r}" for key, x in own.items()) or "defaults") for name, own in settings
    ]


def _figure(source: SpecMaker, bucket: Bucket, sample: int) -> dict[str, Any]:
    try:
        clip = source.read([ClipRequest(0, bucket, sample, 0, False, [], [])])[0].sample
    except ClipfeedError as error:
        return {"error": str(error)}
    options, names = source.options, [x.name for x in source.reader.streams if isinstance(x, PictureReader)]
    return {name: clip[name] for name in ("text", "key", "frame_indices")} | {
        "pictures": {name: _thumbnail(options.by_frame(clip[name]), options.normalize) for name in names},
        "waveform": _waveform(clip["audio"]) if options.audio and clip["has_audio"] else None,
        "silent": options.audio and not clip["has_audio"],
    }


def _waveform(audio: torch.Tensor) -> str:
    """The outline of its peaks, as the points of a polygon that is 100 wide and reaches from -1 to 1."""
    parts = np.array_split(audio.numpy().clip(-1, 1), _WAVEFORM_STEPS, 1)
    steps = [(100 * i / (_WAVEFORM_STEPS - 1), part) for i, part in enumerate(parts)]
    tops = [f"{x:.1f},{-part.max(initial=0):.2f}" for x, part in steps]
    return " ".join([*tops, *(f"{x:.1f},{-part.min(initial=0):.2f}" for x, part in reversed(steps))])


def _thumbnail(clip: torch.Tensor, normalize: Normalize | None) -> str:
    shown = clip[sorted({0, len(clip) // 2, len(clip) - 1})].cpu()
    is_mask = shown.shape[1] == 1
    if shown.is_floating_point():
        mean, std = torch.tensor([[0.0], [1.0]] if is_mask else normalize or [[0.5], [0.5]])[..., None, None]
        shown = ((shown.float() * std + mean) * 255).round().clamp(0, 255).byte()
    strip = torch.cat(list(shown), 2).expand(3, -1, -1).permute(1, 2, 0).contiguous().numpy()
    encoder: Any = av.CodecContext.create("mjpeg", "w")
    encoder.width = min(max(2, strip.shape[1] * _THUMBNAIL_HEIGHT // strip.shape[0]), 1024)
    encoder.height, encoder.pix_fmt, encoder.qmin, encoder.qmax = _THUMBNAIL_HEIGHT, "yuvj420p", 4, 4
    packets = encoder.encode(av.VideoFrame.from_ndarray(strip, format="rgb24")) + encoder.encode(None)
    return base64.b64encode(bytes(packets[0])).decode()
