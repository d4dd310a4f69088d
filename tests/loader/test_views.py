"""Views, crops and padding, for self-supervised training and evaluation."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image

from clipfeed import Audio, Dataset, LatentCache, Stream, VideoLoader, read_clip
from clipfeed.errors import ClipfeedError, LeftOutWarning
from tests.loader.common import plain
from tests.media import write_video
from tests.servers import serve_http
from tests.sounds import write_sound


def only(source, **options):
    (batch,) = VideoLoader(source, **options)
    return {name: values[0] for name, values in batch.items()}


@pytest.mark.parametrize("suffix", ["mp4", "ts"])
@pytest.mark.parametrize("size", [(96, 64), (64, 96)])
def test_views_go_from_end_to_end_in_time_and_space(tmp_path, suffix, size):
    path = write_video(tmp_path / f"a.{suffix}", 40, *size)
    clip = only(path, sizes=[(64, 64)], frames=4, stride=2, views=(3, 3), columns=["crop", "times"])
    assert clip["frame_indices"][:, 0].tolist() == [0] * 3 + [17] * 3 + [33] * 3
    assert clip["times"].shape == (9, 4) and clip["crop"][:, :2].sum(1).tolist() == [0, 16, 32] * 3
    for view, frames, (left, top, _, _) in zip(
        clip["video"], clip["frame_indices"], clip["crop"].int(), strict=True
    ):
        assert torch.equal(view, read_clip(path, frames)[..., top : top + 64, left : left + 64])


@pytest.mark.parametrize("options", [{}, {"fps": 7}, {"sampling": "even"}])
def test_one_view_is_the_centre(tmp_path, options):
    path, options = write_video(tmp_path / "a.mp4", 41, 98, 64), options | {"sizes": [(32, 32)], "frames": 4}
    centre = only(path, start="center", **options)["video"]
    assert torch.equal(only(path, views=(1, 1), **options)["video"][0], centre)
    assert torch.equal(only(path, views=(1, 3), **options)["video"][1], centre)


def test_views_have_their_streams_however_they_are_read(tmp_path):
    (data := tmp_path / "data").mkdir()
    for name in "ab":
        write_sound(data / f"{name}.mp4", seconds=2)

    def make(source=data, **options):
        dataset = Dataset(source, streams={"same": Stream("video", offsets=[0])})
        return VideoLoader(dataset, sizes=[(16, 16)], frames=3, views=(2, 2), audio=Audio(8000), **options)

    (batch,) = make()
    assert torch.equal(batch["same"], batch["video"][:, :, :1]) and batch["audio"].shape == (2, 4, 1, 960)
    with ThreadPoolExecutor(2) as pool, serve_http(data) as server:
        for loader in (make(executor=pool), make(server.url), make(frame_cache=tmp_path / "frames")):
            assert plain(loader) == plain([batch])
    cache = LatentCache(tmp_path / "cache", make())
    cache.encode_clips(lambda given: {"latents": given["video"]}, encoder="e")
    assert torch.equal(next(iter(cache))["latents"], batch["video"])


@pytest.mark.parametrize("rival", [{"start": "head"}, {"random_crop": True}, {"clips_per_video": 2}])
def test_views_are_not_drawn(data, rival):
    with pytest.raises(ValueError, match=f"views.*{next(iter(rival))}"):
        VideoLoader(data, views=(2, 3), **rival)


@pytest.mark.parametrize(
    "options,frames,real",
    [
        ({}, [0, 1, 2, 3, 4, 5, 5, 5], 6),
        ({"stride": 2}, [0, 2, 4] + [5] * 5, 3),
        ({"fps": 10}, [0, 2] + [5] * 6, 3),
    ],
)
@pytest.mark.parametrize("in_range", [False, True])
def test_a_short_video_repeats_its_last_frame(tmp_path, options, frames, real, in_range):
    path = write_video(tmp_path / "a.mp4", 30 if in_range else 6)
    rows = [{"path": str(path), "a": 10, "b": 16}]
    source = Dataset(rows, segments=("a", "b"), segment_unit="frames") if in_range else path
    clip = only(source, sizes=[(64, 48)], frames=[8, 16], short="repeat", **options)
    assert (clip["frame_indices"] - 10 * in_range).tolist() == frames
    assert clip["is_pad"].tolist() == [False] * real + [True] * (8 - real)
    assert torch.equal(clip["video"], read_clip(path, clip["frame_indices"]))


def test_padding_is_silent_and_marked_in_every_dataset_and_in_a_cache(tmp_path):
    rows = [{"path": str(write_sound(tmp_path / "a.mp4", seconds=2)), "a": 0.4, "b": 0.56}]
    datasets = [Dataset(rows, segments=("a", "b"), short="repeat"), Dataset(tmp_path / "a.mp4")]
    loader = VideoLoader(datasets, sizes=[(16, 16)], frames=8, audio=Audio(8000), shuffle=False)
    cache = LatentCache(tmp_path / "cache", loader)
    cache.encode_clips(lambda batch: {"sound": batch["audio"]}, encoder="e")
    short, whole = cache
    assert short["is_pad"].sum() == 4 and not whole["is_pad"].any()
    assert short["sound"][..., :1280].any() and not short["sound"][..., 1280:].any()


def test_crop_ratio_stretches_a_box_of_another_aspect(tmp_path):
    ramp = np.stack([*np.meshgrid(np.arange(250), np.arange(200)), np.zeros((200, 250))], 2)
    Image.fromarray(ramp.astype(np.uint8)).save(path := tmp_path / "a.png")
    options = {"random_crop": True, "crop_scale": (0.3, 1), "crop_ratio": (0.5, 2), "columns": "crop"}
    (batch,) = VideoLoader(Dataset(path, repeats=200), sizes=[(64, 32)], batch_size=200, **options)
    left, top, width, height = batch["crop"].T
    ratios = (width / height / 2).log2()
    assert -1.03 < ratios.min() < -0.9 and 0.9 < ratios.max() < 1.03 and abs(ratios.mean()) < 0.15
    assert (left + width).max() <= 250.001 and (top + height).max() <= 200.001
    red, green = batch["video"][:, 0, 0].double(), batch["video"][:, 0, 1].double()
    assert (red[:, 0, 48] - (left + width * 48.5 / 64 - 0.5)).abs().max() < 1
    assert (green[:, 8, 0] - (top + height * 8.5 / 32 - 0.5)).abs().max() < 1


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize("turn", [1, 3, 6, 7])
def test_a_box_is_framed_as_if_it_were_the_picture(tmp_path, interpolation, turn):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (90, 90, 3), np.uint8))
    exif = Image.Exif()
    exif[0x112] = turn
    noise.save(whole := tmp_path / "whole.png", exif=exif)
    Image.fromarray(read_clip(whole, [0])[0, :, 11:41, 5:76].permute(1, 2, 0).numpy()).save(
        cut := tmp_path / "cut.png"
    )
    options = {"sizes": [(32, 16), (16, 16)], "frames": 1, "interpolation": interpolation, "columns": "crop"}
    clip, want = (
        only([{"path": str(whole), "crop": [5, 11, 71, 30]}], crop="crop", **options),
        only(cut, **options),
    )
    assert clip["video"].shape == (1, 3, 16, 32) and (clip["video"].int() - want["video"]).abs().max() <= 1
    assert clip["crop"].tolist() == pytest.approx((want["crop"] + torch.tensor([5, 11, 0, 0])).tolist())


@pytest.mark.parametrize(
    "cell", ["[9, 7, 32, 16]", "9,7,32,16", "(9.0, 7.0, 32.0, 16.0)", " 9 7 32 16", "9;7;32;16"]
)
def test_a_box_in_a_video_and_its_partner(tmp_path, cell):
    path, partner = write_video(tmp_path / "a.mp4", 9), write_video(tmp_path / "b.mp4", 9, seed=1)
    dataset = Dataset(
        [{"path": str(path), "box": cell, "c": str(partner)}], crop="box", streams={"other": "c"}
    )
    clip = only(dataset, max_pixels=9999, frames=9)
    for name, file in (("video", path), ("other", partner)):
        assert torch.equal(clip[name], read_clip(file, range(9))[..., 7:23, 9:41])


def test_proxies_and_caches_follow_the_box(tmp_path):
    path = write_video(tmp_path / "a.mp4", 9, 256, 192)

    def make(box, **options):
        return VideoLoader(
            [{"path": str(path), "box": box}], crop="box", sizes=[(64, 48)], frames=9, **options
        )

    exact, near = (
        next(iter(make([64, 32, 128, 96], **x)))["video"] for x in ({}, {"proxies": tmp_path / "p"})
    )
    assert (exact.float() - near).abs().mean() < 6
    for box, encoded in (([0, 0, 128, 96], 1), ([2, 0, 128, 96], 1), ("0 0 128 96", 0)):
        cache = LatentCache(tmp_path / "cache", make(box))
        assert cache.encode_clips(lambda batch: {"x": batch["video"]}, encoder="e") == encoded
    with pytest.raises(ValueError, match=r"frame_cache.*crop"):
        make(None, frame_cache=tmp_path / "frames")


def test_boxes_that_are_empty_outside_or_unreadable(data):
    def make(*boxes):
        rows = [{"path": str(data / f"0{i}.mp4"), "box": box} for i, box in enumerate(boxes)]
        return VideoLoader(rows, crop="box", max_pixels=9999, frames=1)

    with pytest.warns(LeftOutWarning, match=r"01\.mp4: its picture is 64x48.*cannot be 8, 8, 64, 48"):
        assert make(None, [8, 8, 64, 48]).buckets == [(64, 48, 1)]
    with pytest.raises(ClipfeedError, match=r"01\.mp4, '1,2,3' is no box"):
        make("", "1,2,3")
    with pytest.raises(ClipfeedError, match="in pixels"):
        make([0.1, 0.1, 0.5, 0.5])


def test_a_rate_chooses_the_length_of_an_even_clip(tmp_path):
    options = {"sizes": [(16, 16)], "frames": range(2, 9), "fps": 2, "sampling": "even", "start": "center"}
    for frames, count in ((3, 2), (74, 5), (75, 6), (200, 8)):
        got = only(write_video(tmp_path / f"{frames}.mp4", frames, 32, 32), **options)["frame_indices"]
        assert len(got) == count and abs(got - (np.arange(count) + 0.5) * frames / count).max() <= 1.5
    sound = only(write_sound(tmp_path / "s.mp4", seconds=2), **options, audio=Audio(8000))["audio"]
    assert sound.shape == (1, 16000)
