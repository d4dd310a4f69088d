"""A LeRobot dataset is a source: each episode is a sample, and each feature can be a stream."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import av
import numpy as np
import pyarrow as pa
import pytest
import torch
from pyarrow import parquet

from clipfeed import ClipfeedError, Dataset, LatentCache, Stream, VideoLoader, build_index, read_clip
from tests.cache.encoders import check_against, keep
from tests.loader.common import plain
from tests.media import write_video
from tests.robots import FPS, LENGTHS, TOP, WRIST, actions, edit_info, write_episodes
from tests.servers import serve_http, serve_hub, web
from tests.streams.common import clips_of

pytestmark = pytest.mark.filterwarnings("ignore:.*were left out")
STEPS = np.arange(-2, 8)
STREAMS = {
    "wrist": Stream(WRIST, offsets=[-2 / FPS, 0]),
    "action": Stream("action", offsets=STEPS / FPS),
    "state": "observation.state",
    "index": "index",
}
OPTIONS = {"sizes": [(64, 48)], "frames": 1, "start": "every", "batch_size": 8}
FIRSTS = np.cumsum([0, *LENGTHS])


def loader_of(source, dataset=None, **options):
    return VideoLoader(Dataset(source, **{"streams": STREAMS} | (dataset or {})), **OPTIONS | options)


def check(loader, frames, episodes=range(4), tolerance=0):
    @cache
    def picture(camera, index):
        found = frames[camera][index]
        return (
            read_clip(found[0], [found[1]])[0]
            if type(found) is tuple
            else torch.tensor(found).permute(2, 0, 1)
        )

    clips = [clip for clip in clips_of(loader) if not clip["repeat"]]
    assert sorted(int(clip["index"]) for clip in clips) == [
        i for x in episodes for i in range(*FIRSTS[x : x + 2])
    ]
    for clip in clips:
        index = int(clip["index"])
        episode = FIRSTS.searchsorted(index, "right") - 1
        first, last = FIRSTS[episode], FIRSTS[episode + 1] - 1
        assert (clip["key"], clip["text"]) == (f"episode_{episode:06}", f"task {episode}")
        assert clip["action"].dtype == torch.float32
        assert np.array_equal(clip["action"], actions((index + STEPS).clip(first, last)))
        assert np.array_equal(clip["action_is_pad"], (index + STEPS < first) | (index + STEPS > last))
        assert np.array_equal(clip["state"], -actions([index]))
        assert clip["wrist_is_pad"].tolist() == [index - 2 < first, False]
        want = torch.stack(
            [picture(TOP, index), picture(WRIST, max(first, index - 2)), picture(WRIST, index)]
        )
        errors = (torch.cat([clip["video"], clip["wrist"]]).float() - want).abs().flatten(1).mean(1)
        assert errors.max() <= tolerance


@pytest.mark.parametrize("dtype", ["video", "image"])
@pytest.mark.parametrize("version", [2, 3])
def test_every_frame_has_its_cameras_and_actions(tmp_path, version, dtype):
    frames = write_episodes(tmp_path, version, dtype)
    check(loader_of(tmp_path), frames)
    check(loader_of(tmp_path, {"where": "episode_index >= 2"}, num_workers=0), frames, [2, 3])


@pytest.mark.parametrize("dtype", ["video", "image"])
@pytest.mark.parametrize(("option", "tolerance"), [("frame_cache", 0), ("proxies", 4)])
def test_episodes_share_the_renditions_of_their_video(tmp_path, option, tolerance, dtype):
    """Neighbouring frames differ by about ten levels."""
    frames = write_episodes(tmp_path / "data", dtype=dtype)
    loader, folder = loader_of(tmp_path / "data", **{option: tmp_path / "kept"}), tmp_path / "kept"

    def stored():
        return {path: path.stat().st_mtime_ns for path in folder.glob("*/??/*")}

    check(loader, frames, tolerance=tolerance)
    made = stored()
    check(loader, frames, tolerance=tolerance)
    assert made and made == stored()


@pytest.mark.parametrize("dtype", ["video", "image"])
@pytest.mark.parametrize("serve", [serve_http, serve_hub])
def test_from_a_server(tmp_path, serve, dtype):
    frames = write_episodes(tmp_path, dtype=dtype)
    with serve(tmp_path) as server:
        check(loader_of(server.url), frames)


def test_from_a_web_server_that_lists_no_folders(tmp_path, monkeypatch):
    frames = write_episodes(tmp_path / "arm_1.0")
    answer = web._Files.answer
    monkeypatch.setattr(
        web._Files,
        "answer",
        lambda self: (404, {}, b"") if (tmp_path / self.path[1:]).is_dir() else answer(self),
    )
    with serve_http(tmp_path) as server:
        check(loader_of(f"{server.url}/arm_1.0"), frames)


def test_an_executor_and_a_cache_give_the_same(tmp_path):
    write_episodes(tmp_path / "data")
    loader = loader_of(tmp_path / "data", sizes=[(16, 16)])
    with ThreadPoolExecutor(2) as executor:
        assert plain(loader_of(tmp_path / "data", sizes=[(16, 16)], executor=executor)) == plain(loader)
    cached = LatentCache(tmp_path / "cache", loader)
    assert cached.encode_clips(keep, encoder="none") == sum(LENGTHS)
    check_against(cached, loader)


def test_a_moved_dataset_keeps_its_index(tmp_path):
    write_episodes(tmp_path / "old")
    stored = build_index(tmp_path / "old", index_path=tmp_path / "index.arrow").path
    shutil.rmtree(tmp_path / "old")
    check_frames = write_episodes(tmp_path / "new")
    check(loader_of(stored, {"root": tmp_path / "new"}), check_frames)


def test_starts_that_have_drifted_by_frames_are_counted(tmp_path):
    def write(path, lengths, seed):
        write_video(path, sum(lengths), fps=FPS, seed=seed)
        return list(np.cumsum([0, *lengths]) * 1.05 / FPS)

    frames = write_episodes(tmp_path, write=write)
    check(loader_of(tmp_path), frames)


def test_gaps_and_spare_frames_between_episodes_are_stepped_over(tmp_path):
    def write(path, lengths, seed):
        """Each episode has a frame too many, and the next starts a third of a frame late."""
        firsts = np.cumsum([0, *(n + 1 for n in lengths)])
        ticks = [3 * (firsts[i] + frame) + i for i, n in enumerate(lengths) for frame in range(n + 1)]
        write_video(path, len(ticks), fps=3 * FPS, ticks=ticks, seed=seed)
        kept[path] = [int(firsts[i]) + frame for i, n in enumerate(lengths) for frame in range(n)]
        return [ticks[first] / 3 / FPS for first in firsts[:-1]]

    kept = {}
    frames = write_episodes(tmp_path, write=write)
    check(loader_of(tmp_path), {camera: [(x, kept[x][i]) for x, i in own] for camera, own in frames.items()})


def test_an_episode_whose_video_is_absent_or_short_is_left_out(tmp_path):
    frames = write_episodes(tmp_path)
    frames[WRIST][0][0].unlink()
    write_video(frames[TOP][0][0], sum(LENGTHS[:3]) - 2, fps=FPS, gop=4)
    loader = loader_of(tmp_path)
    check(loader, frames, [1, 3])
    reasons = dict(loader.left_out)
    assert "its wrist: missing" in reasons["episode_000000"]
    assert "too short: it holds 15 of the 17 frames of episode 2" in reasons["episode_000002"]
    optional = loader_of(tmp_path, {"streams": {"wrist": Stream(WRIST, optional=True)}})
    assert {(x["key"][-1], bool(x["has_wrist"])) for x in clips_of(optional)} == {
        ("0", False),
        ("1", True),
        ("3", True),
    }


def test_a_short_episode_does_not_borrow_the_next_ones_frames(tmp_path):
    def write(path, lengths, seed):
        held = [n - 3 * (n == LENGTHS[1]) for n in lengths]
        write_video(path, sum(held), fps=FPS, seed=seed)
        return list(np.cumsum([0, *held]) / FPS)

    write_episodes(tmp_path, write=write)
    ((key, reason),) = Dataset(tmp_path).left_out
    assert key == "episode_000001" and "18 of the 21 frames" in reason


def test_faults_of_the_tables_and_the_rate_have_their_reasons(tmp_path):
    frames = write_episodes(tmp_path, 2)
    table = tmp_path / "data/chunk-000/episode_000000.parquet"
    parquet.write_table(parquet.read_table(table)[:5], table)
    (tmp_path / "data/chunk-000/episode_000001.parquet").write_bytes(b"PAR1")
    write_video(frames[TOP][-1][0], 9, fps=10)
    edit_info(tmp_path, lambda info: info.update(total_episodes=6))
    loader = loader_of(tmp_path)
    check(loader, frames, [2])
    reasons = dict(loader.left_out)
    assert "5 rows of episode 0, whose length is 13" in reasons["episode_000000"]
    assert "not a readable Parquet file" in reasons["episode_000001"]
    assert "10 frames a second, but meta/info.json says 30" in reasons["episode_000003"]
    assert "'total_episodes' is 6" in reasons["meta/info.json"]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(
            (key, None)
            for key in ("fps", "features", "video_path", "data_path", "codebase_version", "chunks_size")
        ),
        ("fps", "thirty"),
        ("fps", 0),
        ("codebase_version", "v1.6"),
        ("features", {"action": {"dtype": "float32"}}),
        ("features", {TOP: {}}),
        ("video_path", "videos/{camera}.mp4"),
        ("video_path", "{video_key.__class__}/{episode_index:999999999d}"),
        ("splits", {"train": "0-2", "test": "2-4"}),
    ],
)
def test_a_malformed_info_names_its_key(tmp_path, key, value):
    write_episodes(tmp_path, 2)
    edit_info(tmp_path, lambda info: info.pop(key) if value is None else info.update({key: value}))
    with pytest.raises(ClipfeedError, match=f"info.json: .*'{key}'"):
        loader_of(tmp_path)


def test_another_tools_info_makes_no_lerobot_dataset(tmp_path):
    (tmp_path / "meta").mkdir()
    (tmp_path / "meta/info.json").write_text('{"licence": "MIT"}')
    write_video(tmp_path / "a.mp4").with_suffix(".txt").write_text("a")
    assert [row.key for row in Dataset(tmp_path)] == ["a.mp4"]


def test_the_camera_the_caption_and_the_split(tmp_path):
    frames = write_episodes(tmp_path)
    edit_info(tmp_path, lambda info: info.update(splits={"train": "0:3", "test": "3:4"}))
    renamed = pa.table({"task_index": [3, 2, 1, 0], "task": ["d", "c", "task 1", "a"]})
    parquet.write_table(renamed, tmp_path / "meta/tasks.parquet")
    episodes = Dataset(tmp_path, path_column=WRIST)
    assert [(row.text, row.num_frames) for row in episodes] == [("a", 13), ("task 1", 21), ("c", 17)]
    clips = clips_of(
        VideoLoader(episodes, sizes=[(64, 48)], frames=2, start="head", shuffle=False, batch_size=3)
    )
    assert torch.equal(clips[2]["video"], read_clip(frames[WRIST][34][0], [21, 22]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"path_column": "left"}, "no camera is named 'left'; it has observation.images.top"),
        ({"streams": {"a": "actions"}}, "no feature 'actions'; the dataset has observation"),
        ({"streams": {"a": Stream("action", kind="mask")}}, "not of kind 'mask'"),
        ({"streams": {"a": Stream(WRIST, start=1)}}, "leave out start"),
        ({"segments": ("dataset_from_index", "dataset_to_index")}, "cut already"),
    ],
)
def test_options_that_have_no_meaning_are_refused(tmp_path, options, message):
    write_episodes(tmp_path)
    with pytest.raises(ValueError if "path_column" not in options else ClipfeedError, match=message):
        Dataset(tmp_path, **options)


def test_two_datasets_as_one_source(tmp_path):
    write_episodes(tmp_path / "a", 2), write_episodes(tmp_path / "b", 3)
    clips = [x for x in clips_of(loader_of(str(tmp_path / "*"))) if not x["repeat"]]
    assert sorted((x["key"][0], int(x["index"])) for x in clips) == [
        (x, i) for x in "ab" for i in range(FIRSTS[-1])
    ]


@pytest.mark.parametrize(
    "options", [{}, {"dtype": torch.bfloat16, "normalize": (0.4, 0.2)}, {"proxies": "kept"}]
)
@pytest.mark.parametrize("colour_range", [0, 1, 2])
def test_depth_keeps_its_twelve_bits(tmp_path, monkeypatch, options, colour_range):
    monkeypatch.chdir(tmp_path)
    frames = write_episodes(tmp_path / "data", 2, lengths=[5])
    codes = np.random.default_rng(0).integers(0, 4096, (5, 48, 64), np.uint16)
    with av.open(str(frames[WRIST][0][0]), "w") as container:
        stream = container.add_stream("libx265", FPS, {"x265-params": "lossless=1:log-level=none:pools=none"})
        stream.width, stream.height, stream.pix_fmt = 64, 48, "gray12le"
        stream.codec_context.color_range = colour_range
        for picture in codes:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="gray12le")))
        container.mux(stream.encode())
    edit_info(tmp_path / "data", lambda info: info["features"][WRIST].update(info={"is_depth_map": True}))
    streams = {"depth": WRIST, "small": Stream(WRIST, size=(32, 24)), "index": "index"}
    for clip in clips_of(loader_of(tmp_path / "data", {"streams": streams}, **options)):
        got, small = (((clip[name][0, 0] + 1) / 2 * 4095).round() for name in ("depth", "small"))
        assert np.array_equal(got, codes[int(clip["index"])])
        assert np.isin(small, got).all() and small.std() > 1000
