"""The dataset file of musubi-tuner, and the windows and sizes that it would cache."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from clipfeed.arguments import check_choice, real_number, switch, whole_number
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

_GENERAL = {
    "resolution": [960, 544],
    "caption_extension": ".txt",
    "batch_size": 1,
    "num_repeats": 1,
    "enable_bucket": False,
    "bucket_no_upscale": False,
}
_OF_VIDEOS = {
    "target_frames": [1],
    "frame_extraction": "head",
    "frame_stride": 1,
    "frame_sample": 1,
    "max_frames": 129,
    "source_fps": None,
}
_OF_ALL = ("control_directory", "cache_directory", "fp_latent_window_size")  # the last is only FramePack's
_UNSUPPORTED = (
    "multiple_target", "fp_1f_clean_indices", "fp_1f_target_index", "fp_1f_no_post", "no_resize_control",
    "control_resolution",
)  # fmt: skip
_SUFFIXES = {
    "video": (".mp4", ".webm", ".avi", ".mkv", ".mov", ".flv", ".wmv", ".m4v", ".mpg", ".mpeg"),
    "image": (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".avif", ".jxl"),
}


@dataclass(frozen=True)
class DroppedFrames:
    """A frame stays if a running sum has reached a new whole number. None is ever repeated."""

    source_fps: float
    fps: float

    def ticks(self, num_frames: int) -> NDArray[np.int64]:
        return np.append(0, np.full(num_frames - 1, self.fps / self.source_fps).cumsum()).astype(np.int64)

    def __call__(self, num_frames: int, fps: float) -> NDArray[np.int64]:
        return np.flatnonzero(np.diff(self.ticks(num_frames), prepend=-1))


def read_datasets(
    table: dict[str, Any], model: Model, overrides: Mapping[str, Any], each: Mapping[str, Any]
) -> list[Dataset]:
    check_keys(table, ("general", "datasets"), (), "the file")
    check_keys(general := table.get("general", {}), _GENERAL, (), "[general]")
    if not isinstance(table.get("datasets"), list) or not table["datasets"]:
        raise ValueError("it needs a [[datasets]] table for each dataset")
    rules = [_Rules(general, own, model, f"dataset {i}") for i, own in enumerate(table["datasets"], 1)]
    return [own.dataset(overrides, each) for own in rules]


class _Rules:
    def __init__(self, general: dict[str, Any], own: Any, model: Model, place: str) -> None:
        self._model = model
        self._kind = "video" if any(str(key).startswith("video_") for key in own) else "image"
        self._folder_key, self._list_key = f"{self._kind}_directory", f"{self._kind}_jsonl_file"
        defaults = _GENERAL | (_OF_VIDEOS if self._kind == "video" else {})
        check_keys(own, [*defaults, *_OF_ALL, self._folder_key, self._list_key], _UNSUPPORTED, place)
        if self._folder_key not in own and self._list_key not in own:
            raise ValueError(f"{place} names no video_directory, image_directory or jsonl file")
        self._given = given = _GENERAL | _OF_VIDEOS | general | own
        sides = given["resolution"] if isinstance(given["resolution"], list) else [given["resolution"]] * 2
        if len(sides) != 2 or not isinstance(given["target_frames"], list) or not given["target_frames"]:
            raise ValueError(f"{place} needs a resolution of [width, height], and a list as target_frames")
        self._size = (
            whole_number("resolution", sides[0], 2 * model.multiple),
            whole_number("resolution", sides[1], 2 * model.multiple),
        )
        self._lengths = sorted(
            {model.whole(whole_number("target_frames", x)) for x in given["target_frames"]}
        )
        self._stride, self._count, self._most = (
            whole_number(key, given[key]) for key in ("frame_stride", "frame_sample", "max_frames")
        )
        check_choice(
            "frame_extraction",
            given["frame_extraction"],
            Literal["head", "chunk", "slide", "uniform", "full"],
        )
        self._mode = (
            "head"
            if (given["frame_extraction"], self._count) == ("uniform", 1)
            else given["frame_extraction"]
        )
        rate = given["source_fps"]
        self._resampling = None if rate is None else DroppedFrames(real_number("source_fps", rate), model.fps)
        self._buckets = self._list_buckets()

    def dataset(self, overrides: Mapping[str, Any], each: Mapping[str, Any]) -> Dataset:
        given = self._given
        options = keywords(
            self._model,
            overrides,
            given["batch_size"],
            repeats=whole_number("num_repeats", given["num_repeats"]),
        )
        options |= ({"fps": self._model.fps} if self._resampling else {}) | dict(each)
        folder = given.get(self._folder_key)
        dataset = self._of_list(options) if folder is None else self._of_folder(folder, options)
        cache = given.get("cache_directory", folder)
        dataset._cache_folder = cache and str(Path(cache).absolute())
        return with_windows(dataset, self._windows, self._resampling)

    def _of_list(self, options: dict[str, Any]) -> Dataset:
        columns = {
            "root": ".",
            "path_column": f"{self._kind}_path",
            "text_column": "caption",
            "segments": False,
        }
        make = partial(Dataset, self._given[self._list_key], **columns | options)
        dataset = make()
        control = [name for name in dataset.index.columns if name.startswith("control_path")]
        if len(control) > 1:
            raise ValueError(f"several controls for one image, as in {control[1]}, are not supported")
        return make(streams={"control": control[0]}) if control else dataset

    def _of_folder(self, folder: str, options: dict[str, Any]) -> Dataset:
        controls, rows, skipped = self._controls(), [], []
        for path in files_in(folder, self._folder_key):
            if path.suffix.lower() not in _SUFFIXES[self._kind]:
                continue
            caption = path.with_name(path.stem + self._given["caption_extension"])
            if (text := caption_in(caption, options.get("encoding"))) is None:
                skipped.append(Rejected(path.name, f"{path.name}: there is no {caption.name}"))
                continue
            rows.append({"path": path.name, "text": text})
            if controls is not None:
                names = path.name, path.stem, f"{path.stem}_0", f"{path.stem}_0000"
                rows[-1]["control"] = next((controls[name] for name in names if name in controls), "")
        streams = {} if controls is None else {"streams": {"control": "control"}}
        return dataset_of_rows(folder, rows, skipped, **streams | options)

    def _controls(self) -> dict[str, str] | None:
        """By name and by stem. A video's may be a folder of frames."""
        if "control_directory" not in self._given:
            return None
        paths = files_in(self._given["control_directory"], "control_directory")
        stems = {path.stem: str(path) for path in paths if path.suffix.lower() in _SUFFIXES[self._kind]}
        return stems | {path.name: str(path) for path in paths}

    def _list_buckets(self) -> list[tuple[int, int]]:
        step, area = self._model.multiple, math.prod(self._size)
        side = math.isqrt(area)
        sizes = [(x, area // x // step * step) for x in range(side // 2 // step * step, side + step, step)]
        return sorted({*sizes, *(size[::-1] for size in sizes)})

    def _size_of(self, width: int, height: int) -> tuple[int, int]:
        """Videos are always bucketed."""
        step, is_image = self._model.multiple, self._kind == "image"
        if is_image and not switch("enable_bucket", self._given["enable_bucket"]):
            return self._size
        keeps_small = is_image and switch("bucket_no_upscale", self._given["bucket_no_upscale"])
        if keeps_small and width * height <= math.prod(self._size):
            return width // step * step, height // step * step
        return min(self._buckets, key=lambda size: abs(size[0] / size[1] - width / height))

    def _windows(self, record: Record) -> list[Window] | str:
        size, count = self._size_of(record.width, record.height), record.num_frames
        if not min(size):
            return f"at {record.width}x{record.height} it is too small for bucket_no_upscale"
        if self._resampling:
            ticks = np.unique(self._resampling.ticks(count))
            count = int((ticks < self._lengths[-1]).sum()) if self._mode == "head" else len(ticks)
        lengths = [self._model.whole(min(count, self._most))] if self._mode == "full" else self._lengths
        windows = [
            (x, length, *size) for length in lengths if length <= count for x in self._starts(count, length)
        ]
        return windows or f"with {count} frame(s) it is shorter than all of target_frames"

    def _starts(self, count: int, length: int) -> list[int]:
        if self._mode == "uniform":  # equal starts share one file
            return sorted(set(np.linspace(0, count - length, self._count, dtype=int).tolist()))
        return list(
            range(0, count - length + 1, {"chunk": length, "slide": self._stride}.get(self._mode, count))
        )
