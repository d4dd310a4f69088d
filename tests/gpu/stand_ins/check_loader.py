import pytest
import torch
from torch.utils._pytree import tree_map_only
from torch.utils.data import DataLoader

from clipfeed import Dataset, LatentCache, Stream
from clipfeed.errors import DeviceError
from clipfeed.media.writer import ClipWriter
from tests.cache.encoders import check_against, keep
from tests.loader.common import loader_of, plain
from tests.media import write_video

pytestmark = pytest.mark.filterwarnings(
    "error", "ignore::DeprecationWarning:tests", "ignore:.* samples have no caption"
)
OPTIONS = {"interpolation": "bicubic", "random_crop": True, "dtype": torch.float16, "normalize": (0.4, 0.3)}


@pytest.fixture
def data(driver, tmp_path):
    for i in range(6):
        driver.learn(write_video(tmp_path / f"{i}.mp4", 20, seed=i))
    return tmp_path


def through_torch(loader):
    return DataLoader(loader.dataset, batch_sampler=loader.batch_sampler, collate_fn=loader.collate_fn)


@pytest.mark.parametrize("batches", [iter, through_torch])
def test_each_pass_takes_the_gpu_that_is_current_when_it_begins(data, driver, cuda, batches):
    loader, want = loader_of(data, device="cuda", **OPTIONS), loader_of(data, **OPTIONS)
    for index in (1, 0):
        cuda.set_device(index)
        pass_ = iter(batches(loader))
        got = [next(pass_)]
        cuda.set_device(1 - index)
        cuda.allocated.clear()
        assert plain([*got, *pass_]) == plain(want)
        assert set(cuda.allocated) == {index}
    assert driver.decoders and not driver.downloads and not loader.stats.decoded_on_cpu


def test_what_was_read_ahead_on_another_gpu_is_dropped(data, cuda):
    loader = loader_of(data, device="cuda")
    list(loader)
    cuda.set_device(1)
    assert all(cuda.index_of(batch["video"]) == 1 for batch in loader)


@pytest.mark.parametrize("transform", [None, lambda sample, _: sample | {"video": sample["video"]}])
def test_the_trainers_stream_waits_for_the_workers(data, cuda, monkeypatch, transform):
    write, written = ClipWriter.write, []

    def watched(self, frames, picture):
        if isinstance(picture, torch.Tensor):
            written.append(stream := cuda.current_stream())
            stream.after.update(frames)
        write(self, frames, picture)

    monkeypatch.setattr(ClipWriter, "write", watched)
    with cuda.stream(trainer := cuda.Stream(torch.device("cuda", 0))):
        for batch in loader_of(data, device="cuda", transform=transform):
            assert set(batch["frame_indices"].flatten().tolist()) <= trainer.after
            assert transform or batch["video"].data_ptr() in trainer.holds
            trainer.after.clear()
    assert written and not {trainer, cuda.default_stream()} & set(written)


def test_clips_from_the_cpu_are_counted_and_nothing_is_replaced(data, driver):
    write_video(data / "deep.mp4", 20, pix_fmt="yuv420p10le")
    loader, before = loader_of(data, device="cuda", num_workers=0, batch_size=1), driver.live_decoders
    with pytest.warns(UserWarning, match="deep.mp4 is not decoded on cuda:0") as warnings:
        keys = [key for _ in range(2) for batch in loader for key in batch["key"]]
    assert len(warnings) == 1 and not loader.stats.failures
    assert loader.stats.decoded_on_cpu == sum("deep" in key for key in keys) == 2
    assert driver.decoders and driver.live_decoders == before  # a pass that stops closes them


def test_a_failing_driver_stops_the_pass(data, driver):
    driver.lacks_device = True
    loader = loader_of(data, device="cuda")
    with pytest.raises(DeviceError, match="cannot decode"):
        next(iter(loader))
    assert not loader.stats.failures


@pytest.mark.parametrize(
    "options",
    [
        {"views": (2, 3), "random_crop": False},
        {"batch_size": None, "sizes": None, "max_pixels": 2048, "pack": True, "max_tokens": 40},
        {"start": "every", "hop": 5, "columns": ["crop", "flip", "times"], "random_flip": True},
        {"frames": 25, "short": "repeat", "crop_scale": (0.5, 1), "crop_ratio": (0.8, 1.2)},
        {"crop": "box"},
    ],
    ids=lambda options: "-".join(options),
)
@pytest.mark.parametrize("streams", [None, {"other": "other", "before": Stream("video", offsets=[-0.2])}])
def test_the_options_give_what_the_cpu_does(data, driver, options, streams):
    rows = [
        {"path": f"{data}/{i}.mp4", "other": f"{data}/{5 - i}.mp4", "text": "x", "box": [4, 2, 50, 40]}
        for i in range(3)
    ]
    dataset = Dataset(rows, streams=streams)
    loader = loader_of(dataset, device="cuda", **OPTIONS | options)
    for got, want in zip(loader, loader_of(dataset, **OPTIONS | options), strict=True):
        assert (got.pop("key"), got.pop("text")) == (want.pop("key"), want.pop("text"))
        assert tree_map_only(torch.Tensor, lambda x: x.tolist(), got) == tree_map_only(
            torch.Tensor, lambda x: x.tolist(), want
        )
    assert driver.decoders and not driver.downloads and not loader.stats.decoded_on_cpu


def test_a_cache_is_filled_from_the_gpu(data, tmp_path):
    cache = LatentCache(tmp_path / "cache", loader_of(data, device="cuda", **OPTIONS))
    assert cache.encode_clips(keep, encoder="vae") == 6
    check_against(cache, loader_of(data, **OPTIONS))
