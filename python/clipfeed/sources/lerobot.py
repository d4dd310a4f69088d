"""LeRobot datasets, versions 2.1 and 3. Each episode is a sample, and each feature can be a stream."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clipfeed.errors import ClipfeedError, attempt
from clipfeed.media.containers import open_video
from clipfeed.properties import cached_property
from clipfeed.records import extras
from clipfeed.records.arrow import BATCH_ROWS, array_of
from clipfeed.records.probing import VIDEO, Probe, examine_sample
from clipfeed.records.record import Record, Rejection, Result
from clipfeed.sources.base import Finder, Scan, Source, SourceBatch
from clipfeed.sources.folder import Folders
from clipfeed.sources.frame_folders import examine_cells
from clipfeed.sources.jobs import Found, ProbeJob, once
from clipfeed.sources.signatures import span_signature
from clipfeed.sources.tables.columns import column_name, extra_name, take_text
from clipfeed.sources.tables.json_rows import json_values
from clipfeed.sources.tables.text import decode
from clipfeed.storage.locations import Entry
from clipfeed.storage.opening import open_source
from clipfeed.storage.paths import short_names, suffix
from clipfeed.storage.urls import is_url, join, redact

_INFO = "meta/info.json"
_FIELD = re.compile(r"\{(\w+)(?::(0?\d?d))?\}")
_NUMBERS = re.compile(r"bool|u?int\d+|float\d+")
_RATE_SLACK = 0.1  # gaps between joined episodes lower a file's mean rate
_FETCHED_WHOLE = 128 << 20  # of a remote table, whose row groups would take a request each

Episode = dict[str, Any]  #: its row in the metadata


class LeRobot(Source):
    sample_column = "episode_index"

    @classmethod
    def claims(cls, location: str, scan: Scan) -> bool:
        # A web server may list no folders, and a name such as `droid_1.0.1` has no real suffix.
        may_be_folder = is_url(location) and not suffix(location)[1:2].isalpha()
        if not (may_be_folder or Folders.claims(location, scan)) or not _is_there(
            join(location, _INFO), scan
        ):
            return False
        info = _read_info(location, scan)
        return isinstance(info, dict) and not info.keys().isdisjoint(
            ("codebase_version", "data_path", "features")
        )

    def scan(self, scan: Scan) -> Iterator[SourceBatch]:
        names = short_names(self.locations) if len(self.locations) > 1 else [""]
        for root, name in zip(self.locations, names, strict=True):
            dataset = _Dataset(root, scan)
            scan.features |= dataset.info.kinds
            yield from dataset.batches(f"{name}/" if name else "")

    @classmethod
    def finder(cls, feature: str, probe: Probe, scan: Scan) -> Finder:
        open_feature = once(lambda root: _Feature(_Dataset(root, scan), feature, probe))

        def find(key: str, root: str | None, number: Any) -> Found:
            if not root or number is None:
                return Rejection("missing", "missing: it is no episode of a LeRobot dataset", key=key)
            return open_feature(root).job(key, number)

        return find


class _Info:
    """`info.json`, checked."""

    def __init__(self, root: str, scan: Scan) -> None:
        self.name, self._given = redact(join(root, _INFO)), _read_info(root, scan)
        version = self._take("codebase_version", "v2.1 or v3.0", lambda x: re.match(r"v?[23](\.|$)", str(x)))
        self.is_joined = "3" in str(version)[:2]
        self.fps = float(self._take("fps", "a positive number", lambda x: _is_number(x) and 1e-3 < x < 1e6))
        self.features: dict[str, Any] = self._take("features", "an object", lambda x: isinstance(x, dict))
        self.kinds = {key: self._kind(key, feature) for key, feature in self.features.items()}
        self.total = self._given.get("total_episodes")

    def camera(self, wanted: str | None) -> str:
        """The one that is `video`."""
        cameras = [key for kind in ("camera", "depth") for key, its in self.kinds.items() if its == kind]
        if not cameras:
            raise ClipfeedError(f"{self.name}: 'features' has no camera, whose dtype is video or image")
        if wanted and wanted not in cameras:
            raise ClipfeedError(f"{self.name}: no camera is named {wanted!r}; it has {', '.join(cameras)}")
        return wanted or cameras[0]

    def path(self, episode: Episode, camera: str | None = None) -> str:
        """Of an episode's video, or else of its table. The fields of the templates go by many names."""
        key, prefix = ("video_path", f"videos/{camera}/") if camera else ("data_path", "data/")
        template = self._take(key, "a path with fields", lambda x: isinstance(x, str) and x)
        number = episode["episode_index"]

        def fill(field: re.Match[str]) -> str:
            if field[1] == "video_key" and camera:
                return camera
            if "chunk" in field[1] and not self.is_joined:
                value = number // self._take("chunks_size", "a count", lambda x: _is_count(x) and x)
            elif part := next((x for x in ("chunk", "file") if x in field[1]), None):
                value = episode.get(f"{prefix}{part}_index") or 0
            elif "episode" in field[1]:
                value = number
            else:
                raise ClipfeedError(f"{self.name}: {key!r} has the unknown field {field[1]!r}")
            return format(int(value), field[2] or "d")

        if re.search("[{}]", _FIELD.sub("", template)):
            raise ClipfeedError(f"{self.name}: {key!r} has a field that is no plain name: {template!r:.80}")
        return _FIELD.sub(fill, template)

    def split(self, number: int) -> dict[str, str]:
        """The column, if there are several. The range of a single one is often stale."""
        splits = self._given.get("splits")
        for name, span in splits.items() if isinstance(splits, dict) and len(splits) > 1 else ():
            if not (ends := re.fullmatch(r"(\d+):(\d+)", str(span))):
                raise ClipfeedError(
                    f"{self.name}: 'splits' must give ranges such as '0:50', not {span!r:.60}"
                )
            if int(ends[1]) <= number < int(ends[2]):
                return {"split": name}
        return {}

    def _kind(self, key: str, feature: Any) -> str:
        """That of its stream. It is empty for text."""
        if not isinstance(feature, dict) or not isinstance(dtype := feature.get("dtype"), str):
            raise ClipfeedError(f"{self.name}: in 'features', {key!r} has no 'dtype'")
        if dtype not in ("video", "image"):
            return "array" if _NUMBERS.fullmatch(dtype) else ""
        facts = [x for x in (feature, feature.get("info"), feature.get("video_info")) if isinstance(x, dict)]
        return (
            "depth" if any(x.get("is_depth_map") or x.get("video.is_depth_map") for x in facts) else "camera"
        )

    def _take(self, key: str, what: str, is_valid: Callable[[Any], object]) -> Any:
        if not is_valid(value := self._given.get(key)):
            found = f"not {value!r:.60}" if key in self._given else "but is missing"
            raise ClipfeedError(f"{self.name}: {key!r} must be {what}, {found}")
        return value


