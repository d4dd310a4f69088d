"""Finding the GPU, and the tests that need a real one."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch

from clipfeed import ClipfeedError, VideoError, probe, read_clip
from clipfeed.errors import DeviceError
from clipfeed.media.decoders import decord_library
from clipfeed.media.decoders.gpu import counting_cpu_clips
from clipfeed.media.decoders.options import DecodeOptions
from tests.media import write_video
from tests.video.boxes import set_matrix
from tests.video.kinds import KINDS

read = partial(read_clip, width=128, height=96, flip=True, interpolation="bicubic")


def test_without_a_gpu_the_error_says_so(made, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(ClipfeedError, match="torch finds no GPU") as caught:
        read_clip(made("plain.mp4"), [0], device="cuda")
    assert not isinstance(caught.value, VideoError)  # so that no loader skips it as a bad sample


def test_a_forked_worker_is_told_to_spawn(made, monkeypatch):
    monkeypatch.setattr(torch.cuda, "_is_in_bad_fork", lambda: True)
    with pytest.raises(ClipfeedError, match=r"forked worker.*spawn"):
        read_clip(made("plain.mp4"), [0], device="cuda")


def test_a_decord_without_cuda_is_named(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(decord_library, "has_cuda", lambda: False)
    with pytest.raises(DeviceError, match="decord was built without CUDA"):
        DecodeOptions(decoder="decord", device="cuda")


@pytest.mark.gpu
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"params": "open-gop=1"},
        {"colorspace": 1, "color_range": 2},
        {"codec": "libx265"},
        {"codec": "libvpx-vp9"},
    ],
)
def test_pyav_gives_the_cpus_frames_to_the_bit(tmp_path, options):
    path = set_matrix(write_video(tmp_path / "a.mp4", 40, 320, 256, **options), 0, 1, -1, 0)
    for frames in ([0], range(10, 27), [39, 25, 25, 3]):
        with counting_cpu_clips(lambda _: pytest.fail("the CPU decoded it")):
            clip = read(path, frames, device="cuda", decoder="pyav")
        assert clip.is_cuda and torch.equal(clip.cpu(), read(path, frames))


@pytest.mark.gpu
def test_decord_gives_the_cpus_frames(tmp_path):
    if not decord_library.has_cuda():
        pytest.skip("needs a CUDA build of decord")
    path = write_video(tmp_path / "a.mp4", 40, 320, 256)
    want = read(path, range(40)).float()
    for frames in ([0], list(range(10, 27)), [39, 25, 25, 3]):
        errors = (
            (read(path, frames, device="cuda", decoder="decord").cpu()[:, None] - want).abs().mean((2, 3, 4))
        )
        assert errors.argmin(1).tolist() == frames and errors.amin(1).max() < 3


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:.* is not decoded on")
@pytest.mark.parametrize("name", KINDS)
def test_every_kind_of_file_reaches_the_gpu(made, name):
    frames = range(probe(made(name)).num_frames)[::-3]
    assert (read(made(name), frames, device="cuda").cpu().float() - read(made(name), frames)).abs().mean() < 3


@pytest.mark.gpu
def test_threads_on_their_own_streams_beside_a_busy_trainer(tmp_path):
    paths = [
        write_video(tmp_path / f"{i}.mp4", 40, 640, 360, seed=i, params=f"crf={18 + i}") for i in range(4)
    ]
    clips = [(paths[i % 4], range(i % 23, i % 23 + 17)) for i in range(100)]

    def on_a_stream(clip):
        with torch.cuda.stream(torch.cuda.Stream()):
            return read(*clip, device="cuda", decoder="pyav").cpu()

    load = torch.rand(4096, 4096, device="cuda")
    with ThreadPoolExecutor(4) as pool:
        for clip, got in zip(clips, pool.map(on_a_stream, clips), strict=True):
            torch.mm(load, load)
            assert torch.equal(got, read(*clip))
