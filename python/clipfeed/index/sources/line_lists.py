"""Two fixed layouts: `videos.txt` beside `prompt.txt`, and TempoFunk's `id_list.json`."""

from clipfeed.errors import ClipfeedError
from clipfeed.index.jobs import Found, make_job
from clipfeed.index.options import Options
from clipfeed.index.probing import examine_file
from clipfeed.index.record import Record
from clipfeed.index.sources.files import stat_all
from clipfeed.index.tables.columns import NotAManifest, Rows
from clipfeed.index.tables.json_rows import json_values
from clipfeed.index.tables.text import decode
from clipfeed.storage.locations import Entry, join, parent, read_bytes

PROMPT_LISTS = ("prompt.txt", "prompts.txt")


def pair_with_prompts(videos: str, location: str) -> Rows | None:
    """The lines of `videos.txt` with those of the prompts beside it, or None if there are no prompts."""
    spellings = [
        f"{stem}.{ending}"
        for name in PROMPT_LISTS
        for stem in (name[:-4], name[:-4].title(), name[:-4].upper())
        for ending in ("txt", "TXT")
    ]
    entries = stat_all(join(parent(location), name) for name in spellings)
    other = next((entry.location for entry in entries.values() if isinstance(entry, Entry)), None)
    if other is None:
        return None
    paths = [(i, line) for i, line in enumerate(videos.split("\n"), 1) if line.strip()]
    lines = decode(read_bytes(other), other).removesuffix("\n").split("\n")
    prompts = [line for line in lines if line.strip()]
    if len(prompts) != len(paths):
        # Blank lines may be empty captions, if the two files then agree line by line.
        beside = [lines[i - 1] for i, _ in paths if i <= len(lines)]
        if len(beside) < len(paths) or [line for line in beside if line.strip()] != prompts:
            line = paths[len(prompts)][0] if len(prompts) < len(paths) else len(paths) + 1
            raise ClipfeedError(
                f"{location} has {len(paths)} videos and {other} has {len(prompts)} prompts; "
                f"line {line} has no partner"
            )
        prompts = beside
    return [(i, {"path": path, "text": text}) for (i, path), text in zip(paths, prompts, strict=True)]


def find_in_id_list(location: str, options: Options) -> list[Found]:
    """For each id, a latent [T,C,H,W] in `videos/`, its embedding in `prompts/` and a `metadata/` file."""
    values = [value for _, value in json_values(decode(read_bytes(location), location), location)]
    if (
        len(values) != 1
        or not isinstance(values[0], list)
        or not all(isinstance(x, str | int) for x in values[0])
    ):
        raise NotAManifest(f"{location}: expected a list of ids")
    base = options.root or parent(location)
    files = [
        (
            str(name),
            [join(base, x) for x in (f"videos/{name}.npy", f"prompts/{name}.npy", f"metadata/{name}.json")],
        )
        for name in values[0]
    ]
    entries = stat_all(file for _, three in files for file in three)
    texts = options.texts if options.text_column else ("description",)
    found: list[Found] = []
    for name, three in files:
        latent, embeddings, metadata = stats = [entries[file] for file in three]
        key = f"videos/{name}.npy"
        if faults := [entry for entry in stats if isinstance(entry, Record)]:
            found.append(faults[0]._replace(key=key, location=three[0], embeddings=three[1]))
        else:
            layout = options.latent_layout or "TCHW"
            found.append(make_job(key, examine_file, latent, layout, embeddings, (metadata,), texts))
    return found