class _Dataset:
    def __init__(self, root: str, scan: Scan) -> None:
        self.root, self.scan, self.info = root, scan, _Info(root, scan)

    @cached_property
    def episodes(self) -> dict[int, Episode]:
        files = self._episode_files() if self.info.is_joined else [join(self.root, "meta/episodes.jsonl")]
        episodes: dict[int, Episode] = {}
        for file in files:
            for episode in self._rows(file):
                _check_episode(episode, redact(file))
                if episodes.setdefault(episode["episode_index"], episode) is not episode:
                    raise ClipfeedError(f"{redact(file)}: episode {episode['episode_index']} is listed twice")
        if not episodes:
            raise ClipfeedError(f"{redact(self.root)}: meta/episodes lists no episodes")
        return dict(sorted(episodes.items()))

    def batches(self, prefix: str) -> Iterator[SourceBatch]:
        options, scan = self.scan.options, self.scan
        camera = _Feature(self, self.info.camera(options.path_column), VIDEO)
        numbers = list(self.episodes)[scan.share]
        scan.expect(len(numbers))
        for start in range(0, len(numbers), BATCH_ROWS):
            some = numbers[start : start + BATCH_ROWS]
            rows = [self._columns(self.episodes[number]) for number in some]
            if options.text_column and options.texts[0] not in rows[0]:
                names = ", ".join(rows[0])
                raise ClipfeedError(
                    f"{redact(self.root)}: the episodes have no {options.texts[0]}, only {names}"
                )
            texts = [
                take_text(row, options.texts, redact(self.root)) if options.text_column else self._task(row)
                for row in rows
            ]
            listed = {"text": array_of("text", texts)} | extras.prefixed(
                extras.from_rows(rows, self.info.name)
            )
            yield SourceBatch.of([camera.job(f"{prefix}episode_{x:06d}", x) for x in some], listed, self.root)
        if _is_count(self.info.total) and self.info.total > len(self.episodes):
            why = f"'total_episodes' is {self.info.total:,}, but meta/episodes lists {len(self.episodes):,}"
            lost = Rejection("missing", f"missing: {self.info.name}: {why}", key=prefix + _INFO)
            yield from scan.batches([lost], self.root)

    def _columns(self, episode: Episode) -> dict[str, Any]:
        own = {extra_name(column_name(name)): cell for name, cell in episode.items() if "/" not in name}
        return self.info.split(episode["episode_index"]) | own

    def _task(self, row: dict[str, Any]) -> str:
        """The table of tasks decides, as for LeRobot. People edit it, and leave the episodes' lists."""
        listed = row.get("tasks")
        first = listed[0] if isinstance(listed, list) and listed else listed
        if isinstance(first, str) and (not self._tasks or first in self._task_texts):
            return first.strip()
        if not self._tasks:
            return ""
        number = first if _is_count(first) else self._task_numbers.first_value(row["episode_index"])
        return self._tasks.get(number, first if isinstance(first, str) else "").strip()

    @cached_property
    def _task_numbers(self) -> "_Feature":
        return _Feature(self, "task_index", VIDEO)

    @cached_property
    def _tasks(self) -> dict[Any, str]:
        file = join(self.root, "meta/tasks.parquet" if self.info.is_joined else "meta/tasks.jsonl")
        rows = self._rows(file) if _is_there(file, self.scan) else []
        return {
            row.get("task_index", i): str(row.get("task", row.get("__index_level_0__")) or "")
            for i, row in enumerate(rows)
        }

    @cached_property
    def _task_texts(self) -> set[str]:
        return set(self._tasks.values())

    def _episode_files(self) -> list[str]:
        folder = join(self.root, "meta/episodes")
        if self.scan.tree.is_folder(folder):
            return [x.location for x in self.scan.tree.walk(folder) if suffix(x.location) == ".parquet"]
        files: list[str] = []  # a web server that lists nothing has them under their usual names
        for chunk in itertools.count():
            names = (join(folder, f"chunk-{chunk:03d}/file-{file:03d}.parquet") for file in range(1000))
            if not (found := list(itertools.takewhile(partial(_is_there, scan=self.scan), names))):
                break
            files += found
        return files

    def _rows(self, file: str) -> list[dict[str, Any]]:
        """Without the statistics, which are most of it."""
        if suffix(file) == ".jsonl":
            text = decode(self.scan.tree.read_bytes(file), redact(file), self.scan.options.encoding)
            rows = [row for _, row in json_values(text, redact(file))]
            if not all(isinstance(row, dict) for row in rows):
                raise ClipfeedError(f"{redact(file)}: each line must hold an object")
            return rows
        from clipfeed.formats.parquet.columns import read_columns  # Parquet's reader is slow to import

        with self.scan.tree.open(file) as source:
            source.fetch(0, min(source.size, _FETCHED_WHOLE))
            return list(read_columns(source, lambda name: not name.startswith("stats")).to_pylist())


