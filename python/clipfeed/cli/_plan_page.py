"""The self-contained page of `clipfeed plan --html`."""

import base64
import io
import itertools
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import torch
from PIL import Image
from tqdm import tqdm

from clipfeed.errors import ClipfeedError
from clipfeed.findings.report import Report
from clipfeed.loader.pipeline import Pipeline
from clipfeed.loader.spec_maker import SpecMaker
from clipfeed.media.framing import Framing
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


def render_page(pipeline: Pipeline, report: Report, summary: dict[str, Any], **texts: Any) -> str:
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
        findings=[
            x | {"worst": [_case(report, x["name"], case) for case in x["worst"]]}
            for x in summary["findings"]
        ],
        left_out=summary["left_out"][:_MOST_LISTED],
        most_listed=_MOST_LISTED,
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


def _case(report: Report, name: str, case: dict[str, Any]) -> dict[str, Any]:
    """With its whole picture, or the two beside its first cut. An outline shows the part to be kept."""
    dataset, sample = case["dataset"], case["sample"]
    if dataset not in report.inspectors or name == "damaged":
        return case
    inspection, seen = report.inspectors[dataset].of(sample), report.seen[dataset].get(sample)
    (width, height), record = inspection.size, inspection.spec.records[0]
    aspect = record.aspect * (width / record.width) / (height / record.height)
    frames = [seen.cuts[0] - 1, seen.cuts[0]] if seen and name == "cut" else None
    size = min(max(2, round(_THUMBNAIL_HEIGHT * aspect)), 512), _THUMBNAIL_HEIGHT
    try:
        jpeg = _jpeg(np.concatenate(list(inspection.pictures(frames, size)), 2))
    except ClipfeedError:
        return case
    box = seen.box if seen and name == "bars" else None
    kept = box or (
        Framing().box(width, height, aspect, inspection.spec.shape[:2]) if name == "heavy_crop" else None
    )
    outline = kept and [round(100 * x / side, 1) for x, side in zip(kept, (width, height) * 2, strict=True)]
    return case | {"jpeg": jpeg, "outline": outline}


def _figure(source: SpecMaker, bucket: Bucket, sample: int) -> dict[str, Any]:
    try:
        clip = source.read([ClipRequest(0, bucket, sample, 0, False, [], [])])[0].sample
    except ClipfeedError as error:
        return {"error": str(error)}
    if source.options.views:  # the first stands for all
        clip = {name: x[0] if torch.is_tensor(x) else x for name, x in clip.items()}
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
    return _jpeg(torch.cat(list(shown), 2).expand(3, -1, -1).numpy())


def _jpeg(picture: np.ndarray) -> str:
    """From `[3, H, W]`, as base64."""
    image, file = Image.fromarray(picture.transpose(1, 2, 0)), io.BytesIO()
    width = min(max(2, image.width * _THUMBNAIL_HEIGHT // image.height), 1024)
    image.resize((width, _THUMBNAIL_HEIGHT)).save(file, "JPEG", quality=85)
    return base64.b64encode(file.getvalue()).decode()
