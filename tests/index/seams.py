"""The private names that these tests need, to see or cause what no user can. Parsers are not here."""

import numpy as np

from clipfeed.index import build
from clipfeed.index.view import IndexView
from clipfeed.loader.clips import ClipReader
from clipfeed.loader.options import LoaderOptions
from clipfeed.plan.windows import Window
from clipfeed.records import probing
from clipfeed.sources.base import Scan
from clipfeed.sources.shard_jobs import shard_job
from clipfeed.sources.tree import Tree
from clipfeed.streams.fetching import RemoteMedia
from clipfeed.streams.latents import LatentReader


def before_probe(patch, call):
    """Calls it with the name of each video that a build is about to probe, also in a shard or at a URL."""
    real = probing.open_video

    def watch(source):
        call(source.name.replace("\\", "/").rpartition("/")[2])
        return real(source)

    patch.setattr(probing, "open_video", watch)


def job_of_shard(key, file, options):
    return shard_job(key, file, Scan(options, Tree(), list, lambda _: None))


def count_scans(patch):
    """A list that gains an item each time that a build reads its sources."""
    scans, real = [], build.claim
    patch.setattr(build, "claim", lambda *x: scans.append(x) or real(*x))
    return scans


def make_every_refresh_slow(patch):
    patch.setattr(build, "_SLOW_SECONDS", 0)


def forbid_decoding_in_python(patch):
    patch.setattr(ClipReader, "decode", None)


def all_records(index):
    """All that an open index would give a loader, also of its rejected rows."""
    return list(index._table)


def open_media(index, sample):
    return IndexView(index).record(sample).blob.open()


def bytes_set_aside(index, sample, frames):
    """What a clip counts against `prefetch_bytes` before it is fetched."""
    return RemoteMedia(IndexView(index).record(sample), frames).nbytes


def read_latent(index, sample, start, length):
    """Any window as the loader's transform gets it, without the key and the frame numbers."""
    view, frames, options = IndexView(index), np.arange(start, start + length), LoaderOptions()
    with LatentReader(view, options).open(view.record(sample)) as opened:
        (tensors,) = opened.read([Window(None, frames, frames, None)], [{}])
    return {"video": tensors.pop("video"), "text": index[sample].text, **tensors}
