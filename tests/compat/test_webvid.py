import io
import json
import multiprocessing
import os
import pickle
import subprocess
import sys
import tarfile

import av
import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from clipfeed import (
    ClipfeedError,
    StorageError,
    VideoError,
    WebVidDataset,
    my_collate_fn,
    select_video_extract,
)
from clipfeed.compat.webvid import dataset as webvid
from tests.media import decode_all, write_video
from tests.servers import serve_http, serve_s3

FRAMES, LENGTH, SIZE = 40, 5, (24, 40)


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    counts = [FRAMES] * 4 + [LENGTH, LENGTH - 1]
    return [write_video(folder / f"{i}.mp4", frames=n, seed=i).read_bytes() for i, n in enumerate(counts)]


def write_shard(path, files, format=tarfile.PAX_FORMAT):
    path.parent.mkdir(exist_ok=True)
    with tarfile.open(path, "w", format=format) as tar:
        for name, data in files:
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return path


def samples(*videos, first=0):
    pairs = [
        ((f"{i}.mp4", video), (f"{i}.txt", f" café {i}\n".encode())) for i, video in enumerate(videos, first)
    ]
    return [file for pair in pairs for file in pair]


@pytest.fixture
def index(tmp_path, videos):
    """Two shards of the same name, with two samples each."""
    for folder, first in (("a", 0), ("b", 2)):
        write_shard(tmp_path / folder / "shard.tar", samples(*videos[first : first + 2], first=first))
    shards = [{"url": f"{folder}/shard.tar", "nsamples": 2} for folder in "ab"]
    (tmp_path / "index.json").write_text(json.dumps({"wids_version": 1, "shardlist": shards}))
    return tmp_path / "index.json"


def dataset(shards, cache_dir=None, **options):
    return WebVidDataset(shards, cache_dir, **{"video_length": LENGTH - 1, "video_size": SIZE, **options})


def one_shard(tmp_path, files, count, format=tarfile.PAX_FORMAT, **options):
    return dataset([{"url": write_shard(tmp_path / "one.tar", files, format), "nsamples": count}], **options)


def resized(frames):
    return torch.nn.functional.interpolate(frames.float(), SIZE, mode="bilinear", antialias=True).round()


def assert_close(clip, want):
    assert clip.dtype == torch.uint8 and clip.shape == want.shape and (clip - want.float()).abs().max() <= 1


def numbers(data):
    return [int(data[i][1].split()[1]) for i in range(len(data))]


@pytest.mark.parametrize("val", [False, True])
@pytest.mark.parametrize("decoder", ["decord", "pyav"])
def test_clips_follow_the_seeds(index, videos, val, decoder):
    order, data = [3, 0, 2, 1, 0, 3], dataset(index, val=val, seed=7, decoder=decoder)
    torch.manual_seed(1)
    clips, captions = my_collate_fn([data[i] for i in order])
    state = torch.get_rng_state()

    assert captions == [f" café {i}\n" for i in order]
    generator = torch.Generator().manual_seed(7)
    torch.manual_seed(1)
    for i, clip in zip(order, clips, strict=True):
        start = torch.randint(
            0, FRAMES - LENGTH, (1,), generator=generator.manual_seed(7) if val else generator
        )
        want = resized(decode_all(videos[i])[start : start + LENGTH])
        assert_close(clip, want.flip(-1) if not val and torch.rand(1) < 0.5 else want)
    assert torch.equal(torch.get_rng_state(), state)


def test_select_video_extract():
    start = torch.randint(0, 34, (1,), generator=torch.Generator().manual_seed(3))
    assert select_video_extract(16, torch.Generator().manual_seed(3))(torch.arange(50))[0] == start
    assert select_video_extract()(torch.arange(16)).tolist() == list(range(16))
    with pytest.raises(VideoError, match="15 frames, but a clip needs 16"):
        select_video_extract()(torch.arange(15))


@pytest.mark.parametrize("size", [[24, 40], np.array([24, 40]), torch.Size([24, 40]), 32, np.int64(32)])
def test_sizes(index, size):
    assert dataset(index, video_size=size)[0][0].shape == (LENGTH, 3, *np.broadcast_to(size, 2))


