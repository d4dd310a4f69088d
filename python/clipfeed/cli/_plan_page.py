"""The self-contained page of `clipfeed plan --html`."""

import base64
from pathlib import Path
from typing import Any

import av
import jinja2
import numpy as np
import torch
from tqdm import tqdm

from clipfeed.errors import ClipfeedError
from clipfeed.loader.pipeline import Pipeline
from clipfeed.plan.options import Bucket
from clipfeed.plan.schedule import ClipRequest

_MOST_CLIPS = 48
_MOST_CLIPS_PER_BUCKET = 6
_THUMBNAIL_HEIGHT = 128


def render_page(pipeline: Pipeline, **texts: Any) -> str:
    buckets, assigned = pipeline.planner.buckets, pipeline.planner.assign(0)
    counts = np.bincount(assigned[assigned >= 0], minlength=len(buckets))
    used = np.flatnonzero(counts).tolist() if pipeline.view.kind == "video" else []
    gallery = {}
    for i in tqdm(used, desc="Thumbnails", unit="bucket", leave=False):
        each = min(max(1, _MOST_CLIPS // len(used)), _MOST_CLIPS_PER_BUCKET)
        samples = np.flatnonzero(assigned == i)[:: -(-counts[i] // each)]
        gallery[buckets[i]] = [_figure(pipeline, buckets[i], int(sample)) for sample in samples]
    pages = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    bars = (100 * counts / counts.max()).round(1)
    return pages.get_template("_plan_page.html").render(texts, bars=bars, gallery=gallery)


def _figure(pipeline: Pipeline, bucket: Bucket, sample: int) -> dict[str, Any]:
    try:
        clip = pipeline.clips.read([ClipRequest(0, bucket, sample, 0, False, [], [])])[0].sample
    except ClipfeedError as error:
        return {"error": str(error)}
    return clip | {"video": _thumbnail(pipeline.options.by_frame(clip["video"]))}


def _thumbnail(clip: torch.Tensor) -> str:
    shown = clip[sorted({0, len(clip) // 2, len(clip) - 1})].cpu()
    if shown.is_floating_point():
        shown = ((shown.float() + 1) * 127.5).round().clamp(0, 255).byte()
    strip = torch.cat(list(shown), 2).permute(1, 2, 0).contiguous().numpy()
    encoder: Any = av.CodecContext.create("mjpeg", "w")
    encoder.width = min(max(2, strip.shape[1] * _THUMBNAIL_HEIGHT // strip.shape[0]), 1024)
    encoder.height, encoder.pix_fmt, encoder.qmin, encoder.qmax = _THUMBNAIL_HEIGHT, "yuvj420p", 4, 4
    packets = encoder.encode(av.VideoFrame.from_ndarray(strip, format="rgb24")) + encoder.encode(None)
    return base64.b64encode(bytes(packets[0])).decode()
