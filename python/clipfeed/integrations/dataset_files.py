"""What the readers of other trainers' dataset files share."""

import difflib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from clipfeed.dataset.dataset import Dataset
from clipfeed.dataset.streams import warn_of_left_out
from clipfeed.errors import ClipfeedError, printable
from clipfeed.index.index import Rejected
from clipfeed.index.windows import ChosenWindows, Resampling
from clipfeed.plan.models import Model
from clipfeed.records.record import Record

#: The first frame among those that remain, the length, the width and the height.
Window = tuple[int, int, int, int]
_DECIDED = (
    "sizes", "max_pixels", "frames", "fps", "stride", "sampling", "start", "hop", "clips_per_video",
    "bucket_weights", "upscale", "views", "short", "crop",
)  # fmt: skip


def check_keys(table: Any, known: Collection[str], unsupported: Collection[str], place: str) -> None:
    """A key that is not supported may stand there if it is switched off."""
    if not isinstance(table, dict):
        raise ValueError(f"{place} must be a table")
    for key, value in table.items():
        if key in unsupported and value:
            raise ValueError(f"{key} in {place} would change the data, and is not supported")
        if key not in known and key not in unsupported:
            nearest = difflib.get_close_matches(key.lower(), known, 1, 0.5)
            raise ValueError(
                f"{place} has no key {key!r}" + (f"; did you mean {nearest[0]!r}?" if nearest else "")
            )


def keywords(model: Model, overrides: Mapping[str, Any], batch_size: int, **own: Any) -> dict[str, Any]:
    """Of a `Dataset`, without those that the loader is given."""
    if taken := [name for name in _DECIDED if name in overrides]:
        raise ValueError(f"the file decides the sizes and windows, so leave out {taken[0]}")
    own |= {"token_strides": model.defaults({})["token_strides"], "start": "head"}
    if "max_tokens" not in overrides:
        own["batch_size"] = batch_size
    refresh = {"refresh": overrides["refresh"]} if "refresh" in overrides else {}
    return {name: value for name, value in own.items() if name not in overrides} | refresh


def files_in(folder: Any, key: str) -> list[Path]:
    """Neither trainer looks into subfolders. A relative path starts at the working folder."""
    if not isinstance(folder, str) or not Path(folder).is_dir():
        raise ValueError(f"{key} is {folder!r}, which is no folder when seen from {Path.cwd()}")
    return sorted(path.absolute() for path in Path(folder).iterdir() if not path.name.startswith("."))


def caption_in(path: Path, encoding: str | None) -> str | None:
    try:
        return path.read_text(encoding or "utf-8-sig").strip()
    except FileNotFoundError:
        return None
    except UnicodeError as error:
        raise ClipfeedError(printable(f"{path}: it is not UTF-8 ({error})")) from None


def dataset_of_rows(
    folder: str, rows: list[dict[str, Any]], skipped: Sequence[Rejected], **options: Any
) -> Dataset:
    if not rows:
        raise ClipfeedError(
            printable("\n  ".join([f"{folder}: no sample is usable", *(x.reason for x in skipped[:10])]))
        )
    dataset = Dataset(
        rows, **{"root": folder, "name": Path(folder).absolute().name, "segments": False} | options
    )
    dataset._view = replace(dataset._view, left_out=(*dataset._view.left_out, *skipped))
    warn_of_left_out(dataset._view, tuple(skipped))
    return dataset


def with_windows(
    dataset: Dataset, choose: Callable[[Record], Sequence[Window] | str], resampling: Resampling | None
) -> Dataset:
    """Each window becomes a sample. `choose` gives a file's windows, or why it has none."""
    view, samples, windows, left_out = dataset._view, list[int](), list[Window](), list[Rejected]()
    for sample in range(len(view)):
        chosen = choose(record := view.record(sample))
        if isinstance(chosen, str):
            left_out.append(Rejected(record.key, f"{record.key}: {chosen}"))
        else:
            samples += [sample] * len(chosen)
            windows += chosen
    first, length, width, height = np.array(windows, np.int32).reshape(-1, 4).T.copy()
    dataset._view = replace(
        view,
        rows=view.pick(np.arange(len(view.index), dtype=np.int32))[samples],
        windows=ChosenWindows(first, length, width, height, resampling),
        until=None,  # a partner that ends early repeats its last frame, as theirs do
        ended_by=None,
        left_out=(*view.left_out, *left_out),
    )
    warn_of_left_out(dataset._view, tuple(left_out))
    return dataset
