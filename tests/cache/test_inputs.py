"""An entry's key covers all that its clip depends on: its files' bytes, what was read, and the transform."""

import hashlib
import os
import shutil
import sys
from contextlib import nullcontext
from functools import partial
from types import MappingProxyType, SimpleNamespace

import pytest
import torch

from clipfeed import ClipfeedError, Dataset, LatentCache, build_index
from tests.cache import seams
from tests.cache.encoders import RANDOM, cache_of, check_against, fill, keep, loader_of, videos
from tests.index.common import write_tar
from tests.launch import run
from tests.media import spoil
from tests.releases.write import y4m
from tests.servers import serve_http, serve_s3

HEAD = {"start": "head", "sizes": [(64, 64)]}


@pytest.fixture
def twins(tmp_path):
    """Two files that an index cannot tell apart, and a copy."""
    (data := tmp_path / "twins").mkdir()
    for name, mark in {"a": 0, "b": 90, "copy": 0}.items():
        (data / f"{name}.y4m").write_bytes(y4m(40, mark))
    return data


@pytest.fixture
def hashed(monkeypatch):
    return seams.count_hashing(monkeypatch)


@pytest.mark.parametrize("form", ["folder", "tar", "http", "stream"])
def test_files_that_differ_anywhere_have_entries_of_their_own(twins, folder, tmp_path, form):
    with serve_http(tmp_path) as server:
        files = sorted(twins.iterdir())
        rows = [{"path": str(files[0]), "text": "x", "control": str(path)} for path in files]
        source = {
            "folder": twins,
            "tar": write_tar(tmp_path / "a.tar", [(path.name, path) for path in files]),
            "http": f"{server.url}/twins/",
            "stream": Dataset(rows, streams={"control": "control"}),
        }[form]
        assert fill(cache_of(folder, source, **HEAD))[0] == 2
        check_against(cache_of(folder, source, **HEAD), loader_of(source, **HEAD))


