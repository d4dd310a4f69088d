"""The self-contained page of `clipfeed plan --html`."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from typing import Any

import av
import numpy as np
import torch
from tqdm import tqdm

from clipfeed.errors import ClipfeedError
from clipfeed.index.samples import holds_latents
from clipfeed.loader import VideoLoader
from clipfeed.loader.dataset import ClipDataset
from clipfeed.loader.readers import VideoReader
from clipfeed.plan.schedule import Unit

_MOST_CLIPS = 48
_MOST_CLIPS_PER_BUCKET = 6
_THUMBNAIL_HEIGHT = 128
_STYLE = """
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif }
body { max-width: 72em; margin: 2em auto; padding: 0 1em }
h1, figcaption, li { overflow-wrap: anywhere }
h1 { font-size: 1.5em }
th, td { padding: .15em 1em .15em 0; text-align: left; white-space: nowrap }
.buckets { width: 100% }
.buckets :is(th, td):not(:first-child) { text-align: right; font-variant-numeric: tabular-nums }
.buckets td:last-child { width: 60% }
.bar { height: 1em; background: #2a78d6; border-radius: 0 3px 3px 0 }
.clips { display: flex; flex-wrap: wrap; gap: 1.2em }
figure { margin: 0; width: min-content; min-width: 12em }
figcaption { font-size: .85em }
small { display: block; opacity: .7 }
"""


def render_page(
    title: str, loader: VideoLoader, facts: Mapping[str, str], table: Sequence[Sequence[str]]
) -> str:
    buckets = loader._planner.assign(0)
    counts = np.bincount(buckets[buckets >= 0], minlength=len(loader.buckets))
    bars = [f'<td><div class="bar" style="width:{count / counts.max():.1%}"></div></td>' for count in counts]
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width">',
        f"<title>clipfeed plan: {escape(title)}</title><style>{_STYLE}</style>",
        f"<h1>{escape(title)}</h1><table>",
        *(f"<tr><th>{escape(name)}</th><td>{escape(value)}</td></tr>" for name, value in facts.items()),
        f'</table><h2>Samples by bucket</h2><table class="buckets"><tr>{_cells("th", table[0])}</tr>',
        *(f"<tr>{_cells('td', row)}{bar}</tr>" for row, bar in zip(table[1:], bars, strict=True)),
        "</table>",
    ]
    if not holds_latents(loader.index):
        parts += _gallery(loader, buckets)
    if loader.left_out:
        parts += [
            "<h2>Left out</h2><ul>",
            *(f"<li>{escape(item.reason)}</li>" for item in loader.left_out),
            "</ul>",
        ]
    return "\n".join(parts)


def _cells(tag: str, values: Sequence[str]) -> str:
    return "".join(f"<{tag}>{escape(value)}</{tag}>" for value in values)


def _gallery(loader: VideoLoader, buckets: np.ndarray) -> Iterator[str]:
    reader = loader.dataset.reader
    assert isinstance(reader, VideoReader)
    dataset = ClipDataset(reader, (), None, replace=False)
    used = np.unique(buckets[buckets >= 0])
    each = min(max(1, _MOST_CLIPS // len(used)), _MOST_CLIPS_PER_BUCKET)
    yield "<h2>Clips as the model will see them</h2>"
    yield "<p>The first, middle and last frame of each, scaled down.</p>"
    for bucket in tqdm(used, desc="Thumbnails", unit="bucket", leave=False):
        members = np.flatnonzero(buckets == bucket)
        yield f'<h3>{loader.buckets[bucket]}</h3><div class="clips">'
        for sample in members[:: -(-len(members) // each)]:
            try:
                clip = dataset[Unit(0, loader.buckets[bucket], int(sample), 0, False, [])]
            except ClipfeedError as error:
                yield f"<figure><figcaption>Unreadable: {escape(str(error))}</figcaption></figure>"
                continue
            first, last = clip["frame_indices"][[0, -1]].tolist()
            picture = _thumbnail(reader.form.by_frame(clip["video"]))
            yield (
                f'<figure><img alt="" src="data:image/jpeg;base64,{picture}">'
                f"<figcaption>{escape(clip['text'][:300])}"
                f"<small>{escape(clip['key'])}, frames {first} to {last}</small></figcaption></figure>"
            )
        yield "</div>"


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
