import av
import numpy as np
import pytest
import torch

from clipfeed import ClipfeedError, VideoError, read_clip
from clipfeed._native import media
from clipfeed.video.containers import open_video
from clipfeed.video.decoders import choice, cuda, decord, decord_library, libavcodec
from clipfeed.video.image import image_of
from tests.media import pictures, write_video
from tests.video.boxes import set_matrix
from tests.video.test_pixels import draw, yuv_noise


@pytest.mark.parametrize("matrix,full_range", [(1, False), (1, True), (6, True), (9, False), (2, False)])
def test_decords_colour_assumption_is_corrected(matrix, full_range):
    frame = av.VideoFrame.from_ndarray(next(pictures(1, 64, 48)) // 2 + 64).reformat(format="yuv444p")

    def as_rgb(matrix, full_range):
        frame.colorspace, frame.color_range = matrix, 2 if full_range else 1
        return torch.from_numpy(frame.to_ndarray(format="rgb24"))

    corrected = cuda.correct_colour(as_rgb(6, False), media.Colour(2, 2, matrix, full_range))
    assert (corrected.float() - as_rgb(matrix, full_range)).abs().max() < 1.5


def test_decords_pictures_pass_by_dlpack_and_outlive_their_reader(made):
    with open_video(made("plain.mp4")) as video:
        (part,) = media.plan_slices(video.track, video.reader, [3, 5, 9])
        stream = decord.open_slice(video.track, video.reader, part, gpu=None)
        taken, _untaken, last = map(stream.dlpack, part.wanted)
        stream.finish()
        stream.close()
    pictures = torch.stack([torch.from_dlpack(taken), torch.from_dlpack(last)])
    assert torch.equal(pictures.permute(0, 3, 1, 2), read_clip(made("plain.mp4"), [3, 9]))


def test_a_gpus_nv12_gives_the_cpus_pixels():
    frame = yuv_noise(64, 48, matrix=1, color_range=2)
    assert torch.equal(draw(image_of(frame.reformat(format="nv12")), 32, 32), draw(image_of(frame), 32, 32))


def test_without_a_gpu_the_error_says_so(made, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(ClipfeedError, match="torch finds no GPU") as caught:
        read_clip(made("plain.mp4"), [0], device="cuda")
    assert not isinstance(caught.value, VideoError)  # so that no loader skips it as a bad sample


def test_a_forked_worker_is_told_to_spawn(made, monkeypatch):
    monkeypatch.setattr(torch.cuda, "_is_in_bad_fork", lambda: True)
    with pytest.raises(ClipfeedError, match=r"forked worker.*spawn"):
        read_clip(made("plain.mp4"), [0], device="cuda")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_each_missing_decoder_is_named(monkeypatch):
    monkeypatch.setattr(choice, "resolve_device", lambda device: device)
    gpu = torch.device("cuda", 0)
    assert not decord_library.has_cuda()
    with pytest.raises(ClipfeedError, match="decord was built without CUDA"):
        choice.DecodeOptions(decoder="decord", device=gpu)
    with pytest.raises(ClipfeedError, match=r"PyAV's CUDA decoder, or a CUDA build of decord.*but PyAV"):
        libavcodec.hardware(0)


@pytest.mark.gpu
@pytest.mark.parametrize("decoder", ["auto", "pyav", "decord"])
@pytest.mark.parametrize(
    "options", [{}, {"params": "open-gop=1"}, {"colorspace": 1, "color_range": 2}, {"codec": "libx265"}]
)
def test_the_gpu_gives_the_cpus_frames(tmp_path, decoder, options):
    if decoder == "decord" and not decord_library.has_cuda():
        pytest.skip("needs a CUDA build of decord")
    path = set_matrix(write_video(tmp_path / "a.mp4", 40, 320, 256, **options), 0, 1, -1, 0)
    want = read_clip(path, range(40), width=128, height=96, flip=True).float()
    for frames in ([0], range(10, 27), [39, 25, 25, 3]):
        clip = read_clip(path, frames, width=128, height=96, flip=True, device="cuda", decoder=decoder)
        assert clip.is_cuda
        errors = (clip.cpu()[:, None] - want).abs().mean((2, 3, 4))
        assert np.array_equal(errors.argmin(1), frames) and errors.min(1).values.max() < 3