def test_an_edit_that_keeps_the_size_and_the_time_is_noticed(twins, folder):
    fill(cache_of(folder, twins, **HEAD))
    before = (twins / "a.y4m").stat()
    (twins / "a.y4m").write_bytes(y4m(40)[:26_000] + bytes(300) + y4m(40)[26_300:])
    os.utime(twins / "a.y4m", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert fill(cache_of(folder, twins, **HEAD))[0] == 1
    check_against(cache_of(folder, twins, **HEAD), loader_of(twins, **HEAD))


def test_each_version_of_a_file_is_hashed_once(data, folder, hashed, tmp_path, monkeypatch):
    assert cache_of(folder, data).missing() == (6, 6) and not hashed and not folder.exists()
    fill(cache_of(folder, data))
    assert sorted(hashed) == [f"{i}.mp4" for i in range(6)]
    monkeypatch.setenv("CLIPFEED_CACHE_DIR", str(tmp_path / "on another machine"))
    (data / "1.txt").write_text("edited"), os.utime(data / "2.mp4"), hashed.clear()
    assert fill(cache_of(folder, data)) == (0, 1) and fill(cache_of(folder, data)) == (0, 0)
    assert hashed == ["2.mp4"]


def test_a_cache_trains_without_the_videos_that_filled_it(data, folder, tmp_path):
    fill(cache_of(folder, index := build_index(data)))
    other = build_index(shutil.copytree(data, tmp_path / "copy", copy_function=shutil.copyfile))
    shutil.rmtree(data), shutil.rmtree(tmp_path / "copy")
    assert len(list(cache_of(folder, index))) == 3
    with pytest.raises(ClipfeedError, match=r"(?s)cannot be compared.*copy/\d.mp4: No such file"):
        list(cache_of(folder, other))
    with pytest.raises(ClipfeedError, match="nothing was pruned"):
        cache_of(folder, other).prune()


def test_the_checksums_for_a_cache_at_a_url_are_kept_on_this_machine(data, folder, tmp_path, hashed):
    fill(cache_of(folder, data))
    moved = shutil.copytree(data, tmp_path / "moved")
    with serve_http(folder) as server:
        for count in (6, 0):
            hashed.clear()
            assert cache_of(server.url, moved).missing() == (0, 0) and len(hashed) == count


def test_a_stores_checksum_spares_reading_and_survives_a_download(data, folder, hashed):
    with serve_s3(data) as server:
        assert fill(cache_of(folder, server.url))[0] == 6 and not hashed
    assert cache_of(folder, data).missing() == (0, 0) and len(hashed) == 6


def test_a_file_that_was_uploaded_in_parts_is_known_after_a_download(data, monkeypatch):
    whole = (data / "0.mp4").read_bytes()
    parts = [hashlib.md5(whole[at : at + 1000]).digest() for at in range(0, len(whole), 1000)]
    etag = f"{hashlib.md5(b''.join(parts)).hexdigest()}-{len(parts)}"
    assert seams.matches_etag(monkeypatch, build_index(data), etag, 1000) and len(parts) > 1


def rows_of(data, *labels):
    return [{"path": str(data / "0.mp4"), "text": f"text {x}", "label": x} for x in labels]


def digit(texts):
    return torch.tensor([int(text[-1]) if text else 9 for text in texts])


@pytest.mark.parametrize(
    ("encode", "transform"),
    [
        (lambda batch: {"y": torch.tensor(batch["label"])}, None),
        (lambda batch: {"y": digit(dict(batch)["text"])}, None),
        (lambda batch: {"y": digit(" ".join(batch["text"]).split()[1::2])}, None),
        (keep, lambda sample, _: {**sample, "y": torch.tensor(dict(sample)["label"])}),
        (keep, lambda sample, _: sample | {"y": digit([sample["".join(["te", "xt"])]])[0]}),
    ],
)
def test_what_is_read_is_part_of_the_key(data, folder, encode, transform):
    for labels, count in [((0, 1, 2), 3), ((0, 1, 2), 0), ((0, 5, 2), 1)]:
        options = {"start": "head", "transform": transform}
        cache = cache_of(folder, rows_of(data, *labels), columns=["label"], **options)
        assert cache.encode_clips(encode, encoder="vae") == count
        batches = cache_of(folder, rows_of(data, *labels), shuffle=False, **options)
        assert [y for batch in batches for y in batch["y"].tolist()] == list(labels)


def test_what_is_only_passed_on_or_counted_is_not(data, folder):
    def encode(batch):
        return {"latents": dict(batch.items())["video"][: len(batch["key"])]}

    cache = cache_of(folder, rows_of(data, 0, 1, 2), columns=["label"], start="head")
    assert cache.encode_clips(encode, encoder="vae") == 1


def test_a_function_that_reads_drawn_captions_gets_each(data, folder):
    rows = [row | {"short": "s 7"} for row in rows_of(data, 1, 2)]
    source, options = Dataset(rows, captions=["text", "short"]), {"caption_dropout": 0.3, "start": "head"}
    cache, loader = cache_of(folder, source, **options), loader_of(source, **options)
    assert cache.encode_clips(lambda batch: {"y": digit(batch["text"])}, encoder="vae") == 4
    pairs = [pair for _ in range(12) for pair in zip(cache, loader, strict=True)]
    assert all(
        torch.equal(got["y"], digit(want["text"])) and got["text"] == want["text"] for got, want in pairs
    )
    assert {y for got, _ in pairs for y in got["y"].tolist()} == {1, 2, 7, 9} and cache.prune() == 0


def shifted(sample, generator, by=1):
    return sample | {"video": sample["video"] + by}


def closing_over(by):
    return lambda sample, generator: shifted(sample, generator, by)


class Shift(torch.nn.Module):
    def __init__(self, by):
        super().__init__()
        self.register_buffer("by", torch.tensor(by, dtype=torch.uint8))

    def forward(self, sample, generator):
        return shifted(sample, generator, self.by)


@pytest.mark.parametrize("make", [closing_over, Shift, lambda by: partial(shifted, by=by)])
def test_another_transform_has_entries_of_its_own(data, folder, make):
    assert fill(cache_of(folder, data, transform=make(1)))[0] == 6
    with pytest.raises(ClipfeedError, match="filled with another transform"):
        list(cache_of(folder, data, transform=make(2)))
    assert [fill(cache_of(folder, data, transform=make(by)))[0] for by in (2, 1)] == [6, 0]
    check_against(cache_of(folder, data, transform=make(2)), loader_of(data, transform=make(2)))


def test_a_transform_that_counts_its_calls_stays_the_same(data, folder):
    def counting(sample, _):
        calls.append(1)
        return sample

    calls = []
    assert [fill(cache_of(folder, data, transform=counting))[0] for _ in range(2)] == [6, 0]


SCRIPT = """
import functools, logging, random, threading, numpy as np, torch, helpers
from tests.cache.seams import fingerprint_of
NAMES, TABLE, LOCK, DICE = {"a", "b", "c"}, np.arange(3), threading.Lock(), random.Random()
class Base:
    @staticmethod
    def scale(x): return x * 2
class Mine(Base):
    steps = [torch.nn.Dropout(0.5), logging.getLogger("x")]
    @torch.no_grad()
    def __call__(self, sample, generator):
        return [helpers.flip(self.scale(x)) - 1 for x in (NAMES, TABLE, LOCK, DICE, self.steps)]
print(fingerprint_of(functools.partial(Mine())))
"""


def test_a_fingerprint_follows_the_code_and_nothing_else(tmp_path, monkeypatch, pytestconfig):
    def number(old="", new="", helper="x"):
        (tmp_path / "helpers.py").write_text(f"def flip(x): return {helper}")
        scope, lines = {"__name__": "__main__"}, []
        monkeypatch.delitem(sys.modules, "helpers", raising=False)
        exec(SCRIPT.replace(old, new), scope | {"print": lines.append})
        return lines[0]

    monkeypatch.syspath_prepend(tmp_path), monkeypatch.setattr("sys.dont_write_bytecode", True)
    edits = [("* 2", "* 3"), ("- 1", "+ 1"), ('"c"', '"d"'), ("arange(3)", "arange(4)"), ("0.5", "0.6")]
    numbers = [number(helper="-x"), *(number(*edit) for edit in edits), number()]
    assert len(set(numbers)) == len(numbers) and number("\nclass", "\n# moved\nclass") == numbers[-1]
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath), prepend=os.pathsep)
    (tmp_path / "script.py").write_text(SCRIPT)
    assert int(run(tmp_path / "script.py")) == numbers[-1] and seams.fingerprint_of(None) == 0


