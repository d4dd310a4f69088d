"""Entries in packs: the format, and what kills, full disks and damage leave of them."""

import hashlib
import json
import os
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
import torch
import xxhash
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from safetensors import safe_open

from clipfeed import ClipfeedError, StorageError
from clipfeed._native import cache as native
from clipfeed.cache import drafts
from clipfeed.cache.contents import Contents
from clipfeed.cache.folder import Folder
from clipfeed.cache.notes import note
from clipfeed.cache.upkeep import prune
from clipfeed.cache.writer import Writer
from clipfeed.cli import main
from clipfeed.collate import Padding
from tests.cache.common import flip
from tests.cache.seams import entry, held, key, read, tensors, write
from tests.launch import start
from tests.servers import serve_bucket, serve_http

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")


def packs(folder):
    return sorted(folder.glob("*.safetensors"))


def chained(parts, seed):
    for part in parts:
        for at in range(0, len(part), 256 << 10):
            seed = xxhash.xxh64_intdigest(part[at : at + (256 << 10)], seed)
    return seed


def abandon(folder, numbers):
    """Leave a draft as a killed writer does."""
    writer = Writer(Folder.at(folder), "clips", "vae", len(numbers))
    for i in numbers:
        writer.add(entry(i))
    writer._draft.close()


@given(st.lists(st.integers(0, 100) | st.integers(262_100, 600_000), max_size=3), st.integers(0, 2**64 - 1))
def test_the_checksum_is_xxh64_by_blocks(sizes, seed):
    parts = [np.random.default_rng(size).integers(0, 256, size, np.uint8) for size in sizes]
    assert native.checksum(parts, seed) == chained([part.tobytes() for part in parts], seed)


def test_the_format_is_as_the_manual_says(tmp_path):
    write(tmp_path, range(3))
    (path,) = packs(tmp_path)
    listed = {"format": "clipfeed latent cache", "version": 2, "packs": {path.name: []}}
    assert json.loads((tmp_path / "cache.json").read_text()) == listed
    data = path.read_bytes()
    with safe_open(path, "pt") as file:
        about, table, forms = (
            file.metadata(),
            *(file.get_tensor(x).numpy().tobytes() for x in ("table", "forms")),
        )
        for i in range(3):
            assert all(torch.equal(file.get_tensor(f"{key(i).hex()}/{x}"), y) for x, y in tensors(i).items())
    assert about == {
        "format": "clipfeed latent cache", "version": "2", "kind": "clips", "encoder": "vae", "entries": "3",
        "table": str(len(data) - len(table + forms)),
        "checksum": str(chained([b"clips vae", table + forms], 0)),
    }  # fmt: skip
    assert forms == b'[["latents","BF16",[2,3]],["flag","BOOL",[]]]'
    for i, (name, offset, checksum, form) in enumerate(np.frombuffer(table, "V16,<u8,<u8,<u8").tolist()):
        parts = data[offset : offset + 12], data[offset + 12 : offset + 13]
        assert (name, offset % 8, form) == (key(i), 0, 0)
        assert checksum == chained(parts, int.from_bytes(name[:8], "little"))
    assert hashlib.sha256(data).hexdigest()[:16] == "06860e5b772c6a1a"


@pytest.mark.parametrize("file", ["cache.json", "*.safetensors"])
def test_a_later_version_is_refused(tmp_path, file):
    write(tmp_path, [0])
    (path,) = tmp_path.glob(file)
    path.write_bytes(
        path.read_bytes().replace(b'"version": 2', b'"version": 3').replace(b'n":"2"', b'n":"3"')
    )
    with pytest.raises(ClipfeedError, match=f"{path.name}: the cache has version 3"):
        held(tmp_path)


def test_every_dtype_and_odd_shapes_and_names_come_back(tmp_path):
    def made(i):
        dtypes = [torch.float64, torch.int64, torch.half, torch.uint8, torch.float8_e4m3fn, torch.complex64]
        strided = {str(dtype): (torch.arange(6.0).view(2, 3).T + i).to(dtype) for dtype in dtypes}
        return strided | {'é "x"\n' * 40: torch.zeros(0, 4), "grad": torch.ones(1, requires_grad=True) * i}

    write(tmp_path, range(3), encoder="\U0001f600" * 256, made=made)
    got = read(tmp_path, [2, 0, 2])
    for row, i in enumerate([2, 0, 2]):
        for name, want in made(i).items():
            assert (got[name].dtype, got[name][row].tolist()) == (want.dtype, want.tolist())
    with safe_open(packs(tmp_path)[0], "pt") as file:
        assert all(file.get_tensor(name) is not None for name in file.keys())  # noqa: SIM118


