"""The loader's options for windows and pixels."""

import pytest
import torch

from clipfeed import bucket_lengths, read_clip
from clipfeed.loader.clips import ClipReader
from tests.dataset.common import clips_of, loader_of


@pytest.fixture
def source(listed):
    return listed([{"path": f"{i}.mp4", "text": "x"} for i in range(6)])


@pytest.mark.parametrize("options, step", [({}, 1), ({"stride": 2}, 2), ({"fps": 12.5}, 2)])
def test_tiles_cover_each_video_once_on_all_ranks(source, options, step):
    loaders = [
        loader_of(source, start="tile", batch_size=2, rank=i, world_size=2, **options) for i in range(2)
    ]
    found = [clip for loader in loaders for clip in clips_of(loader, "key", "frame_indices", "video")]
    assert sorted(clip[:2] for clip in found) == [
        (f"{i}.mp4", tuple(range(first, first + 5 * step, step)))
        for i in range(6)
        for first in range(0, 10 + 7 * i - 4 * step, 5 * step)
    ]
    for key, frames, clip in found:
        assert torch.equal(clip, read_clip(source.parent / key, frames, width=16, height=16))


def test_a_videos_tiles_are_decoded_together(source, monkeypatch):
    passes, begin = [], ClipReader.begin
    monkeypatch.setattr(ClipReader, "begin", lambda *arguments: passes.append(1) or begin(*arguments))
    assert len(clips_of(loader_of(source, start="tile", batch_size=2, num_workers=0), "key")) == 31
    assert len(passes) <= 6 + 1  # one tile is left over, and the video cut between the slots is read once


def test_even_sampling_repeats_the_frames_of_a_short_video(source):
    def frames(**options):
        return dict(
            clips_of(loader_of(source, sampling="even", frames=[1, 15], **options), "key", "frame_indices")
        )

    head, center, random = frames(start="head"), frames(start="center"), frames()
    assert head["0.mp4"] == random["0.mp4"] == (0, 0, 1, 2, 2, 3, 4, 4, 5, 6, 6, 7, 8, 8, 9)
    assert (head["5.mp4"], center["5.mp4"]) == (tuple(range(0, 45, 3)), tuple(range(1, 45, 3)))
    assert [x // 3 for x in random["5.mp4"]] == list(range(15)) and len({x % 3 for x in random["5.mp4"]}) == 3


@pytest.mark.parametrize("cached", [False, True])
def test_the_filter_and_the_normalisation_are_those_of_read_clip(source, cached):
    options = {"interpolation": "lanczos", "dtype": torch.float32, "normalize": ([0.4, 0.5, 0.6], 0.2)}
    cache = {"frame_cache": source.parent / "cache"} if cached else {}
    list(loader_of(source, **cache))  # entries of another filter must not be used
    for key, frames, clip in clips_of(loader_of(source, **options, **cache), "key", "frame_indices", "video"):
        assert torch.equal(clip, read_clip(source.parent / key, frames, width=16, height=16, **options))


def test_crop_scale_gives_a_part_of_that_area(videos):
    loader = loader_of(videos / "long.mp4", random_crop=True, crop_scale=(0.25, 0.25), clips_per_video=4)
    for frames, clip in clips_of(loader, "frame_indices", "video"):
        parts = read_clip(videos / "long.mp4", frames).unfold(2, 16, 1).unfold(3, 16, 1)
        assert (parts == clip[:, :, None, None]).all(5).all(4).all(1).all(0).any()


@pytest.mark.parametrize(
    "options",
    [
        {"fps": 5, "stride": 2},
        {"sampling": "even", "stride": 5},
        {"sampling": "even", "short": "repeat"},
        {"crop_ratio": (1, 2)},
        {"sampling": "even", "start": "tile"},
        {"start": "tile", "clips_per_video": 2},
        {"crop_scale": (0.5, 1)},
        {"crop_scale": (1, 0.5), "random_crop": True},
        {"caption_dropout": 10},
    ],
)
def test_options_that_contradict_each_other_are_refused(source, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        loader_of(source, **options)


def test_lengths_with_an_offset():
    assert bucket_lengths(40, 17, offset=5) == [5, 22, 39] and bucket_lengths(16, 8, offset=0) == [8, 16]
