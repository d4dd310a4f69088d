"""`proxies`: the same batches but for a little of the pixels, whatever the folder holds."""

import errno
import hashlib
import os
import re
import shutil
import struct
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import av
import pytest
import torch
import xxhash
from click.testing import CliRunner

from clipfeed import ClipfeedError, Dataset, LatentCache, Stream, VideoError, VideoLoader, build_index
from clipfeed.cli import main
from tests.cache.common import flip
from tests.loader import seams
from tests.loader.common import loader_of, plain
from tests.media import write_video
from tests.releases.write import y4m
from tests.servers import serve_http
from tests.video.boxes import patch
from tests.video.kinds import KINDS
from tests.video.test_concealment import cut_picture

RANDOM = {"sizes": [(48, 48), (37, 51)], "random_crop": True, "random_flip": True, "columns": ["times"]}


def stretches(folder):
    return sorted(folder.glob("proxies-v1/*/*.mp4"))


def versions(folder):
    return {path: path.stat().st_mtime_ns for path in stretches(folder)}


def psnr(got, want):
    return float(10 * (255**2 / (got.float() - want).square().mean().clamp(1e-3)).log10())


def check(source, proxies, **options):
    """Against the originals, and against itself once it is warm. Returns the batches."""
    first, usual = loader_of(source, proxies=proxies, **options), loader_of(source, **options)
    batches = []
    for got, want in zip(first, usual, strict=True):
        assert plain([got | {"video": None}]) == plain([want | {"video": None}])
        assert psnr(got["video"], want["video"]) > 29 and first.state_dict() == usual.state_dict()
        batches += plain([got])
    again = loader_of(source, proxies=proxies, **options | {"num_workers": 0})
    assert plain(again) == batches and not again.stats.decoders
    return batches


def fill(*arguments):
    flags = ["--sizes", "32x24,24x32", "--frames", "1,5,9", "--batch-size", "2"]
    return CliRunner().invoke(main, ["proxies", *flags, *map(str, arguments)])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fps": 10, "layout": "CTHW"},
        {"start": "keyframe", "clips_per_video": 2},
        {"crop_scale": (0.4, 1)},
        {"sampling": "even"},
    ],
    ids=str,
)
def test_only_a_little_of_the_pixels_changes(data, tmp_path, options, monkeypatch):
    seams.set_stretch_frames(monkeypatch, 11)
    check(data, tmp_path, **RANDOM, **options)


def test_every_kind_of_file(tmp_path):
    (data := tmp_path / "data").mkdir()
    for name in (
        "quarter_turn.mp4",
        "two_edits.mp4",
        "variable_rate.mp4",
        "hevc_hdr.mp4",
        "animation.gif",
        "h264.ts",
        "still.png",
    ):
        shutil.copy(KINDS[name](tmp_path / name), data)
    check(data, tmp_path, **RANDOM | {"batch_size": 1})
    assert len(stretches(tmp_path)) == 7


def test_the_scale_serves_the_smallest_crop(tmp_path):
    video = write_video(tmp_path / "a.mp4", 9, 128, 96)
    list(
        VideoLoader(
            video, sizes=[(24, 24)], frames=9, random_crop=True, crop_scale=(0.25, 1), proxies=tmp_path
        )
    )
    with av.open(str(stretches(tmp_path)[0])) as container:
        assert [(x.width, x.height, x.key_frame) for x in container.decode()] == [
            (64, 48, i % 8 == 0) for i in range(9)
        ]


def test_every_processor_makes_the_same_bytes(data, tmp_path, isa):
    made = tmp_path / "made"
    got = plain(loader_of(data / "11.mp4", proxies=made))
    seams.use_portable_code()
    assert plain(loader_of(data / "11.mp4", proxies=tmp_path)) == got
    assert stretches(made)[0].read_bytes() == stretches(tmp_path)[0].read_bytes()