def test_keys_that_end_in_zeros_are_told_apart(tmp_path):
    keys = [bytes(16), b"a".ljust(16, b"\0"), b"a\0a".ljust(16, b"\0")]
    with Writer(Folder.at(tmp_path), "clips", "vae", 3) as writer:
        for one in keys:
            writer.add(entry(0)._replace(key=one))
    table = Contents(Folder.at(tmp_path)).clips
    assert [table.place(at).key for at in table.find(keys)] == keys
    assert table.find([b"\xff" * 16, b"a" * 16]).tolist() == [-1, -1]


@pytest.mark.parametrize("axis", [0, 1])
def test_padding_is_zeros_with_a_mask(tmp_path, axis):
    write(tmp_path, range(4), made=lambda i: {"x": torch.ones(i, 2).movedim(0, axis)})
    for length, longest in ((None, 3), (5, 5)):
        got = read(tmp_path, [3, 0, 1], padded={"x": Padding(axis, "x_mask", length)})
        assert torch.equal(got["x_mask"], torch.arange(longest) < torch.tensor([[3], [0], [1]]))
        assert torch.equal(got["x"].movedim(axis + 1, 1), got["x_mask"][..., None].expand(-1, -1, 2).float())
    with pytest.raises(ClipfeedError, match=r"one batch cannot hold no. 1, stored as x float32"):
        read(tmp_path, [1, 3])


def test_packs_end_by_count_by_size_or_with_their_header(tmp_path, monkeypatch):
    write(tmp_path / "small", range(2100))
    assert len(packs(tmp_path / "small")) == 3 and len(held(tmp_path / "small", range(2200))) == 2100
    monkeypatch.setattr(drafts, "ENOUGH_BYTES", 1)
    write(tmp_path / "large", range(600))
    assert len(packs(tmp_path / "large")) == 3
    write(tmp_path / "growing", range(6), made=lambda i: {"x" * 400 ** min(i, 1): torch.ones(i)})
    assert len(Contents(Folder.at(tmp_path / "growing")).clips) == 6 and len(packs(tmp_path / "growing")) == 2


def test_an_exception_loses_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), Writer(Folder.at(tmp_path), "clips", "vae", 9) as writer:
        writer.add(entry(0)), writer.add(entry(1))
        raise KeyboardInterrupt
    assert len(packs(tmp_path)) == 1 and held(tmp_path) == [0, 1]


@pytest.mark.parametrize(
    ("file", "cut", "left"), [("journal", 0, 5), ("journal", 9, 4), ("journal", 10**6, 0), ("partial", 20, 3)]
)
def test_a_dead_writers_draft_is_kept_as_far_as_it_is_whole(tmp_path, file, cut, left):
    abandon(tmp_path, range(5))
    (path,) = tmp_path.glob(f".drafts/*.{file}")
    path.write_bytes(path.read_bytes()[: -cut or None])
    assert held(tmp_path) == list(range(left))
    assert [path.name for path in tmp_path.glob(".drafts/clips*")] == []
    assert len(json.loads((tmp_path / "cache.json").read_text())["packs"]) == bool(left)


def test_a_draft_is_checked_after_a_power_cut(tmp_path):
    abandon(tmp_path, range(5))
    flip(next(tmp_path.glob(".drafts/*.partial")), -30)
    assert held(tmp_path) == [0, 1, 2]


def test_two_writers_leave_each_other_alone_but_share_an_encoder(tmp_path):
    with Writer(Folder.at(tmp_path), "clips", "vae", 9) as writer:
        writer.add(entry(0)), writer.add(entry(1))
        with pytest.raises(ClipfeedError, match="from the encoder 'vae', not 'other'"):
            write(tmp_path, [5], encoder="other")
        write(tmp_path, [1, 2])
        assert held(tmp_path) == [1, 2]
        writer.add(entry(3))
    assert held(tmp_path) == [0, 1, 2, 3]
    with pytest.raises(ClipfeedError, match="'vae', not 'other'"):
        write(tmp_path, [5], encoder="other")
    write(tmp_path / "other", [5], encoder="other")
    shutil.copy(packs(tmp_path / "other")[0], tmp_path)
    with pytest.raises(ClipfeedError, match="mixes clips from the encoders"):
        held(tmp_path)


