import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq

from clipfeed import VideoLoader

FORMATS = ["csv", "jsonl", "parquet"]


def write_manifest(path, rows):
    names = list(dict.fromkeys(name for row in rows for name in row))
    if path.suffix == ".csv":
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, names)
            writer.writeheader()
            writer.writerows(rows)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        pq.write_table(pa.table({name: [row.get(name) for row in rows] for name in names}), path)
    return path


def loader_of(source, **options):
    return VideoLoader(source, **{"sizes": [(16, 16)], "frames": 5, "num_workers": 2} | options)


def clips_of(batches, *names):
    """For each clip that is no repeat, these values."""
    return [
        tuple(tuple(x.tolist()) if hasattr(x, "tolist") and x.ndim == 1 else x for x in values)
        for batch in batches
        for repeat, *values in zip(batch["repeat"], *(batch[name] for name in names), strict=True)
        if not repeat
    ]