@pytest.mark.parametrize("options", [{}, {"crop_scale": (0.5, 1)}], ids=str)
def test_masks_and_depth_stay_exact(tmp_path, options):
    (data := tmp_path / "data").mkdir()
    write_video(data / "a.mp4", 20)
    write_video(tmp_path / "a.mp4", 20, 32, 24, seed=1, pix_fmt="yuv444p")
    kinds = {"depth": "aligned", "mask": "mask", "first": "reference"}
    streams = {name: Stream("../{stem}.mp4", kind=kind) for name, kind in kinds.items()}
    for _ in range(2):
        got, want = (
            next(iter(loader_of(Dataset(data, streams=streams), proxies=x, **RANDOM, **options)))
            for x in (tmp_path / "p", None)
        )
        assert all(torch.equal(got[name], want[name]) for name in kinds) and not torch.equal(
            got["video"], want["video"]
        )
    assert len(stretches(tmp_path / "p")) == (1 if options else 3)


def test_a_long_video_is_made_in_stretches_as_they_are_visited(tmp_path):
    video = write_video(tmp_path / "long.mp4", 2100, 16, 16, gop=100)
    check(video, tmp_path, sizes=[(16, 16)], frames=9, batch_size=1)
    assert len(stretches(tmp_path)) <= 2
    assert fill(video, "--proxies", tmp_path / "all").exit_code == 0 and len(stretches(tmp_path / "all")) == 9


def test_a_moved_dataset_keeps_its_proxies_and_a_replaced_video_does_not(own_data, tmp_path):
    check(own_data, tmp_path)
    before, moved = (
        versions(tmp_path),
        shutil.copytree(own_data, tmp_path / "moved", copy_function=shutil.copy),
    )
    check(moved, tmp_path)
    assert versions(tmp_path) == before
    write_video(moved / "04.mp4", 18, seed=99)
    check(moved, tmp_path)
    assert len(versions(tmp_path).items() - before.items()) == 1


def test_an_edit_that_the_index_has_not_seen_is_noticed(tmp_path):
    (video := tmp_path / "a.y4m").write_bytes(y4m(40))
    index = build_index(video)
    old = check(index, tmp_path, frames=7)
    video.write_bytes(y4m(40)[:-3000] + bytes(3000))
    assert check(index, tmp_path, frames=7) != old


def test_no_damage_gives_a_wrong_frame(tmp_path):
    video, options = (
        write_video(tmp_path / "a.mp4", 12),
        {"frames": 12, "num_workers": 0, "columns": ["times"]},
    )
    want = check(video, tmp_path / "p", **options)
    for path in (tmp_path / "p").glob("*/??/*"):
        whole = path.read_bytes()
        for offset in range(0, len(whole), 3 if len(whole) < 200 else 11):
            if offset < 900 or offset % 40 == 0:
                flip(path, offset)
                assert plain(loader_of(video, proxies=tmp_path / "p", **options)) == want, offset
                path.write_bytes(whole)


def test_a_file_under_anothers_name_is_made_again(data, tmp_path):
    sources = [write_video(tmp_path / f"{seed}.mp4", 9, seed=seed) for seed in range(2)]
    want = check(sources, tmp_path)
    shutil.copyfile(*stretches(tmp_path))
    assert check(sources, tmp_path) == want


def test_a_damaged_original_fails_where_it_did(tmp_path, monkeypatch):
    seams.set_stretch_frames(monkeypatch, 12)
    video = tmp_path / "a.mp4"
    video.write_bytes(cut_picture(write_video(tmp_path / "b.mp4", 36, options={"profile": "baseline"}), 20))

    def read(first, proxies):
        rows = Dataset(
            [{"path": str(video), "text": "", "a": first, "b": first + 9}],
            segments=("a", "b"),
            segment_unit="frames",
        )
        return next(iter(loader_of(rows, frames=9, proxies=proxies, on_error="raise")))["video"][0]

    got, want = read(8, tmp_path), read(8, None)
    assert psnr(got[:4], want[:4]) > 29 and not torch.equal(got[:4], want[:4])
    assert torch.equal(got[4:], want[4:])
    with pytest.raises(VideoError, match="damaged"):
        read(16, tmp_path)
    assert "frames 12 to 23 are damaged" in fill(video, "--proxies", tmp_path).stdout