class Scale(torch.nn.Module):
    def __init__(self, by: float):
        super().__init__()
        self.by = by

    def forward(self, x):
        return x * self.by


class Trainer:
    def __init__(self, by, other):
        self.by, self.other = by, other

    def amount(self):
        return self.by if self.by else self.amount()

    def transform(self, sample, generator):
        return sample["video"] + self.amount()


def reading(value, body):
    scope = {"__name__": "__main__", "value": value, "flip": object.__new__(type("Model", (), {}))}
    scope["flip"].weights = torch.rand(3)  # a global that only shares its name with a method
    return eval(f"lambda sample, _: {body}", scope)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize(
    "make",
    [
        lambda by, other: reading(SimpleNamespace(by=by, other=other), "sample.flip(value.by)"),
        lambda by, other: Trainer(by, other).transform,
        lambda by, _: reading(MappingProxyType({"by": by}), "value['by']"),
        lambda by, _: reading(torch.jit.script(torch.nn.Sequential(Scale(float(by)))), "value(sample)"),
    ],
)
def test_a_fingerprint_has_the_values_that_are_used_and_no_others(make):
    first, same, other = (seams.fingerprint_of(make(*x)) for x in [(1, "run 1"), (1, "run 2"), (2, "run 1")])
    assert first == same != other


def test_a_fingerprint_follows_an_import_inside_the_function(tmp_path, monkeypatch):
    def transform(sample, _):
        from late import flip

        return flip(sample)

    def number(body):
        (tmp_path / "late.py").write_text(f"def flip(x): return {body}")
        monkeypatch.delitem(sys.modules, "late", raising=False)
        return seams.fingerprint_of(transform)

    monkeypatch.syspath_prepend(tmp_path), monkeypatch.setattr("sys.dont_write_bytecode", True)
    assert number("x") == number("x") != number("-x")