class _Place(NamedTuple):
    """Where an episode lies in its video."""

    length: int
    start: float | None  #: in seconds, if the metadata tell
    end: float | None  #: the next episode's start
    before: int  #: the frames of the earlier episodes
    total: int  #: those of all


class _Feature:
    """Makes the job that finds a feature in each episode. Those of one file share what they read."""

    def __init__(self, dataset: _Dataset, key: str, probe: Probe) -> None:
        self._dataset, self._info, self._key, self._probe = dataset, dataset.info, key, probe
        self._dtype = self._info.features[key]["dtype"] if key in self._info.features else ""
        self._video, self._times, self._table = once(_examine), once(_frame_times), once(self._read_table)

    def job(self, key: str, number: int) -> Found:
        if not self._dtype or number not in self._dataset.episodes:
            why = f"{self._info.name}: episode {number} has no {self._key}"
            return Rejection("missing", f"missing: {why}", key=key)
        if not self._dataset.episodes[number]["length"]:
            return Rejection("unusable", f"{self._info.name}: episode {number} has no frames", key=key)
        entry = self._entries[self._locations[number]]
        if isinstance(entry, Rejection):
            return entry.of(key)
        if self._dtype == "video":
            facts: tuple[Any, ...] = self._places[number]
            examine = partial(self._in_video, number, self._places[number])
        else:
            facts = (number, self._dataset.episodes[number]["length"])
            examine = partial(self._in_table, *facts)
        signature = span_signature(entry, self._key, (self._dtype, self._info.fps, *facts), self._probe.name)
        return ProbeJob(key, signature, examine, entry.location, is_portable=False)

    def first_value(self, number: int) -> Any:
        """None if the episode's table does not tell."""
        location = self._locations[number]
        if isinstance(self._entries[location], Entry) and isinstance(
            found := attempt(self._rows, number, location), tuple
        ):
            rows, column = found
            return column[int(rows[0])].as_py() if len(rows) else None
        return None

    @cached_property
    def _locations(self) -> dict[int, str]:
        camera, root = self._key if self._dtype == "video" else None, self._dataset.root
        return {
            number: join(root, self._info.path(x, camera)) for number, x in self._dataset.episodes.items()
        }

    @cached_property
    def _entries(self) -> dict[str, Entry | Rejection]:
        return self._dataset.scan.tree.stat_all(self._locations.values())

    @cached_property
    def _places(self) -> dict[int, _Place]:
        by_file, places = defaultdict(list), {}
        for number, episode in self._dataset.episodes.items():
            start = episode.get(f"videos/{self._key}/from_timestamp")
            by_file[self._locations[number]].append((start, number, episode["length"]))
        for episodes in by_file.values():
            starts, numbers, lengths = zip(*sorted(episodes, key=lambda x: (x[0] or 0, x[1])), strict=True)
            befores = [0, *itertools.accumulate(lengths)]
            for i, end in enumerate([*starts[1:], None]):
                places[numbers[i]] = _Place(lengths[i], starts[i], end, befores[i], befores[-1])
        return places

    def _in_video(self, number: int, place: _Place, location: str, verify: bool) -> list[Result]:
        record, fps, name = self._video(location, verify), self._info.fps, redact(location)
        if record.num_frames > 1 and abs(record.fps / fps - 1) > _RATE_SLACK:
            raise ClipfeedError(f"{name}: it has {record.fps:g} frames a second, but {_INFO} says {fps:g}")
        # Timestamps drift in joined files, so frames are counted wherever the count comes out even.
        first, stop = place.before, record.num_frames
        if place.total != record.num_frames and place.start is not None:
            times = self._times(location)
            first = _nearest(times, place.start)
            if place.end is not None and place.end > place.start:
                stop = _nearest(times, place.end)
        elif place.total not in (record.num_frames, place.length):
            why = f"its episodes have {place.total:,}, and no from_timestamp tells where each starts"
            raise ClipfeedError(f"{name}: it has {record.num_frames:,} frames, but {why}")
        if first + place.length > stop:
            why = f"it holds {max(0, stop - first):,} of the {place.length:,} frames of episode {number}"
            raise ClipfeedError(f"{name}: the video is too short: {why}")
        if record.num_frames > 1:
            record = record._replace(fps=fps, duration=record.num_frames / fps)
        return [record._replace(span_start=first, span_frames=place.length)]

    def _in_table(self, number: int, length: int, location: str, verify: bool) -> list[Result]:
        from clipfeed.formats.parquet.columns import as_numbers

        rows, column = self._rows(number, location)
        if len(rows) != length:
            why = f"it has {len(rows):,} rows of episode {number}, whose length is {length:,}"
            raise ClipfeedError(f"{redact(location)}: {why}")
        if self._dtype == "image":
            member = f"{self._key}/episode_{number:06d}"
            found: Result | None = examine_cells(location, member, self._key, rows, self._info.fps, verify)
        else:
            numbers = as_numbers(column.take(rows), f"{redact(location)}: {self._key!r} of episode {number}")
            if numbers.dtype.kind == "f" and self._dtype in ("float16", "float32", "float64"):
                numbers = numbers.astype(self._dtype)  # converters often store doubles
            found = self._probe.inline(numbers)
        assert found
        return [found._replace(span_frames=length) if isinstance(found, Record) else found]

    def _rows(self, number: int, location: str) -> tuple[NDArray[Any], Any]:
        """An episode's rows in its table, and the feature's column."""
        episodes, order, column = self._table(location)
        return order[
            slice(*episodes.searchsorted([number, number + 1]))
        ] if self._info.is_joined else order, column

    def _read_table(self, location: str) -> tuple[NDArray[Any], NDArray[Any], Any]:
        """The rows' episodes in rising order, the rows in that order, and the feature's numbers."""
        from clipfeed.formats.parquet.columns import read_columns

        needed = ["episode_index", *([] if self._dtype == "image" else [self._key])]
        with open_source(location) as source:
            if all(feature["dtype"] != "image" for feature in self._info.features.values()):
                source.fetch(0, min(source.size, _FETCHED_WHOLE))
            table = read_columns(source, lambda name: name in (*needed, "frame_index"))
        if lacking := [name for name in needed if name not in table.column_names]:
            raise ClipfeedError(f"{redact(location)}: it has no column {lacking[0]!r}")
        keys = [table[x].to_numpy() for x in ("frame_index", "episode_index") if x in table.column_names]
        order = np.lexsort(keys)
        return keys[-1][order], order, table[needed[-1]].combine_chunks()


