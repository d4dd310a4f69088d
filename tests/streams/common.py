from clipfeed import Audio, Dataset, Stream, VideoLoader
from tests.loader.common import plain

STREAMS = {
    "copy": "{stem}.copy.*",
    "fast": "{stem}.fast.mp4",
    "mask": Stream("{stem}.mask.mkv", kind="mask"),
    "look": Stream("{stem}.look.png", kind="reference", size=(12, 8)),
}
OPTIONS = {
    "sizes": [(16, 12)],
    "frames": 5,
    "batch_size": 2,
    "num_workers": 2,
    "random_crop": True,
    "random_flip": True,
}


def loader_of(source, streams=STREAMS, dataset=None, **options):
    return VideoLoader(
        Dataset(source, streams=streams, **dataset or {}), **OPTIONS | {"audio": Audio(8000)} | options
    )


def clips_of(batches):
    return [
        {name: values[i] for name, values in batch.items()}
        for batch in batches
        for i in range(len(batch["key"]))
    ]


def same(batches, others):
    """Whatever their keys start with."""
    ours, theirs = (
        [batch | {"key": [x.rpartition("/")[2] for x in batch["key"]]} for batch in plain(x)]
        for x in (batches, others)
    )
    return ours and ours == theirs
