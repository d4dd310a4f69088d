"""Two fixed layouts: `videos.txt` beside `prompt.txt`, and TempoFunk's `id_list.json`."""

from typing import Any

from clipfeed.errors import ClipfeedError
from clipfeed.formats.blob import Blob
from clipfeed.records.probing import latent_probe
from clipfeed.records.record import Rejection
from clipfeed.sources.base import Scan
from clipfeed.sources.files import file_job
from clipfeed.sources.jobs import Found
from clipfeed.sources.tables.columns import NotAManifest, Rows
from clipfeed.sources.tables.json_rows import json_values
from clipfeed.sources.tables.text import decode
from clipfeed.storage.locations import Entry
from clipfeed.storage.urls import join, parent, redact

PROMPT_LISTS = ("prompt.txt", "prompts.txt", "caption.txt", "captions.txt")


def pair_with_prompts(location: str, scan: Scan) -> Rows | None:
    """The lines of `videos.txt` with those of the prompts beside it, or None if there are no prompts."""
    tree, encoding = scan.tree, scan.options.encoding
    spellings = [
        f"{stem}.{ending}"
        for name in PROMPT_LISTS
        for stem in (name[:-4], name[:-4].title(), name[:-4].upper())
        for ending in ("txt", "TXT")
    ]
    entries = tree.stat_all(join(parent(location), name) for name in spellings)
    other = next((entry.location for entry in entries.values() if isinstance(entry, Entry)), None)
    if other is None:
        return None
    videos = decode(tree.read_bytes(location), redact(location), encoding)
    paths = [(i, line) for i, line in enumerate(videos.split("\n"), 1) if line.strip()]
    lines = decode(tree.read_bytes(other), redact(other), encoding).removesuffix("\n").split("\n")
    prompts = [line for line in lines if line.strip()]
    if len(prompts) != len(paths):
        # Blank lines may be empty captions, if the two files then agree line by line.
        beside = [lines[i - 1] for i, _ in paths if i <= len(lines)]
        if len(beside) < len(paths) or [line for line in beside if line.strip()] != prompts:
            line = paths[len(prompts)][0] if len(prompts) < len(paths) else len(paths) + 1
            raise ClipfeedError(
                f"{redact(location)} has {len(paths)} videos and {redact(other)} has "
                f"{len(prompts)} prompts; line {line} has no partner"
            )
        prompts = beside
    return [(i, {"path": path, "text": text}) for (i, path), text in zip(paths, prompts, strict=True)]


def find_in_id_list(location: str, scan: Scan) -> list[Found]:
    """For each id, a latent [T,C,H,W] in `videos/`, its embedding in `prompts/` and a `metadata/` file."""
    shown, tree, options = redact(location), scan.tree, scan.options
    values = [
        value for _, value in json_values(decode(tree.read_bytes(location), shown, options.encoding), shown)
    ]
    ids = values[0] if len(values) == 1 else None
    if not isinstance(ids, list) or not all(isinstance(x, str | int) for x in ids):
        raise NotAManifest(f"{shown}: expected a list of ids")
    base = options.root or parent(location)
    kinds = ("videos/{}.npy", "prompts/{}.npy", "metadata/{}.json")
    files = [(name, [join(base, kind.format(name)) for kind in kinds]) for name in ids]
    entries = tree.stat_all(file for _, three in files for file in three)
    texts = options.texts if options.text_column else ("description",)
    found: list[Found] = []
    for name, three in files:
        stats: list[Any] = [entries[file] for file in three]
        key = f"videos/{name}.npy"
        if faults := [entry for entry in stats if isinstance(entry, Rejection)]:
            found.append(faults[0]._replace(key=key, blob=Blob(three[0])))
        else:
            probe = latent_probe(options.latent_layout or "TCHW")
            found.append(file_job(key, stats[0], probe, stats[1], stats[2:], texts, options.encoding))
    return found