def test_a_file_that_is_being_copied_gets_no_verdict(data, folder):
    cache, whole = cache_of(folder, data), (data / "2.mp4").read_bytes()
    (data / "2.mp4").write_bytes(whole[:500])
    with pytest.raises(ClipfeedError, match=r"1 file.*still missing.*2\.mp4"):
        fill(cache)
    (data / "2.mp4").write_bytes(whole)
    assert fill(cache)[0] == 1
    check_against(cache, loader_of(data))


@pytest.mark.filterwarnings("ignore:.*could not be decoded")
def test_a_verdict_lasts_as_long_as_its_version(data, folder):
    whole = (data / "2.mp4").read_bytes()
    start = whole.index(b"mdat") + 700
    (data / "2.mp4").write_bytes(whole[:start] + b"\xff" * 300 + whole[start + 300 :])
    assert [fill(cache_of(folder, data, frames=12, strict=True))[0] for _ in range(2)] == [5, 0]
    (data / "2.mp4").write_bytes(whole)
    assert fill(cache_of(folder, data, frames=12, strict=True))[0] == 1


def test_a_file_that_changes_during_a_fill_gets_no_entry(twins, folder):
    def editing(batch):
        (twins / "b.y4m").write_bytes(y4m(40, mark=50))
        return keep(batch)

    cache = cache_of(folder, twins, batch_size=1, num_workers=0, **HEAD)
    with pytest.raises(ClipfeedError, match=r"have changed.*b\.y4m"):
        cache.encode_clips(editing, encoder="vae")
    (twins / "b.y4m").write_bytes(y4m(40, mark=90))
    assert fill(cache)[0] == 1
    check_against(cache, loader_of(twins, batch_size=1, **HEAD))


@pytest.mark.parametrize("faults", [1, 100])
def test_a_lack_of_memory_gets_no_verdict(data, folder, monkeypatch, faults):
    with monkeypatch.context() as patch:
        seams.run_out_of_memory(patch, "2.mp4", faults)
        with pytest.raises(MemoryError, match=r"2\.mp4") if faults > 1 else nullcontext():
            fill(cache_of(folder, data))
    assert fill(cache_of(folder, data))[0] == (faults > 1)
    check_against(cache_of(folder, data), loader_of(data))


@pytest.mark.filterwarnings("ignore:.*could not be decoded")
def test_a_fill_obeys_max_failure_rate(folder, tmp_path):
    data = videos(tmp_path / "many", range(30), frames=5)
    for i in range(8, 30):
        spoil(data / f"{i}.mp4")
    for _ in range(2):
        with pytest.raises(ClipfeedError, match="max_failure_rate"):
            fill(cache_of(folder, data))
    fill(cache_of(folder, data, max_failure_rate=0.5))
    assert cache_of(folder, data).missing().clips == 0


def test_pruning_is_refused_where_an_option_differs_or_the_data_is_away(data, folder):
    fill(cache_of(folder, data, **RANDOM))
    for cache in (cache_of(folder, data, seed=1, **RANDOM), cache_of(folder, data / "[01].mp4", **RANDOM)):
        assert cache.prune(dry_run=True) > 3
        with pytest.raises(ClipfeedError, match="nothing was pruned"):
            cache.prune()
    assert cache_of(folder, data, **RANDOM).missing() == (0, 0)


def test_a_state_is_not_resumed_on_another_folders_buckets(data, tmp_path):
    options = {"frames": [1, 3, 5], "bucket_weights": [1, 1, 1]}
    fill(cache_of(tmp_path / "old", data, **options))
    videos(data, [10, 11])
    old, new = (cache_of(tmp_path / name, data, **options) for name in ("old", "new"))
    fill(old), fill(new), next(iter(old))
    with pytest.raises(ValueError, match="drawn other buckets"):
        new.load_state_dict(old.state_dict())
    cache_of(tmp_path / "old", data, **options).load_state_dict(old.state_dict())


@pytest.mark.parametrize(("repeats", "variants"), [(3e6, 1), (1, 2**30)])
def test_a_cache_past_the_limit_on_clips_is_refused(data, folder, repeats, variants):
    with pytest.raises(ValueError, match=r"limit of 2\^31 clips"):
        LatentCache(
            folder, loader_of(Dataset(data, repeats=repeats), clips_per_video=1024), variants=variants
        )