@pytest.mark.parametrize("limit", [None, 20_000])
def test_a_full_folder_gives_the_same_batches(data, tmp_path, monkeypatch, limit):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    want = check(data, tmp_path / "roomy")
    if limit is None:
        monkeypatch.setattr(os, "posix_fallocate", full, raising=False)
    with pytest.warns(UserWarning, match="proxies.*(cannot be written|have reached proxy_bytes)"):
        assert plain(loader_of(data, proxies=tmp_path, proxy_bytes=limit)) == want
    assert sum(path.stat().st_size for path in stretches(tmp_path)) <= (limit or 0)
    assert not list(tmp_path.rglob("*.partial"))
    result = fill(data, "--proxies", tmp_path, *["--proxy-bytes", limit] * bool(limit))
    assert result.exit_code and re.search("No space left|reached its limit", result.stderr)


RANK = """
import os, sys, clipfeed
from clipfeed.streams.renditions import base
real = base.decode_into
base.decode_into = lambda *arguments: (print("made", flush=True), real(*arguments))[1]
if sys.argv[3:]:
    os.replace = lambda draft, path: os._exit(9) if str(path).endswith(".mp4") else os.rename(draft, path)
loader = clipfeed.VideoLoader(sys.argv[1], sizes=[(32, 24), (24, 32)], frames=[1, 5, 9], proxies=sys.argv[2])
print(flush=True), sys.stdin.readline()
list(loader)
"""


def test_processes_that_share_a_folder_make_each_once_also_after_a_kill(data, tmp_path):
    def start(*more):
        command = [sys.executable, "-c", RANK, data, tmp_path, *more]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    with start("killed") as killed:
        killed.communicate("\n")
    assert killed.returncode == 9 and list(tmp_path.rglob("*.partial")) and not stretches(tmp_path)
    with start() as one, start() as other:
        one.stdout.readline(), other.stdout.readline()
        one.stdin.close(), other.stdin.close()
        made = (one.stdout.read() + other.stdout.read()).count("made")
    assert made == len(stretches(tmp_path)) == 14 and not list(tmp_path.rglob("*.partial"))


def test_an_executor_gives_the_same_batches(data, tmp_path):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        assert plain(loader_of(data, proxies=tmp_path / "a", executor=pool)) == check(data, tmp_path / "b")


def test_a_filled_folder_is_read_from_its_url_without_the_originals(tmp_path):
    (data := tmp_path / "data").mkdir()
    for seed in range(4):
        write_video(data / f"{seed}.mp4", 30, seed=seed)
    assert fill(data, "--proxies", tmp_path / "proxies").exit_code == 0
    want = check(data, tmp_path / "proxies")
    with serve_http(tmp_path) as server:
        remote = build_index(f"{server.url}/data/{{0..3}}.mp4")
        for index, proxies in [
            (remote, f"{server.url}/proxies"),
            (remote, tmp_path / "proxies"),
            (data, f"{server.url}/proxies"),
        ]:
            server.reset_counts()
            assert [x["video"] for x in plain(loader_of(index, proxies=proxies, num_workers=0))] == [
                x["video"] for x in want
            ]
            assert not [x for x in server.requests if "/data/" in str(x)] and len(server.requests) <= 2 * 4
        stretches(tmp_path / "proxies")[0].unlink()
        with pytest.warns(UserWarning, match="proxies in http.* lack .*mp4"):
            assert plain(loader_of(data, proxies=f"{server.url}/proxies")) == want