@posix
def test_a_full_disk_is_an_error_and_keeps_what_was_written(tmp_path):
    import resource

    before, limits = signal.signal(signal.SIGXFSZ, signal.SIG_IGN), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (310_000, limits[1]))
    try:
        with pytest.raises(StorageError, match=f"{tmp_path.name}.*make room"):
            write(tmp_path, range(9), made=lambda i: {"x": torch.full((25_000,), float(i))})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits), signal.signal(signal.SIGXFSZ, before)
    assert len(Contents(Folder.at(tmp_path)).clips) == 3
    assert read(tmp_path, range(3))["x"].mean(1).tolist() == [0, 1, 2]


def test_a_draft_that_had_no_room_to_be_sealed_is_sealed_later(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", full)
        with pytest.raises(StorageError, match="No space left"):
            write(tmp_path, range(4))
        with pytest.warns(UserWarning, match="interrupted fill"):
            assert held(tmp_path) == []
    assert held(tmp_path) == [0, 1, 2, 3]


def test_a_damaged_entry_is_refused_and_then_missing(tmp_path):
    write(tmp_path, range(4))
    table = Contents(Folder.at(tmp_path)).clips
    flip(packs(tmp_path)[0], table.place(table.find([key(2)])[0]).offset + 12)
    with pytest.raises(ClipfeedError, match=r"safetensors: the entry of no. 2 is damaged.*encode_clips"):
        read(tmp_path, range(4))
    assert held(tmp_path) == [0, 1, 3]
    write(tmp_path, [2])
    assert held(tmp_path) == [0, 1, 2, 3]


def test_no_damage_to_a_pack_gives_other_tensors(tmp_path):
    write(tmp_path, range(2))
    (path,), listed = packs(tmp_path), (tmp_path / "cache.json").read_bytes()
    data = path.read_bytes()
    for offset in [*range(0, 220, 3), *range(len(data) - 160, len(data), 3)]:
        for damaged in (data[:offset], data[:offset] + bytes([data[offset] ^ 4]) + data[offset + 1 :]):
            path.write_bytes(damaged), (tmp_path / "cache.json").write_bytes(listed)
            try:
                held(tmp_path, range(2))
            except ClipfeedError as error:
                assert path.name in str(error)


def test_the_list_is_not_needed_on_a_disk(tmp_path):
    write(tmp_path, range(2))
    (tmp_path / "cache.json").write_text("{")
    assert held(tmp_path) == [0, 1]
    write(tmp_path, [2])
    assert len(json.loads((tmp_path / "cache.json").read_text())["packs"]) == 2


def test_pruning_rewrites_only_the_packs_that_lose_entries(tmp_path):
    for numbers in (range(3), range(3, 6), range(6, 9), range(8, 12), [20]):
        before = packs(tmp_path) if tmp_path.exists() else []
        write(tmp_path, numbers)
        if numbers == range(3):
            (whole,) = set(packs(tmp_path)) - set(before)
    (tmp_path / f"clips-{'0' * 16}.safetensors").write_bytes(b"junk")
    (tmp_path / "mine.safetensors").write_bytes(b"not the cache's")
    wanted = [0, 1, 2, 4, 8, 9, 50]
    assert pruned(tmp_path, wanted) == 7
    assert held(tmp_path) == wanted[:-1] and whole.exists() and len(packs(tmp_path)) == 4
    assert (tmp_path / f"clips-{'0' * 16}.safetensors").read_bytes() == b"junk"


def pruned(folder, wanted):
    return prune(Folder.at(folder), lambda x: dict.fromkeys(x.tables, (*map(key, wanted),)), force=True)


def test_pruning_keeps_a_pack_whose_wanted_entries_it_cannot_read(tmp_path):
    write(tmp_path, range(4))
    (path,), table = packs(tmp_path), Contents(Folder.at(tmp_path)).clips
    offset = table.place(table.find([key(1)])[0]).offset
    flip(path, offset)
    assert pruned(tmp_path, [0, 1]) == 0
    flip(path, offset)
    assert held(tmp_path) == [0, 1, 2, 3]


@contextmanager
def on_another_machine():
    """Whose locks this one does not see."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("socket.gethostname", lambda: "another")
        patch.setattr("fcntl.flock", lambda *_: None)
        yield


@posix
def test_a_look_from_another_machine_copies_a_draft_and_leaves_it(tmp_path):
    with Writer(Folder.at(tmp_path), "clips", "vae", 9) as writer:
        for i in range(4):
            writer.add(entry(i))
            with on_another_machine():
                assert held(tmp_path) == held(tmp_path) == list(range(i + 1))
        assert len(packs(tmp_path)) == 4
        writer.add(entry(4))
    assert held(tmp_path) == list(range(5)) and not list(tmp_path.glob(".drafts/clips*"))


@posix
def test_another_machines_draft_is_cleared_away_after_a_day(tmp_path):
    with on_another_machine():
        abandon(tmp_path, range(3))
    assert held(tmp_path) == [0, 1, 2]
    os.utime(next(tmp_path.glob(".drafts/*.journal")), (0, 0))
    assert held(tmp_path) == [0, 1, 2] and not list(tmp_path.glob(".drafts/clips*"))


@posix
def test_two_machines_never_prune_at_once(tmp_path):
    write(tmp_path, range(4))
    with Folder.at(tmp_path).pruning(), on_another_machine(), ThreadPoolExecutor(1) as other:
        assert "another machine is pruning" in str(other.submit(pruned, tmp_path, [0]).exception())
    assert pruned(tmp_path, [0]) == 3


WRITER = """
import sys
from tests.cache.seams import *
first = int(sys.argv[2])
with Writer(Folder.at(sys.argv[1]), "clips", "vae", 7) as writer:
    for i in range(first, first + 30):
        writer.add(entry(i))
    print("written", flush=True)
    if first:
        __import__("time").sleep(300)
"""


@posix
def test_two_processes_of_which_one_is_killed(tmp_path):
    with start("-c", WRITER, tmp_path, 0) as ending, start("-c", WRITER, tmp_path, 20) as killed:
        try:
            assert ending.stdout.readline() == killed.stdout.readline() == "written\n"
        finally:
            killed.kill()
    assert held(tmp_path) == list(range(50))


@pytest.mark.parametrize("serve", [serve_http, serve_bucket])
def test_a_url_is_read_without_a_listing(tmp_path, serve):
    write(tmp_path / "cache", range(5)), write(tmp_path / "cache", range(5, 9))
    with serve(tmp_path) as server:
        url = f"{server.url}/cache"
        assert held(url) == list(range(9))
        assert all(path.endswith((".json", ".safetensors")) for _, path, _ in server.requests)
        with pytest.raises(ClipfeedError, match="can only be read"):
            write(url, [9])
        with pytest.raises(StorageError, match=r"has no cache\.json"):
            held(f"{server.url}/other")
        table = Contents(Folder.at(url)).clips
        place = table.place(table.find([key(2)])[0])
        flip(tmp_path / "cache" / place.pack.name, place.offset)
        with pytest.raises(ClipfeedError, match=r"is damaged\. Where the cache can be written"):
            held(url)


def test_the_command_shows_and_verifies(tmp_path):
    def run(*arguments):
        return CliRunner().invoke(main, ["cache", str(tmp_path), *arguments])

    assert "no latent cache" in run().output
    write(tmp_path, range(4))
    write(tmp_path, range(2, 5), "captions", "t5", lambda i: {"embeds": torch.ones(i, 8)})
    with Writer(Folder.at(tmp_path), "verdicts", "", 1) as writer:
        writer.add(note(key(9), "a.mp4: it is broken"))
    result = run("--verify")
    facts = [
        "by vae",
        "by t5",
        "embeds float32 [2-4, 8]",
        "latents bfloat16 [2, 3]",
        "a.mp4: it is",
        "is intact",
    ]
    assert result.exit_code == 0 and all(fact in result.output for fact in facts), result.output
    place = Contents(Folder.at(tmp_path)).clips.place(0)
    flip(tmp_path / place.pack.name, place.offset)
    assert run().exit_code == 0
    result = run("--verify")
    assert result.exit_code == 1 and place.key.hex() in result.output and len(held(tmp_path)) == 3
    (tmp_path / place.pack.name).write_bytes(b"")
    assert run().exit_code == 1 and f"{place.pack.name}: the file is damaged" in run().output
