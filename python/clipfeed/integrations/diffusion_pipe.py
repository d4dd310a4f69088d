"""The dataset file of diffusion-pipe, and the windows and sizes that it would cache."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from clipfeed.arguments import real_number, switch, whole_number
from clipfeed.dataset.dataset import Dataset
from clipfeed.index.index import Rejected
from clipfeed.integrations.dataset_files import (
    Window,
    caption_in,
    check_keys,
    dataset_of_rows,
    files_in,
    keywords,
    with_windows,
)
from clipfeed.plan.models import Model
from clipfeed.records.record import Record
from clipfeed.streams.kinds import Stream

#: These may stand at the top, or in a directory's table.
_SHARED = {
    "resolutions": None,
    "size_buckets": None,
    "enable_ar_bucket": False,
    "ar_buckets": None,
    "min_ar": None,
    "max_ar": None,
    "num_ar_buckets": None,
    "frame_buckets": [1],
    "num_repeats": 1,
    "caption_prefix": "",
    "skip_empty_caption": True,
    # These change no sample.
    "shuffle_metadata": True,
    "online_captions": False,
    "cache_shuffle_delimiter": ", ",
}
_OF_DIRECTORIES = ("path", "mask_path", "default_mask_file", "control_path")
_UNSUPPORTED = ("shuffle_tags", "cache_shuffle_num", "subsample_ratio")
_NO_MEDIA = (".txt", ".npz", ".json", ".parquet", ".bak", ".db")


@dataclass(frozen=True)
class SpreadFrames:
    """As many frames as the model's rate gives, from the first to the last."""

    fps: float

    def count(self, num_frames: int, fps: float) -> int:
        return int(num_frames * self.fps / fps) if fps else 1

    def __call__(self, num_frames: int, fps: float) -> NDArray[np.int64]:
        # In float32, whose rounding decides some frames.
        return (
            torch.linspace(0, num_frames - 1, self.count(num_frames, fps), dtype=torch.float32).long().numpy()
        )


def read_datasets(
    table: dict[str, Any], model: Model, overrides: Mapping[str, Any], each: Mapping[str, Any]
) -> list[Dataset]:
    check_keys(table, [*_SHARED, "directory"], _UNSUPPORTED, "the file")
    if not isinstance(table["directory"], list) or not table["directory"]:
        raise ValueError("it needs a [[directory]] table for each folder")
    for number, own in enumerate(table["directory"], 1):
        check_keys(own, [*_SHARED, *_OF_DIRECTORIES], _UNSUPPORTED, f"directory {number}")
    rules = [_Rules(_SHARED | table | own, model) for own in table["directory"]]
    return [own.dataset(overrides, each) for own in rules]


