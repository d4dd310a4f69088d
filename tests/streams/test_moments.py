"""When a stream is read: at offsets, from its own start, at its own rate, or not at all."""

from pathlib import Path

import numpy as np
import pytest
import torch
from click.testing import CliRunner

from clipfeed import ClipfeedError, Dataset, LatentCache, Stream, VideoLoader, read_clip
from clipfeed.cli import main
from tests.cache.encoders import check_against, keep
from tests.loader.common import plain
from tests.media import write_video
from tests.servers import serve_http
from tests.streams import seams
from tests.streams.common import clips_of

pytestmark = pytest.mark.filterwarnings("ignore:.*(no caption|were left out)")
OPTIONS = {"sizes": [(32, 24)], "frames": 3, "batch_size": 4, "start": "every", "last_batch": "keep"}
RANGE = {"segments": ("a", "b")}


@pytest.fixture
def rows(tmp_path, monkeypatch):
    """A range of 25 frames from frame 26 on. Each array's rows hold their numbers."""
    monkeypatch.chdir(tmp_path)
    write_video("v.mp4", 75), write_video("other.mp4", 100, 48, 48, seed=1)
    for name, count in {"each": 75, "fast": 300, "slow": 15, "long": 500}.items():
        np.save(f"{name}.npy", np.arange(count))
    return [{"path": "v.mp4", "a": 1.01, "b": 2.01, "from": 0.41}]


def loader_of(source, streams, dataset=RANGE, **options):
    return VideoLoader(Dataset(source, streams=streams, **dataset), **OPTIONS | options)


def array(name, **options):
    return Stream(f"{name}.npy", kind="array", **options)


def frames(path, numbers, **options):
    return read_clip(path, list(numbers), **{"width": 32, "height": 24} | options)


@pytest.mark.parametrize("way", ["native", "python", "frame_cache"])
def test_offsets_are_clamped_to_the_sample(rows, monkeypatch, way):
    if way != "frame_cache":
        (seams.use_no_native_jobs if way == "python" else seams.forbid_video_in_python)(monkeypatch)
    steps = np.array([-30, -1, 0, 4])
    sources = {"own": Stream("video", offsets=steps / 25), "each": array("each", offsets=steps / 25)}
    streams = sources | {"camera": Stream("video", kind="camera", size=(8, 8), offsets=steps / 25)}
    rows, in_frames = [rows[0] | {"a": 26, "b": 51}], RANGE | {"segment_unit": "frames"}
    options = {"frame_cache": "kept"} if way == "frame_cache" else {}
    clips = clips_of(loader_of(rows, streams, in_frames, **options))
    assert sorted(int(clip["frame_indices"][0]) for clip in clips) == list(range(26, 49))
    for clip in clips:
        wanted = int(clip["frame_indices"][0]) + steps
        shown = wanted.clip(26, 50)
        assert clip["each"].tolist() == shown.tolist()
        assert torch.equal(clip["own"], frames("v.mp4", shown))
        assert torch.equal(clip["camera"], frames("v.mp4", shown, width=8, height=8))
        assert all(clip[f"{name}_is_pad"].tolist() == (wanted != shown).tolist() for name in streams)


def test_offsets_into_the_video_have_its_crop_and_its_proxy(rows):
    options = {"random_flip": True, "random_crop": True, "crop_scale": (0.3, 1), "proxies": "kept"}
    for _ in range(2):
        for clip in clips_of(loader_of(rows, {"own": Stream("video", offsets=[0.08, 0])}, **options)):
            assert torch.equal(clip["own"], clip["video"][[2, 0]])