@pytest.mark.parametrize(
    "options",
    [
        {"video_size": 100},
        {"video_size": [8]},
        {"video_length": -1},
        {"on_error": "no"},
        {"transformations": "x"},
    ],
)
def test_bad_options_are_refused(index, options):
    with pytest.raises(ValueError, match=next(iter(options)).rstrip("s")):
        dataset(index, **options)


def test_indices_and_the_arguments_of_wids(index, tmp_path):
    options = {
        "cache_size": 10,
        "lru_size": 1,
        "dataset_name": "x",
        "localname": str,
        "keep": True,
        "options": {},
    }
    data = dataset(io.StringIO(index.read_text()), tmp_path / "cache", base=tmp_path, **options)
    assert [data[i][1].split()[1] for i in (-1, np.int64(2), -4, torch.tensor(3))] == list("3203")
    assert data.get_stats() == (4, 3) and data.lengths == [2, 2] and len(list(data)) == 4
    assert not any((tmp_path / "cache").iterdir())  # local shards are read in place
    with pytest.raises(IndexError):
        data[-5]


def test_the_decoding_options_reach_read_clip(index, monkeypatch):
    monkeypatch.setattr(webvid, "read_clip", lambda *_, **options: options)
    given = {"device": "cuda:1", "decoder": "pyav", "strict": True}
    assert given.items() <= dataset(index, **given)[0][0].items()


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_missing_gpu_is_not_a_sample_to_skip(index):
    with pytest.raises(ClipfeedError) as caught:
        dataset(index, device="cuda", on_error="skip")[0]
    assert caught.typename == "DeviceError"  # as docs/gpu.md names it


def test_transforms(index, videos):
    data = dataset(index)
    assert data.add_transform(lambda item: (item[0], item[1].strip())) is data
    default = data.transform
    data.transform = lambda video: video
    clip, caption = data[1]
    assert torch.equal(clip, decode_all(videos[1])) and caption == "café 1"

    data.transform = lambda video: default(video)
    plain = dataset(index)
    for seed in range(4):
        torch.manual_seed(seed)
        clip = data[1][0]
        torch.manual_seed(seed)
        assert_close(clip, plain[1][0])


def test_transformations_see_the_sample_and_nothing_is_unpickled(tmp_path, videos):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    def relabel(sample):
        assert sample[".pkl"].read() == pickle.dumps(Trap())
        return {**sample, ".txt": (sample["__key__"], sample[".json"]["n"], sample[".txt"])}

    files = [
        *samples(videos[0]),
        ("0.json", b'{"n": 5}'),
        *((f"0.{x}", pickle.dumps(Trap())) for x in ("pkl", "pt")),
    ]
    assert numbers(one_shard(tmp_path, files, 1)) == [0]
    assert one_shard(tmp_path, files, 1, transformations=["PIL", relabel])[0][1] == ("0", 5, " café 0\n")
    assert not (tmp_path / "ran").exists()
    swap = one_shard(
        tmp_path, files, 1, val=True, transformations=lambda old: {**old, ".mp4": io.BytesIO(videos[4])}
    )
    assert_close(swap[0][0], resized(decode_all(videos[4])))


def test_commands_are_refused():
    with pytest.raises(ClipfeedError, match="never runs commands"):
        dataset([{"url": "pipe:cat shard.tar", "nsamples": 1}])


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_names_are_split_at_the_first_dot_of_the_base_name(tmp_path, videos, format):
    files = [(f"./v1.0/{'é' * 120}{name}", data) for name, data in samples(*videos[:2])]
    files[1:1] = [(files[0][0].replace(".mp4", ".other.txt"), b"other"), ("v1.0/README", b"")]
    assert numbers(one_shard(tmp_path, files, 2, format)) == [0, 1]


def test_members_out_of_order_among_stray_files(tmp_path, videos):
    files = samples(*videos[:2])
    files = [("._0.mp4", b"x"), files[0], ("._1.mp4", b"x"), files[2], ("notes.md", b""), files[3], files[1]]
    assert numbers(one_shard(tmp_path, files, 2)) == [0, 1]


