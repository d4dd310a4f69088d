"""The JSON index with which the `wids` library lists WebDataset shards."""

import json
import os
from collections.abc import Mapping
from typing import IO, Any
from urllib.parse import unquote

from clipfeed.errors import ClipfeedError
from clipfeed.storage.locations import read_bytes
from clipfeed.storage.urls import is_http, is_url, join, local_path, parent, redact

Shard = dict[str, Any]


def read_wids_index(
    index: str | os.PathLike[str] | IO[Any],
    base: str | os.PathLike[str] | None = None,
    options: Mapping[str, Any] | None = None,
) -> list[Shard]:
    """Every shard, those of nested datasets included, with its `url` resolved.

    URLs are relative to `base`, or else to the index's own "base" or its folder. `options` replace the
    index's top-level fields.
    """
    if isinstance(index, str | os.PathLike):
        name, folder = redact(os.fspath(index)), parent(os.fspath(index))
        spec = _parse(read_bytes(os.fspath(index)), name)
    else:
        name, folder = str(getattr(index, "name", "the wids index")), ""
        spec = _parse(index.read(), name)
    spec.update(options or {})
    if spec.get("wids_version") != 1:
        raise ClipfeedError(f"{name}: wids_version must be 1, not {spec.get('wids_version')!r}")
    root = _base_of(spec, folder, name) if base is None else os.fspath(base)

    inherited = {"weight": spec.get("weight"), "name": spec.get("name")}
    shards = _inherit(resolve_shards(spec.get("shardlist", []), root, name), inherited)
    for part in _objects(spec.get("datasets", []), "datasets", name):
        inherited = {"weight": part.get("weight"), "source_url": part.get("source_url")}
        part_name, part_root = name, root
        if "source_url" in part:
            location = _resolve(root, _text(part, "source_url", name))
            part_name, part_root = redact(location), parent(location)
            part = _parse(read_bytes(location), part_name)
            if "source_url" in part or part.get("datasets"):
                raise ClipfeedError(f"{part_name}: indexes can be nested only one level deep")
        listed = resolve_shards(part.get("shardlist"), _base_of(part, part_root, part_name), part_name)
        shards += _inherit(listed, {**inherited, "dataset": part.get("name")})
    if not shards:
        raise ClipfeedError(f"{name}: lists no shards")
    return shards


def resolve_shards(shards: object, base: str, name: str) -> list[Shard]:
    """Checked copies of `{"url": ..., "nsamples": ...}` entries, with URLs resolved against `base`."""
    resolved = []
    for shard in _objects(shards, "shardlist", name):
        url, count = _resolve(base, _text(shard, "url", name)), shard.get("nsamples")
        if count is None or not hasattr(count, "__index__") or count < 0:
            raise ClipfeedError(f"{name}: nsamples of {redact(url)} must be a count, not {count!r}")
        resolved.append({**shard, "url": url, "nsamples": int(count)})
    return resolved


def _parse(text: str | bytes, name: str) -> dict[str, Any]:
    try:
        spec = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
    except (ValueError, RecursionError) as error:
        raise ClipfeedError(f"{name}: is not a wids index in JSON: {error}") from None
    if not isinstance(spec, dict):
        raise ClipfeedError(f"{name}: a wids index is a JSON object")
    return spec


def _objects(value: object, field: str, name: str) -> list[Mapping[str, Any]]:
    if not isinstance(value, list) or not all(isinstance(item, Mapping) for item in value):
        raise ClipfeedError(f"{name}: {field} must be a list of objects")
    return value


def _text(owner: Mapping[str, Any], field: str, name: str) -> str:
    value = owner.get(field)
    if not isinstance(value, str | os.PathLike):
        raise ClipfeedError(f"{name}: {field} must be a path or a URL, not {value!r}")
    return str(os.fspath(value))


def _base_of(spec: Mapping[str, Any], folder: str, name: str) -> str:
    return _resolve(folder, _text(spec, "base", name)) if spec.get("base") else folder


def _resolve(base: str, url: str) -> str:
    local_path(url)  # refuses commands
    if is_url(url) or not is_http(base):
        return join(base, url)
    path, mark, query = url.partition("?")  # a relative URL, unlike a file name, is already encoded
    joined = join(base, unquote(path))
    return joined.partition("?")[0] + mark + query if mark else joined


def _inherit(shards: list[Shard], fields: Mapping[str, Any]) -> list[Shard]:
    given = {key: value for key, value in fields.items() if value is not None}
    return [given | shard for shard in shards]