def _is_there(location: str, scan: Scan) -> bool:
    return isinstance(scan.tree.stat_all([location])[location], Entry)


def _read_info(root: str, scan: Scan) -> Any:
    location = join(root, _INFO)
    text = decode(scan.tree.read_bytes(location), redact(location), scan.options.encoding)
    if len(values := list(json_values(text, redact(location)))) != 1:
        raise ClipfeedError(f"{redact(location)}: it must hold one object, with 'features' and 'fps'")
    return values[0][1]


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _is_count(value: Any) -> bool:
    return type(value) is int and 0 <= value < 2**31


def _check_episode(episode: Episode, file: str) -> None:
    """pandas makes floats of whole numbers in a column that once had a gap."""
    for name, cell in episode.items():
        if name in ("episode_index", "length") or name.endswith(("/chunk_index", "/file_index")):
            episode[name] = cell = int(cell) if isinstance(cell, float) and cell.is_integer() else cell
            is_valid = _is_count(cell)
        else:
            is_valid = not name.endswith("/from_timestamp") or (_is_number(cell) and 0 <= cell < 1e9)
        if not is_valid:
            raise ClipfeedError(f"{file}: an episode's {name!r} is {cell!r:.40}")
    if lacking := [name for name in ("episode_index", "length") if name not in episode]:
        raise ClipfeedError(f"{file}: an episode has no {lacking[0]!r}")


def _examine(location: str, verify: bool) -> Record:
    with open_source(location) as source:
        return examine_sample(source, VIDEO, verify)


def _frame_times(location: str) -> NDArray[np.float64]:
    """With the video's end."""
    with open_video(location) as video:
        return np.append(video.info.times, video.info.duration)


def _nearest(times: NDArray[np.float64], time: float) -> int:
    later = min(max(1, int(times.searchsorted(time))), len(times) - 1)
    return later - int(time - times[later - 1] <= times[later] - time)