def test_a_wrong_count_is_reported(tmp_path, videos):
    with pytest.warns(UserWarning, match="holds 2 samples, but its index says 1"):
        one_shard(tmp_path, samples(*videos[:2]), 1)[0]
    with pytest.raises(ClipfeedError, match=r"one\.tar: holds 2 samples, but its index says 3"):
        one_shard(tmp_path, samples(*videos[:2]), 3)[2]


def test_a_video_of_exactly_the_clips_length(tmp_path, videos):
    assert_close(one_shard(tmp_path, samples(videos[4]), 1, val=True)[0][0], resized(decode_all(videos[4])))


def test_rotated_video_is_upright(tmp_path, videos):
    rotated = bytearray(videos[4])
    matrix = rotated.rindex(b"tkhd") + 44
    rotated[matrix : matrix + 20] = np.array(
        [0, 1 << 16, 0, -1 << 16, 0], ">i4"
    ).tobytes()  # a quarter turn clockwise
    with av.open(io.BytesIO(rotated)) as container:
        assert next(container.decode(video=0)).rotation == -90
    clip, _ = one_shard(tmp_path, samples(bytes(rotated)), 1, val=True)[0]
    assert_close(clip, resized(decode_all(videos[4]).rot90(-1, (2, 3))))


def scrambled(video):
    """Noise in place of the pictures, under a whole index."""
    start = video.index(b"mdat") + 4
    size = int.from_bytes(video[start - 8 : start - 4], "big") - 8
    return video[:start] + np.random.default_rng(0).bytes(size) + video[start + size :]


