import io
import tarfile
import warnings

import numpy as np

from clipfeed import build_index
from clipfeed.index.view import IndexView
from clipfeed.loader.options import LoaderOptions
from clipfeed.plan.windows import Window
from clipfeed.streams.latents import LatentReader


def open_media(index, sample):
    return IndexView(index).record(sample).blob.open()


def read_latent(index, sample, start, length):
    """A window as the loader's transform gets it, without the key and the frame numbers."""
    view, frames, options = IndexView(index), np.arange(start, start + length), LoaderOptions()
    with LatentReader(view, options).open(view.record(sample)) as opened:
        (tensors,) = opened.read([Window(None, frames, frames, None)], [{}])
    return {"video": tensors.pop("video"), "text": index[sample].text, **tensors}


def build(source, **options):
    """`build_index` without its warning about rejected samples."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* samples were left out")
        return build_index(source, **options)


def rows(index):
    return [(row.key, row.text, row.num_frames) for row in index]


def write_tar(path, members, mode="w", format=tarfile.PAX_FORMAT):
    """`members` are pairs of a name and text, bytes or a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, mode, format=format) as archive:
        for name, content in members:
            data = content.encode() if isinstance(content, str) else content
            data = data if isinstance(data, bytes) else data.read_bytes()
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return path
