"""Samples that have a file of their own, and the source that names such files one by one."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from clipfeed.errors import ClipfeedError
from clipfeed.formats.blob import Blob
from clipfeed.records.arrow import Columns, array_of
from clipfeed.records.latents import find_embeddings
from clipfeed.records.probing import VIDEO, Probe, check_tensors, examine_sample, is_latent, probe_for
from clipfeed.records.record import Rejection, Result
from clipfeed.sources.base import Scan, Source, SourceBatch, as_job
from clipfeed.sources.captions import SIDECAR_SUFFIXES, Sidecars, read_captions
from clipfeed.sources.jobs import Found, ProbeJob
from clipfeed.sources.options import SourceOptions
from clipfeed.sources.signatures import file_signature
from clipfeed.sources.spellings import folded
from clipfeed.sources.suffixes import is_sample, unread_media
from clipfeed.storage.locations import Entry
from clipfeed.storage.names import split_first_dot, split_suffix
from clipfeed.storage.opening import open_source
from clipfeed.storage.paths import base_name, short_names, suffix
from clipfeed.storage.urls import join, parent, redact

_SIDECAR_SPELLINGS = (*SIDECAR_SUFFIXES, ".TXT", ".JSON", ".caption.txt")


class MediaFiles(Source):
    @classmethod
    def claims(cls, location: str, scan: Scan) -> bool:
        return is_sample(location) or bool(unread_media(location))

    def scan(self, scan: Scan) -> Iterator[SourceBatch]:
        for location in self.locations:
            if scan.options.latents and not is_latent(location):
                raise ClipfeedError(f"{redact(location)}: not a latent")
        chosen = list(zip(short_names(self.locations), self.locations, strict=True))
        beside = {
            split_suffix(name)[0] + ending: split_suffix(location)[0] + ending
            for name, location in chosen
            for ending in _SIDECAR_SPELLINGS
            if "?" not in location  # a signed address grants one file
        }
        entries = scan.tree.stat_all([*self.locations, *beside.values()])
        present = {name: x for name, at in beside.items() if isinstance(x := entries[at], Entry)}
        others = _spelled_otherwise(
            [x for x in chosen if split_suffix(x[0])[0] + ".txt" not in present], scan
        )
        samples = [*(name for name, _ in chosen), *filter(is_sample, others)]
        sidecars = Sidecars(others | present, samples, scan.doubt)

        def find(name: str, location: str) -> Found:
            entry = entries[location]
            if isinstance(entry, Rejection):
                return entry.of(name)
            if why := unread_media(name):
                return Rejection("unusable", f"{redact(location)}: {why}", Blob(location), name)
            return sample_job(name, entry, sidecars.of(name), scan.options)

        return scan.batches([find(*each) for each in chosen])


def _spelled_otherwise(chosen: Sequence[tuple[str, str]], scan: Scan) -> dict[str, Entry]:
    """The files beside these whose names start as theirs do, but for letter case and accents."""
    folders: dict[tuple[str, str], set[str]] = {}
    for name, location in chosen:
        folder = name[: name.rfind("/") + 1], parent(location)
        folders.setdefault(folder, set()).add(split_first_dot(base_name(location))[0])
    alike: dict[str, str] = {}
    for (prefix, location), keys in folders.items():
        forms = set(map(folded, keys))
        for name in scan.tree.names(location):
            if folded(split_first_dot(name)[0]) in forms:
                alike[prefix + name] = join(location, name)
    for name, _ in chosen:
        alike.pop(name, None)
    entries = scan.tree.stat_all(alike.values())
    return {name: x for name, at in alike.items() if isinstance(x := entries[at], Entry)}


def sample_job(
    name: str,
    entry: Entry,
    sidecars: Sequence[Entry],
    options: SourceOptions,
    embeddings: Entry | None = None,
    listed: Sequence[str] | None = None,
) -> ProbeJob:
    """Its caption is in one of the `sidecars`, or else among those that its folder has `listed`."""
    job = partial(file_job, name, entry, probe_for(name, options.layout), embeddings, sidecars, options.texts)
    if listed is None or sidecars or len(listed) > 1:
        return job(options.encoding, listed or ())
    return job()._replace(text=listed[0] if listed else "")  # so an edit of the list opens no file again


def file_job(
    key: str,
    file: Entry,
    probe: Probe,
    embeddings: Entry | None,
    sidecars: Sequence[Entry],
    texts: Sequence[str],
    encoding: str | None = None,
    listed: Sequence[str] = (),
) -> ProbeJob:
    signature = file_signature(
        file, probe.name, embeddings, sidecars, texts, encoding if sidecars else None, listed
    )
    beside = embeddings.location if embeddings else ""
    return ProbeJob(
        key,
        signature,
        partial(_examine_file, probe, beside, sidecars, texts, encoding, listed),
        file.location,
        beside,
    )


class VideoJobs(Sequence[Found]):
    """The `file_job`s of a manifest's local videos and images, each made only if it is to run.

    Millions of tuples would keep Python's garbage collector busier than the files keep the disk.
    """

    def __init__(
        self, keys: list[str], locations: list[str], signatures: list[int], others: dict[int, Found]
    ) -> None:
        """The `others` stand in place of some rows."""
        self._keys, self._locations, self._signatures, self._others = keys, locations, signatures, others
        self._examine = partial(_examine_file, VIDEO, "", (), (), None, ())

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, row: Any) -> Any:
        if row in self._others:
            return self._others[row]
        return ProbeJob(self._keys[row], self._signatures[row], self._examine, self._locations[row])

    def batch(self, listed: Columns, folder: str) -> SourceBatch:
        columns: dict[str, list[Any]] = {
            "key": self._keys,
            "signature": self._signatures,
            "location": self._locations,
        }
        columns["embeddings"] = [""] * len(self)
        for row, found in self._others.items():
            job = as_job(found)
            for name, column in columns.items():
                column[row] = getattr(job, name)
        return SourceBatch(
            {name: array_of(name, x) for name, x in columns.items()} | listed, self, True, folder
        )


def _examine_file(
    probe: Probe,
    embeddings: str,
    sidecars: Sequence[Entry],
    texts: Sequence[str],
    encoding: str | None,
    listed: Sequence[str],
    location: str,
    verify: bool,
) -> list[Result]:
    with open_source(location) as source:
        record = examine_sample(source, probe, verify)
    if embeddings:
        from clipfeed.formats.tensors import describe_tensors  # imports torch, which videos do without

        with open_source(embeddings) as source:
            found = find_embeddings(describe_tensors(source), source.name, alone=True)
            check_tensors(source, found.values() if verify else ())
    if sidecars or listed:
        text, extra = read_captions(
            [(x.location, suffix(x.location)) for x in sidecars], texts, encoding, listed
        )
        record = record._replace(text=text, extra=extra)
    return [record]