class _Rules:
    def __init__(self, given: dict[str, Any], model: Model) -> None:
        self._given, self._model, self._resampling = given, model, SpreadFrames(model.fps)
        self._shapes = [[whole_number("size_buckets", x) for x in own] for own in given["size_buckets"] or ()]
        if any(len(shape) != 3 for shape in self._shapes):
            raise ValueError("each of size_buckets must be [width, height, frames]")
        self._shapes.sort(key=lambda shape: -shape[2])
        if self._shapes:
            self._aspects = _rounded(
                "size_buckets", [shape[:2] for shape in self._shapes], lambda a, b: a / b
            )
            return
        self._sides = _rounded("resolutions", given["resolutions"], lambda a, b: math.sqrt(a * b))
        self._lengths = sorted({1, *(whole_number("frame_buckets", x) for x in given["frame_buckets"])})
        aspects = given["ar_buckets"]
        if not switch("enable_ar_bucket", given["enable_ar_bucket"]):
            aspects = [1]
        elif not aspects:
            least, most = (real_number(key, given[key]) for key in ("min_ar", "max_ar"))
            aspects = np.geomspace(
                least, most, whole_number("num_ar_buckets", given["num_ar_buckets"])
            ).tolist()
        self._aspects = _rounded("ar_buckets", aspects, lambda a, b: a / b)

    def dataset(self, overrides: Mapping[str, Any], each: Mapping[str, Any]) -> Dataset:
        given = self._given
        own = {
            "repeats": real_number("num_repeats", given["num_repeats"]),
            "caption_prefix": given["caption_prefix"],
        }
        options = keywords(self._model, overrides, 1, fps=self._model.fps, **own) | dict(each)
        partners = {
            name: self._by_stem(f"{name}_path") for name in ("mask", "control") if f"{name}_path" in given
        }
        if "default_mask_file" in given:
            partners.setdefault("mask", {})
        paths = [x for x in files_in(given.get("path"), "path") if x.is_file() and x.suffix not in _NO_MEDIA]
        rows, skipped, listed = [], [], self._listed_captions()
        for path in paths:
            if path.suffix == ".tar":
                raise ValueError(f"archives in a directory, such as {path.name}, are not supported")
            if listed is not None:
                texts = listed.get(path.name)
            else:
                text = caption_in(path.with_suffix(".txt"), options.get("encoding"))
                texts = None if text is None else [text]
            if texts is None and switch("skip_empty_caption", given["skip_empty_caption"]):
                skipped.append(
                    Rejected(path.name, f"{path.name}: it has no caption, and skip_empty_caption is on")
                )
                continue
            row = {"path": path.name} | {name: files.get(path.stem) for name, files in partners.items()}
            if "default_mask_file" in given:
                row["mask"] = row["mask"] or str(Path(given["default_mask_file"]).absolute())
            rows += [row | {"text": text} for text in ([""] if texts is None else texts)]
        streams = {"mask": Stream("mask", kind="red_mask", optional=True), "control": Stream("control")}
        if partners:
            options = {"streams": {name: streams[name] for name in partners}} | options
        return with_windows(
            dataset_of_rows(given["path"], rows, skipped, **options), self._windows, self._resampling
        )

    def _by_stem(self, key: str) -> dict[str, str]:
        return {path.stem: str(path) for path in files_in(self._given[key], key) if path.is_file()}

    def _listed_captions(self) -> dict[str, list[str]] | None:
        """Each of a file's captions makes a sample."""
        if not (path := Path(self._given["path"], "captions.json")).exists():
            return None
        try:
            listed = json.loads(path.read_bytes())
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
        if not isinstance(listed, dict) or not all(isinstance(x, list) for x in listed.values()):
            raise ValueError(f"{path} must have a list of captions for each file's name")
        return listed

    def _windows(self, record: Record) -> list[Window] | str:
        """A clip begins at its video's head. A video never becomes a still."""
        count = self._resampling.count(record.num_frames, record.fps)

        def distance(aspect: float) -> float:
            return abs(math.log(record.width / record.height) - math.log(aspect))

        def suits(length: int) -> bool:
            return length <= count and (length > 1 or count == 1)

        if self._shapes:
            # The trainer pairs its sorted aspects with the buckets by their places, not by their shapes.
            paired = sorted(zip(self._aspects, self._shapes, strict=False), key=lambda x: distance(x[0]))
            shapes: list[Any] = [shape for _, shape in paired if suits(shape[2])][:1]
        else:
            aspect, longest = min(self._aspects, key=distance), [x for x in self._lengths if suits(x)][-1:]
            widths = [(math.sqrt(side**2 * aspect), side**2) for side in self._sides]
            shapes = [(width, area / width, length) for width, area in widths for length in longest]
        step = self._model.multiple
        windows = [
            (
                0,
                self._model.whole(length),
                max(1, round(width / step)) * step,
                max(1, round(height / step)) * step,
            )
            for width, height, length in shapes
        ]
        return windows or f"with {count} frame(s) at {self._model.fps} fps it is shorter than every bucket"


def _rounded(key: str, values: Any, of_pair: Callable[[float, float], float]) -> list[float]:
    """Each is a number, or a width and a height."""
    if not isinstance(values, list) or not values:
        raise ValueError(f"{key} must be a list, not {values!r}")
    is_pair = [isinstance(x, list) and len(x) == 2 for x in values]
    numbers = (
        of_pair(*(real_number(key, side) for side in x)) if pair else real_number(key, x)
        for x, pair in zip(values, is_pair, strict=True)
    )
    return sorted({round(number, 3) for number in numbers})