def test_the_command_fills_for_every_epoch_and_reports(data, tmp_path):
    (tmp_path / "a.toml").write_text(
        "sizes = [[32, 24], [16, 12]]\nframes = [1, 5]\nproxies = 'p'\n"
        "[bucket_weights]\n32x24 = 9\n16x12 = 1\n"
        f"[[datasets]]\nsource = '{data}'\n"
    )
    counts = []
    for rank in (1, 0):
        result = CliRunner().invoke(
            main, ["proxies", str(tmp_path / "a.toml"), "--rank", str(rank), "--world-size", "2"]
        )
        counts.append(len(stretches(tmp_path / "p")))
    assert re.search(r"Size +[\d.]+kB\nError +mean 3\d.\d dB PSNR, worst \d\d.\d dB", result.stdout), (
        result.output
    )
    assert "Making proxies" in result.stderr and 2 * counts[0] - counts[1] in (-1, 0)
    loader = VideoLoader.from_config(tmp_path / "a.toml")
    assert {tuple(batch["video"].shape[-2:]) for _ in range(10) for batch in loader} == {(24, 32), (12, 16)}
    assert not loader.stats.decoders


def test_the_format_of_a_stretch(tmp_path):
    list(loader_of(write_video(tmp_path / "a.mp4", 9), proxies=tmp_path))
    (path,) = stretches(tmp_path)
    assert path.name.startswith(hashlib.sha256((tmp_path / "a.mp4").read_bytes()).hexdigest()[:32])
    with av.open(str(path)) as container:
        extradata = container.streams.video[0].codec_context.extradata
        packets = [bytes(packet) for packet in container.demux() if packet.size]
    for frame, packet in enumerate(packets):
        seed = xxhash.xxh64_intdigest(
            extradata, xxhash.xxh64_intdigest(f"{path.parent.name}/{path.name}".encode(), frame)
        )
        assert (
            packet[-22:] == b"\0\0\0\x12\x1f" + xxhash.xxh64_hexdigest(packet[:-22], seed).encode() + b"\x80"
        )
    assert len(packets) == 9


def test_latents_of_proxies_are_not_taken_for_the_originals(data, tmp_path):
    cache = LatentCache(tmp_path / "cache", loader_of(data, proxies=tmp_path / "p"))
    count = cache.encode_clips(lambda batch: {"latents": batch["video"]}, encoder="same")
    assert count and LatentCache(tmp_path / "cache", loader_of(data)).missing()[0] == count


def test_what_it_cannot_go_with(data, tmp_path):
    with pytest.raises(ValueError, match="frame_cache or proxies, not both"):
        loader_of(data, proxies=tmp_path, frame_cache=tmp_path)
    assert "with a local folder" in fill(data).stderr


def test_a_folder_inside_the_dataset_holds_no_samples(own_data):
    count = len(build_index(own_data))
    list(loader_of(own_data, proxies=own_data / "proxies"))
    assert stretches(own_data / "proxies") and len(build_index(own_data)) == count


def test_a_proxy_is_no_larger_than_its_video(tmp_path):
    check(write_video(tmp_path / "a.mp4", 9), tmp_path, **RANDOM, crop_scale=(0.08, 1))
    with av.open(str(stretches(tmp_path)[0])) as container:
        assert container.streams.video[0].width == 64


def test_a_folder_at_a_url_knows_a_retimed_or_replaced_video(tmp_path):
    video = write_video(tmp_path / "a.mp4", 60, params="bframes=0", muxer={"use_editlist": "0"})
    index, options = build_index(video), {"fps": 5, "columns": ["times"], "on_error": "raise"}
    check(index, tmp_path / "p", **options)
    shutil.copy(video, retimed := tmp_path / "b.mp4")
    patch(retimed, b"stts", lambda body: struct.pack(">8I", 0, 3, 20, 256, 20, 768, 20, 512))
    write_video(video, 61)
    with serve_http(tmp_path) as server:
        got, want = (next(iter(loader_of(retimed, proxies=x, **options))) for x in (f"{server.url}/p", None))
        assert torch.equal(got["times"], want["times"])
        with pytest.raises(ClipfeedError, match="has changed"):
            list(loader_of(index, proxies=f"{server.url}/p", **options))


def test_an_unknown_protocol_is_refused(data):
    with pytest.raises(ClipfeedError, match="nosuch"):
        list(loader_of(data, proxies="nosuch://bucket/p"))
