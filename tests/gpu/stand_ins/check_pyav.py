import gc
import os
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import av
import pytest
import torch
from av.codec.hwaccel import HWAccel

from clipfeed import VideoError, read_clip
from clipfeed.errors import DeviceError
from clipfeed.media.decoders import sessions
from tests.media import write_video
from tests.video.kinds import av1, hevc, vp9
from tests.video.test_concealment import cut_picture

pytestmark = pytest.mark.filterwarnings("error", "ignore::DeprecationWarning:tests")
read = partial(read_clip, width=40, height=24, interpolation="bicubic")  # which is the CPU's to the bit
on_gpu = partial(read, device="cuda")
on_cpu = partial(pytest.warns, UserWarning, match="is not decoded on cuda:0")


def test_the_counts_see_what_plain_pyav_does(driver, made):
    with av.open(str(driver.learn(made("plain.mp4"))), hwaccel=HWAccel("cuda", "0", False)) as container:
        assert len(list(container.decode(video=0))) == 40
    assert (driver.contexts, driver.decoders, driver.pictures, driver.downloads) == (1, 1, 40, 2 * 40)


@pytest.mark.parametrize("threads", [1, 3])
def test_100_clips_make_no_context_download_nothing_and_share_decoders(driver, tmp_path, threads):
    """The videos have one format, but parameter sets of their own."""
    paths = [
        driver.learn(
            write_video(tmp_path / f"{i}.mp4", 40, fps=20 + i, seed=i, params=f"crf={18 + i}:cabac={i % 2}")
        )
        for i in range(5)
    ]
    draw = random.Random(0)
    clips = [(draw.choice(paths), range(start := draw.randrange(34), start + 6)) for _ in range(100)]
    with ThreadPoolExecutor(threads) as pool:
        for clip, got in zip(clips, pool.map(on_gpu, *zip(*clips, strict=True)), strict=True):
            assert torch.equal(got, read(*clip))
    assert driver.pictures > 600 and driver.contexts == driver.downloads == 0
    assert driver.decoders <= threads + 1  # one is the self-check's


@pytest.mark.parametrize(
    "name",
    [
        "hevc.mp4",
        "hevc.ts",
        "vp8.webm",
        "vp9.webm",
        "h264.flv",
        "bt709_full.mp4",
        "cropped.mp4",
        "quarter_turn.mp4",
    ],
)
def test_formats_that_stay_on_the_device_with_one_decoder(driver, made, name):
    path = driver.learn(made(name))
    for frames in ([0], range(10, 27), [39, 25, 25, 3], [0]):
        assert torch.equal(on_gpu(path, frames), read(path, frames))
    assert (driver.decoders, driver.downloads) == (2, 0)


@pytest.mark.parametrize("name", ["open_gop.mp4", "no_display_times.mp4", "h264.ts"])
def test_slices_that_need_a_flush(driver, made, name):
    driver.learn(made("plain.mp4"))  # the one without display times has the same packets
    path = made(name) if name.startswith("no_") else driver.learn(made(name))
    for frames in ([0], range(10, 27), [39, 25, 25, 3]):
        assert torch.equal(on_gpu(path, frames), read(path, frames))


def test_ten_bits_stay_on_the_device(driver, tmp_path):
    path = driver.learn(hevc(tmp_path / "a.mp4", pix_fmt="yuv420p10le", colorspace=9))
    errors = (on_gpu(path, [3])[0].float() - read(path, [2, 3, 4])).abs().mean((1, 2, 3))
    assert errors[1] < 3 < errors[::2].min()  # for these the CPU interpolates the chroma


def test_av1_where_the_device_has_it(driver, tmp_path):
    driver.has_av1 = True
    path = driver.learn(av1(tmp_path / "a.mp4", options={"preset": "12", "svtav1-params": "pred-struct=1"}))
    for frames in ([3, 4], [30]):
        assert torch.equal(on_gpu(path, frames), read(path, frames))
    assert driver.decoders == 2


def test_a_video_that_needs_more_surfaces_gets_a_new_decoder(driver, tmp_path):
    for refs in (1, 16):
        path = driver.learn(write_video(tmp_path / f"{refs}.mp4", 30, gop=30, params=f"bframes=0:ref={refs}"))
        assert torch.equal(on_gpu(path, [29]), read(path, [29]))
    assert driver.decoders == 3


def test_idle_decoders_are_bounded(driver, tmp_path, monkeypatch):
    monkeypatch.setattr(sessions, "_MOST_IDLE", 2)
    before = driver.live_decoders
    for width in (48, 64, 80, 96):
        on_gpu(driver.learn(vp9(tmp_path / f"{width}.webm", frames=2, width=width)), [1])
    assert driver.live_decoders == before + 2
    sessions.close_idle()
    assert driver.live_decoders == before