def test_offsets_follow_the_times_where_the_rate_varies(rows):
    write_video("v.mp4", 75, ticks=[i + i // 2 for i in range(75)])
    loader = loader_of(["v.mp4"], {"each": array("each", offsets=[0.12])}, {}, frames=1)
    assert all(x["each"] == min(74, x["frame_indices"] + 2) for x in clips_of(loader))


def test_an_array_may_have_its_own_rate(rows):
    streams = {
        "fast": array("fast", rate=100),
        "slow": array("slow", rate=5),
        "next": array("fast", rate=100, offsets=np.arange(-1, 14) / 100),
    }
    for clip in clips_of(loader_of(rows, streams)):
        shown = clip["frame_indices"].numpy()
        assert clip["fast"].tolist() == (4 * shown).tolist()
        assert clip["slow"].tolist() == np.rint(shown / 5).tolist()
        wanted = 4 * shown[0] + np.arange(-1, 14)
        assert clip["next"].tolist() == wanted.clip(104, 203).tolist()
        assert clip["next_is_pad"].tolist() == ((wanted < 104) | (wanted > 203)).tolist()


@pytest.mark.parametrize("start", ["from", 0.41])
@pytest.mark.parametrize("native", [True, False])
def test_a_partner_may_have_its_own_start(rows, monkeypatch, start, native):
    if not native:
        seams.use_no_native_jobs(monkeypatch)
    streams = {
        "side": Stream("./other.mp4", kind="camera", start=start, size=(16, 8)),
        "long": array("long", start=start),
        "fast": array("fast", start=start, rate=100),
    }
    loader = loader_of(
        rows, streams, random_flip=True, random_crop=True, crop_scale=(0.2, 0.5), columns=["flip"]
    )
    clips = clips_of(loader)
    assert {bool(clip["flip"]) for clip in clips} == {False, True}
    for clip in clips:
        shown = clip["frame_indices"] - 15
        assert torch.equal(
            clip["side"], frames("other.mp4", shown, width=16, height=8, flip=bool(clip["flip"]))
        )
        assert torch.equal(clip["long"], shown) and torch.equal(clip["fast"], 4 * shown)


@pytest.mark.parametrize("stream", [array("each", start=2.41), array("fast", rate=100, start=2.41)])
def test_windows_keep_to_what_a_late_partner_covers(rows, stream):
    assert max(int(clip["frame_indices"][-1]) for clip in clips_of(loader_of(rows, {"x": stream}))) == 39


def test_a_start_that_is_empty_negative_or_too_late_leaves_its_sample_out(rows):
    rows = [rows[0] | {"a": i / 10, "from": start} for i, start in enumerate(["0:01", "", "-1", "50"])]
    loader = loader_of(rows, {"side": Stream("./other.mp4", kind="camera", start="from")})
    reasons = [x.reason for x in loader.left_out]
    assert len(reasons) == 3 and "is empty" in reasons[0] and "is negative" in reasons[1]
    assert "its side, " in reasons[2] and "other.mp4, ends at" in reasons[2]
    with pytest.raises(ClipfeedError, match="'soon' is no time"):
        loader_of([rows[0] | {"from": "soon"}], {"side": Stream("./other.mp4", start="from")})


def test_a_state_and_a_cache_know_the_start_and_the_offsets(rows):
    def made(**options):
        return loader_of(rows, {"long": array("long", **{"start": 1} | options)}, start="head")

    cache = LatentCache("cache", made())
    assert cache.encode_clips(keep, encoder="none") == 1
    for other in ({"start": 2}, {"offsets": [0.0]}, {"rate": 30}):
        with pytest.raises(ValueError, match="the stream long"):
            made(**other).load_state_dict(made().state_dict())
        assert LatentCache("cache", made(**other)).encode_clips(keep, encoder="none") == 1


@pytest.mark.parametrize("options", [{}, {"dtype": torch.float32}, {"proxies": "kept"}])
def test_a_sample_does_without_an_optional_partner(rows, options):
    for name in "abc":
        write_video(f"{name}.mp4", 4)
    write_video("a.x.mp4", 4), np.save("a.npy", np.full((4, 2), 7))
    Path("c.x.mp4").write_bytes(b"damaged")
    streams = {
        "control": Stream("{stem}.x.mp4", optional=True, offsets=[0, 9]),
        "mask": Stream("{stem}.x.mp4", kind="mask", optional=True),
        "pose": Stream("{stem}.npy", kind="array", optional=True),
    }
    loader = loader_of("[abc].mp4", streams, {}, start="head", shuffle=False, **options)
    with_all, without = clips_of(loader)
    assert [x.key for x in loader.left_out] == ["c.mp4"]
    assert all(with_all[f"has_{name}"] and not without[f"has_{name}"] for name in streams)
    assert (without["control"] == 0).all() and (without["mask"] == 1).all() and (without["pose"] == 0).all()
    assert with_all["control"].any() and (with_all["pose"] == 7).all()
    assert without["control_is_pad"].tolist() == [False, True]
    cache = LatentCache("cache", loader)
    cache.encode_clips(keep, encoder="none")
    check_against(cache, loader)


def test_an_optional_stream_that_nobody_has_is_pointed_out(rows):
    with pytest.warns(UserWarning, match="no sample has its pose"):
        assert not clips_of(loader_of(rows, {"pose": array("none", optional=True)}))[0]["has_pose"]


def test_at_a_url_only_the_rows_needed_are_fetched(rows, tmp_path):
    np.save("wide.npy", np.arange(3000)[:, None].repeat(500, 1))
    streams = {"wide": array("wide", rate=1000, offsets=[0, 0.005]), "own": Stream("video", offsets=[-0.2])}
    with serve_http(tmp_path) as server:
        loader = loader_of(f"{server.url}/v.mp4", streams, {}, start="center", num_workers=0)
        server.reset_counts()
        (remote,) = plain(loader)
        assert server.bytes_sent < 1 << 20
    assert [remote] == plain(loader_of(["v.mp4"], streams, {}, start="center"))
    assert [row[0] for row in remote["wide"][0]] == [1440, 1445]


def test_the_batch_the_transform_and_the_cache_tell_the_crop_and_the_flip(rows):
    def transform(sample, _):
        return sample | {"seen": torch.cat([sample["crop"], sample["flip"][None]])}

    options = {"random_crop": True, "random_flip": True, "sizes": [(24, 48)], "columns": ["crop", "flip"]}
    loader = loader_of(rows, {}, transform=transform, **options)
    for clip in clips_of(loader):
        left, top, width, height = clip["crop"].long().tolist()
        want = read_clip("v.mp4", clip["frame_indices"])[..., top : top + height, left : left + width]
        assert torch.equal(clip["video"], want.flip(-1) if clip["flip"] else want)
        assert clip["seen"].tolist() == [left, 0, 24, 48, clip["flip"]]
    cache = LatentCache("cache", loader)
    cache.encode_clips(lambda batch: {name: batch[name] for name in ("video", "seen")}, encoder="none")
    check_against(cache, loader)


def test_the_command_line_and_the_settings_file_take_each_option(rows, tmp_path):
    flags = ["a:array:rate=100:start=0.5:offsets=-0.1,0:optional=fast.npy", "b:camera:8x8=./other.mp4"]
    result = CliRunner().invoke(main, ["plan", "v.mp4", "--frames", "3", *(f"--streams={x}" for x in flags)])
    assert result.exit_code == 0, result.output
    (tmp_path / "a.toml").write_text(
        'frames = 3\n[[datasets]]\nsource = "v.mp4"\n'
        'streams.a = {source = "fast.npy", kind = "array", rate = 100, offsets = [-1, 0], optional = true}\n'
    )
    assert next(iter(VideoLoader.from_config("a.toml")))["a_is_pad"].shape[1] == 2


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: {"x": Stream("{stem}.mp4", rate=3)}, "takes no rate"),
        (lambda: {"x": Stream("from", size=(8, 8))}, "takes no size"),
        (lambda: {"x": Stream("{stem}.png", kind="reference", offsets=[0])}, "takes no offsets"),
        (lambda: {"x": Stream("video", offsets=[])}, "offsets must be"),
        (lambda: {"x": Stream("video", offsets=[np.nan])}, "offsets must be"),
        (lambda: {"x": Stream("video", offsets=1)}, "offsets must be"),
        (lambda: {"x": Stream("video", start=1)}, "leave out start"),
        (lambda: {"x": Stream("video", kind="array")}, "not of kind 'array'"),
        (lambda: {"x": Stream("./other.mp4", start=-1)}, "start must be"),
        (lambda: {"x": Stream("./other.mp4", start="begin")}, "no column 'begin'"),
        (lambda: {"x": Stream("video", offsets=[0]), "x_is_pad": "video"}, "'x_is_pad' is taken"),
    ],
)
def test_what_has_no_meaning_is_refused(rows, make, message):
    with pytest.raises(ValueError, match=message):
        loader_of(rows, make())
