"""A loader and its datasets from a TOML file, whose keys are their keywords."""

import difflib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from pkgutil import resolve_name
from typing import Any

from clipfeed.dataset.dataset import Dataset
from clipfeed.dataset.options import DatasetOptions
from clipfeed.errors import printable
from clipfeed.literals import parse_toml
from clipfeed.loader.options import LoaderOptions
from clipfeed.options import Options, spell
from clipfeed.plan.models import model_named
from clipfeed.sources.rows import locate
from clipfeed.storage import hosts
from clipfeed.storage.locations import read_bytes
from clipfeed.storage.paths import absolute
from clipfeed.storage.urls import parent, redact

#: What reads another trainer's file. By name, since those stand on this package.
_TRAINERS = {
    "musubi-tuner": "clipfeed.integrations.musubi:read_datasets",
    "diffusion-pipe": "clipfeed.integrations.diffusion_pipe:read_datasets",
}
_MUSUBI_SOURCES = {"video_directory", "image_directory", "video_jsonl_file", "image_jsonl_file"}
_PATHS = ("source", "root", "index_path", "findings", "frame_cache", "proxies")


def read_config(
    path: str | os.PathLike[str], overrides: Mapping[str, Any], each: Mapping[str, Any] | None = None
) -> tuple[list[Dataset], dict[str, Any]]:
    """The datasets, and the loader's keywords. `each` overrides the keys of every dataset."""
    hosts.name(location := absolute(path))
    name, folder = redact(location), parent(location)
    with _within(name):
        table = parse_toml(read_bytes(location).decode("utf-8-sig"))
        overrides, named = dict(overrides), table.pop("model", None)
        named = overrides.pop("model", None) or named
        model = model_named(named) if named else None
        if trainer := _trainer_of(table):
            if not model:
                raise ValueError(f"it is a file of {trainer}, so give the model, as in model='wan'")
            return resolve_name(_TRAINERS[trainer])(table, model, overrides, each or {}), overrides
        options = _keywords(table, LoaderOptions, "datasets", folder)
        tables = options.pop("datasets", None)
        if not isinstance(tables, list) or not tables or not all(isinstance(x, dict) for x in tables):
            raise ValueError("it needs a [[datasets]] table for each dataset")
    # Every key is checked before any data is indexed.
    options = options | LoaderOptions.displaced(overrides) | dict(overrides)
    options = (model.defaults(options) if model else {}) | options
    with _within(name):
        unpinned: dict[str, Any] = options | {"pin_memory": False}
        checked = LoaderOptions(**unpinned)
        refresh: dict[str, Any] = {"refresh": checked.refresh}
    keywords = []
    for number, own in enumerate(tables, 1):
        with _within(f"{name}, dataset {number}"):
            keywords.append(refresh | _keywords(own, DatasetOptions, "source", folder) | dict(each or {}))
            if "source" not in own:
                raise ValueError("it has no source")
            its = DatasetOptions(**{key: value for key, value in keywords[-1].items() if key != "source"})
            if model:
                model.check(its.sizes or checked.sizes, its.frames or checked.frames)
    return [Dataset(**own) for own in keywords], options


def _trainer_of(table: Mapping[str, Any]) -> str | None:
    if "directory" in table:
        return "diffusion-pipe"
    datasets = table["datasets"] if isinstance(table.get("datasets"), list) else []
    keys = {key for own in datasets if isinstance(own, dict) for key in own}
    return "musubi-tuner" if "general" in table or keys & _MUSUBI_SOURCES else None


def _keywords(table: dict[str, Any], record: type[Options], also: str, folder: str) -> dict[str, Any]:
    known: dict[str, Mapping[str, Any]] = {field.name: field.metadata for field in fields(record)}
    found = {}
    for key, value in table.items():
        if key not in known and key != also:
            nearest = difflib.get_close_matches(key.lower(), [*known, also], 1, 0.5)
            hint = f"; did you mean {nearest[0]!r}?" if nearest else ""
            if key in {field.name for field in fields(LoaderOptions)}:
                hint = "; it is the loader's, so put it above the first [[datasets]]"
            elif key in {"source", *(field.name for field in fields(DatasetOptions))}:
                hint = "; it belongs in a [[datasets]] table"
            raise ValueError(f"there is no key {key!r}{hint}")
        if key in _PATHS:
            value = [_path(folder, x) for x in value] if isinstance(value, list) else _path(folder, value)
        elif key in ("batch_size", "bucket_weights") and isinstance(value, dict):
            value = {_bucket(shape): x for shape, x in value.items()}
        elif isinstance(value, str):
            value = {spell(x): x for x in known.get(key, {}).get("choices", ())}.get(value, value)
        found[key] = value
    return found


def _path(folder: str, written: Any) -> str:
    if not isinstance(written, str):
        raise ValueError(f"{written!r} is no path")
    return locate(folder, os.path.expanduser(written))  # noqa: PTH111 (it may be a URL)


def _bucket(written: str) -> Any:
    """TOML's keys are text: `17`, `640x384` or `640x384x17`."""
    numbers = tuple(map(int, written.split("x")))
    return numbers if numbers[1:] else numbers[0]


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        raise ValueError(printable(f"{place}: {error}")) from None