@pytest.mark.parametrize("name", ["av1.mp4", "10bit.mp4", "tiny.mp4"])
def test_a_format_that_the_device_lacks(made, name):
    with pytest.raises(DeviceError, match=rf"{name} is not decoded on cuda:0, as the device lacks"):
        on_gpu(made(name), [5], decoder="pyav")
    for warns in (on_cpu(), nullcontext()):
        with warns:
            assert torch.equal(on_gpu(made(name), [5, 9]), read(made(name), [5, 9]))


@pytest.mark.parametrize(
    "name",
    [
        "animation.gif",
        "bare.h264",
        "mpeg4.mp4",
        "interlaced.mp4",
        "grey.mp4",
        "cropped_top.mp4",
        "vp9_odd.mp4",
    ],
)
def test_what_the_device_would_get_wrong_goes_to_the_cpu(driver, made, name):
    path = driver.learn(made(name)) if name.endswith(".mp4") else made(name)
    options = {"decoder": "pyav", "dtype": torch.bfloat16, "layout": "CTHW", "normalize": (0.4, 0.2)}
    with on_cpu():
        assert torch.equal(on_gpu(path, [5, 9], **options), read(path, [5, 9], **options))


def test_stills_and_strict_reading_are_the_cpus(driver, made):
    assert torch.equal(on_gpu(made("still.jpg"), [0, 0]), read(made("still.jpg"), [0, 0]))
    with on_cpu():
        on_gpu(made("plain.mp4"), [0], strict=True)
    assert not driver.decoders


@pytest.mark.parametrize("decoder", ["auto", "pyav"])
def test_damage_that_the_device_refuses_is_the_videos_fault(driver, made, decoder):
    path = driver.learn(made("baseline.mp4"))
    with pytest.raises(VideoError, match="damaged"):
        on_gpu(cut_picture(path, 13), [14], decoder=decoder)
    assert torch.equal(on_gpu(path, [14]), read(path, [14]))


def test_a_full_device(driver, made):
    on_gpu(driver.learn(made("plain.mp4")), [0])
    driver.lacks_memory = True
    with on_cpu():
        assert torch.equal(on_gpu(made("hevc.mp4"), [7]), read(made("hevc.mp4"), [7]))


@pytest.mark.parametrize("name", ["plain.mp4", "av1.mp4"])
@pytest.mark.parametrize("fault", ["lacks_device", "lacks_memory"])
def test_a_driver_that_fails_is_no_fault_of_the_video(driver, made, name, fault):
    setattr(driver, fault, True)
    with pytest.raises(DeviceError, match="pyav decoder on cuda:0 cannot decode a generated"):
        on_gpu(made(name), [0])


def test_a_missing_libnvcuvid(driver, made):
    path, library = driver.learn(made("plain.mp4")), Path(os.environ["STAND_INS"], "libnvcuvid.so.1")
    gc.collect()  # FFmpeg unloads it with its last decoder
    hidden = library.rename(library.with_name("hidden"))
    library.touch()  # or a real one further down the search path would be found
    try:
        with pytest.raises(DeviceError, match=r"libnvcuvid.*NVIDIA_DRIVER_CAPABILITIES"):
            on_gpu(path, [0])
    finally:
        hidden.replace(library)
    assert torch.equal(on_gpu(path, [0]), read(path, [0]))


@pytest.mark.parametrize("fault", ["one frame late", "swapped colours"])
def test_wrong_pictures_fail_the_self_check(driver, made, fault):
    packets, surfaces = zip(*driver.known, strict=True)
    if fault == "one frame late":
        surfaces = surfaces[:12] + surfaces[11:-1]  # only once the decoder is reused
    else:
        surfaces = [(y, pairs.view("u2").byteswap().view("u1")) for y, pairs in surfaces]
    driver.known = list(zip(packets, surfaces, strict=True))
    with pytest.raises(DeviceError, match="other pictures than the CPU"):
        on_gpu(driver.learn(made("plain.mp4")), [0])


def test_the_self_check_runs_once_for_each_gpu(driver, cuda, made):
    path, counts = driver.learn(made("all_intra.mp4")), []
    for device in ("cuda", "cuda:0", "cuda:1", "cuda:1"):
        driver.pictures = 0
        on_gpu(path, [0], device=device)
        counts.append(driver.pictures)
    assert counts[0] == counts[2] > counts[1] == counts[3] == 1
    assert cuda.allocated == [0, 0, 0, 1, 1, 1]
    with pytest.raises(DeviceError, match="there is no cuda:2"):
        on_gpu(path, [0], device="cuda:2")
