"""What the tests of zips, Parquet and folders of frames share."""

import zipfile

import torch
from torch.utils.data import DataLoader

from clipfeed import VideoLoader, read_clip
from clipfeed.cli import main

OPTIONS = {"sizes": [(32, 24)], "frames": [1, 5], "batch_size": 1, "num_workers": 2}


def write_zip(path, members, method=zipfile.ZIP_STORED):
    """`members` are pairs of a name and text, bytes or a file."""
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in members:
            archive.writestr(name, content if isinstance(content, str | bytes) else content.read_bytes())
    return path


def reasons(index):
    return dict(index.rejected)


def check_clips(source, files, adapter=False, **options):
    """Each caption comes once, with the pixels of `files[caption]`: a video, or a list of images."""
    batches = loader = VideoLoader(source, **OPTIONS | options)
    if adapter:
        batches = DataLoader(
            loader.dataset, batch_sampler=loader.batch_sampler, collate_fn=loader.collate_fn, num_workers=1
        )
    seen = []
    for batch in batches:
        file, frames = files[batch["text"][0]], batch["frame_indices"][0].tolist()
        parts = [(file[i], [0]) for i in frames] if isinstance(file, list) else [(file, frames)]
        assert torch.equal(batch["video"][0], torch.cat([read_clip(*x, width=32, height=24) for x in parts]))
        seen += batch["text"]
    assert sorted(seen) == sorted(files)
    return loader


def count_thumbnails(source, page):
    main(
        ["plan", str(source), "--sizes", "32x24", "--frames", "1,5", "--html", str(page)],
        standalone_mode=False,
    )
    return page.read_text().count("data:image/jpeg")