BAD = {
    r"1\.mp4: .": lambda videos: samples(scrambled(videos[0]), first=1),
    r"1\.mp4: the video has 4 frames, but a clip needs 5": lambda videos: samples(videos[5], first=1),
    r"1\.mp4: ": lambda videos: samples(videos[0][: len(videos[0]) // 2], first=1),
    r"1\.mp4": lambda videos: samples(b"<html>", first=1),
    r"1: has no \.txt caption": lambda videos: [("1.mp4", videos[0])],
    r"1: has no video": lambda videos: [("1.txt", b"")],
    r"1\.txt: is not UTF-8": lambda videos: [("1.mp4", videos[0]), ("1.txt", b"\xe9")],
}


@pytest.mark.parametrize("message", BAD)
def test_a_bad_sample_is_named_or_skipped(tmp_path, videos, message):
    files = samples(videos[0]) + BAD[message](videos)
    with pytest.raises(ClipfeedError, match=rf"one\.tar: {message}"):
        one_shard(tmp_path, files, 2)[1]
    with pytest.warns(UserWarning, match=rf"skipped .*one\.tar: {message}"):
        assert numbers(one_shard(tmp_path, files, 2, on_error="skip")) == [0, 0]


@pytest.mark.filterwarnings("ignore:skipped")
def test_a_shard_cut_short_or_deleted_mid_epoch(index, tmp_path, videos):
    strict, lenient = dataset(index), dataset(index, on_error="skip")
    assert numbers(strict) == numbers(lenient) == [0, 1, 2, 3]
    os.truncate(tmp_path / "a/shard.tar", len(videos[0]) + 3000)
    with pytest.raises(ClipfeedError, match=r"shard\.tar: the tar archive is truncated after 0\.txt"):
        strict[1]
    assert numbers(lenient) == [0, 2, 2, 3]
    (tmp_path / "a/shard.tar").unlink()
    with pytest.raises(StorageError, match="No such file"):
        lenient[0]


@pytest.mark.filterwarnings("ignore:skipped")
def test_skipping_ends_when_nothing_is_good(index):
    with pytest.raises(VideoError, match=r"no good sample in 4 tries.*needs 100"):
        dataset(index, video_length=99, on_error="skip")[2]


@pytest.mark.parametrize("serve", [serve_http, serve_s3])
@pytest.mark.parametrize("ranges", [True, False])
def test_remote_shards_give_the_local_clips(index, tmp_path, serve, ranges):
    want = my_collate_fn(list(dataset(index, val=True)))
    with serve(tmp_path) as server:
        server.ranges = ranges
        got = my_collate_fn(list(dataset(f"{server.url}/index.json", tmp_path / "cache", val=True)))
    assert torch.equal(got[0], want[0]) and got[1] == want[1]


def test_a_remote_shard_is_listed_once(tmp_path, videos):
    files = [file for i in range(8) for file in (*samples(videos[0], first=i), (f"{i}.bin", bytes(400_000)))]
    write_shard(tmp_path / "shard.tar", files)
    with serve_http(tmp_path) as server:
        counts = []
        for _ in range(2):
            server.reset_counts()
            assert dataset([{"url": f"{server.url}/shard.tar", "nsamples": 8}], tmp_path)[5][1] == " café 5\n"
            counts.append(len(server.requests))
    assert counts[0] > 8 and counts[1] <= 4


def starts(data, epochs=1, **options):
    """For each epoch and worker, what its clips of one video hash to, flips aside."""
    loader = DataLoader(data, 6, sampler=[0] * 6 * max(options.get("num_workers", 0), 1), **options)
    return [tuple(clips.flatten(1).sum(1).tolist()) for _ in range(epochs) for clips, _ in loader]


@pytest.mark.parametrize(("method", "persistent"), [("fork", False), ("fork", True), ("spawn", True)])
def test_each_worker_and_epoch_has_its_own_starts(index, method, persistent):
    if method not in multiprocessing.get_all_start_methods():
        pytest.skip(f"needs {method}")
    data = dataset(index, video_size=(48, 64))  # unscaled, so that a flip keeps the sum
    data[0]
    torch.manual_seed(0)
    streams = starts(data, 2, num_workers=2, multiprocessing_context=method, persistent_workers=persistent)
    assert len(set(streams)) == 4


@pytest.mark.parametrize("workers", [0, 1])
def test_each_rank_has_its_own_starts_and_seeds_repeat_them(index, monkeypatch, workers):
    def run(rank, **options):
        monkeypatch.setenv("RANK", str(rank))
        torch.manual_seed(0)
        return starts(dataset(index, video_size=(48, 64), **options), num_workers=workers)[0]

    assert len({run(0), run(1), run(2), run(1, seed=1)}) == 4 and run(1) == run(1)
    assert len({*run(0, val=True), *run(1, val=True)}) == 1


def test_the_cache_folder_is_made_for_scripts_that_delete_it(index, tmp_path):
    WebVidDataset(index, tmp_path / "new/cache", video_size=32)
    (tmp_path / "new/cache").rmdir()


RANK = """
import sys, torch, wids, clipfeed
index, store, rank = sys.argv[1], sys.argv[2], int(sys.argv[3])
torch.distributed.init_process_group("gloo", init_method=store, rank=rank, world_size=2)
data = clipfeed.WebVidDataset(index, None, video_length=4, video_size=16)
sampler = wids.DistributedChunkedSampler(data, chunksize=2)
[(_, texts)] = torch.utils.data.DataLoader(data, 2, sampler=sampler, collate_fn=clipfeed.my_collate_fn)
print(*sorted(text.split()[1] for text in texts), data.generator.initial_seed() == 42)
torch.distributed.destroy_process_group()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface")
def test_ranks_share_the_samples_through_the_sampler_of_wids(index, tmp_path):
    pytest.importorskip("wids")
    command = [sys.executable, "-c", RANK, index, (tmp_path / "store").as_uri()]
    options = {"env": os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, "stdout": subprocess.PIPE, "text": True}
    ranks = [subprocess.Popen([*command, rank], **options) for rank in "01"]
    assert [rank.communicate()[0].splitlines()[-1] for rank in ranks] == ["0 1 True", "2 3 False"]


def test_neither_wids_nor_torchvision_is_needed(index):
    code = "import sys; sys.modules.update(wids=None, torchvision=None); import clipfeed\n"
    subprocess.run(
        [sys.executable, "-c", code + "clipfeed.WebVidDataset(sys.argv[1], None)[0]", index], check=True
    )
