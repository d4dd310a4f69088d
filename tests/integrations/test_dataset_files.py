"""The dataset files of musubi-tuner and diffusion-pipe. The values are those of their own dataset classes."""

import json
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner
from PIL import Image

from clipfeed import LatentCache, VideoLoader, read_clip
from clipfeed.cli import main
from tests.media import write_image, write_video

pytestmark = pytest.mark.filterwarnings("ignore:.*were left out")
VIDEOS = '[[datasets]]\nvideo_directory = "videos"\nresolution = [64, 48]\n'
DIRECTORY = "\n[[directory]]\npath = 'videos'\n"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("videos/more", "images", "control", "masks", "settings"):
        Path(folder).mkdir(parents=True)
    for name, shape in {"a": (30, 128, 96), "b": (12, 48, 96), "more/c": (30, 64, 48)}.items():
        write_video(Path(f"videos/{name}.mp4"), *shape).with_suffix(".txt").write_text(f" {name}\n")
    Image.new("RGB", (50, 40)).save("images/small.png")
    Path("images/small.txt").write_text("small")


def load(text, model="wan", **overrides):
    Path("settings/dataset.toml").write_text(text)
    return VideoLoader.from_config("settings/dataset.toml", model=model, **overrides)


def clips(loader, *names):
    return sorted((row for batch in loader for row in zip(*(batch[x] for x in names), strict=True)), key=str)


def windows(loader):
    return sorted((key, int(x[0]), len(x)) for key, x in clips(loader, "key", "frame_indices"))


@pytest.mark.parametrize(
    "settings,of_a,of_b",
    [
        ("target_frames = [1, 15, 45]", [(0, 1), (0, 13)], [(0, 1)]),
        ('target_frames = [13]\nframe_extraction = "chunk"', [(0, 13), (13, 13)], []),
        ('target_frames = [9]\nframe_extraction = "slide"\nframe_stride = 11', [(0, 9), (11, 9)], [(0, 9)]),
        ('target_frames = [29]\nframe_extraction = "uniform"\nframe_sample = 4', [(0, 29), (1, 29)], []),
        ('frame_extraction = "full"\nmax_frames = 20\nnum_repeats = 2', [(0, 17)] * 2, [(0, 9)] * 2),
        (
            'target_frames = [5]\nframe_extraction = "chunk"\nsource_fps = 32.0',
            [(0, 5), (10, 5), (20, 5)],
            [(0, 5)],
        ),
    ],
)
def test_musubis_windows(settings, of_a, of_b):
    loader = load(VIDEOS + settings)
    assert windows(loader) == [("a.mp4", *x) for x in of_a] + [("b.mp4", *x) for x in of_b]
    assert [x.key for x in loader.left_out] == ([] if of_b else ["b.mp4"])


@pytest.mark.parametrize(
    "settings,size",
    [
        ("", (96, 64)),
        ("enable_bucket = true", (80, 64)),
        ("enable_bucket = true\nbucket_no_upscale = true", (48, 32)),
    ],
)
def test_musubis_sizes_of_images(settings, size):
    loader = load(f'[general]\nresolution = [96, 64]\n{settings}\n[[datasets]]\nimage_directory = "images"')
    assert loader.buckets == [(*size, 1)]


def test_musubis_controls_captions_and_lists():
    for name in "ab":
        write_video(Path(f"control/{name}.mkv"), 7, seed=3)
        Path(f"videos/{name}.cap").write_text("other")
    rows = [{"video_path": "videos/a.mp4", "caption": "listed", "control_path": "control/a.mkv"}]
    Path("list.jsonl").write_text("\n".join(map(json.dumps, rows)))
    text = VIDEOS + 'control_directory = "control"\ncaption_extension = ".cap"\ntarget_frames = [9]\n'
    text += '[[datasets]]\nvideo_jsonl_file = "list.jsonl"\nresolution = [64, 48]\ntarget_frames = [9]'
    found = clips(load(text, caption_prefix="ohwx, "), "text", "control")
    assert [text for text, _ in found] == ["ohwx, listed", "ohwx, other", "ohwx, other"]
    assert torch.equal(found[0][1], read_clip("control/a.mkv", [0, 1, 2, 3, 4, 5, 6, 6, 6]))


def test_diffusion_pipes_resolutions_aspects_and_rate():
    text = "resolutions = [64, [128, 72]]\nenable_ar_bucket = true\nar_buckets = [[1, 2], 1.3]\n"
    text += "frame_buckets = [6, 19]"
    found = clips(load(text + DIRECTORY + "caption_prefix = 'x '"), "text", "video", "frame_indices")
    shapes = sorted((text, *clip.shape[:1], *clip.shape[:1:-1]) for text, clip, _ in found)
    assert shapes == [("x a", 17, 80, 64), ("x a", 17, 112, 80), ("x b", 5, 48, 96), ("x b", 5, 64, 128)]
    assert found[-1][2].tolist() == [0, 1, 3, 5, 7]


def test_diffusion_pipes_size_buckets_listed_captions_and_red_masks():
    Path("videos/captions.json").write_text(json.dumps({"a.mp4": ["one", "two"]}))
    Image.new("RGBA", (128, 96), (51, 200, 200, 0)).save("masks/a.png")
    text = (
        "size_buckets = [[64, 32, 1], [64, 48, 5], [32, 64, 9], [32, 96, 33]]"
        + DIRECTORY
        + "mask_path = 'masks'"
    )
    loader = load(text, dtype=torch.float32)
    found = clips(loader, "text", "mask")
    assert [(text, mask.shape) for text, mask in found] == [(x, (5, 1, 48, 64)) for x in ("one", "two")]
    assert found[0][1].unique().tolist() == pytest.approx([0.2]) and "no caption" in loader.left_out[0].reason


@pytest.mark.parametrize(
    "text,overrides,message",
    [
        (VIDEOS, {"model": None}, "musubi-tuner.*model="),
        (VIDEOS, {"model": "sora"}, "model must be one of"),
        (VIDEOS, {"frames": 9}, "leave out frames"),
        (VIDEOS + "target_frame = [9]", {}, "did you mean 'target_frames'"),
        (VIDEOS + 'frame_extraction = "tail"', {}, "frame_extraction must be"),
        (VIDEOS.replace("videos", "../videos"), {}, "no folder when seen from"),
        (
            '[[datasets]]\nimage_directory = "images"\nmultiple_target = true',
            {},
            "multiple_target.*not supported",
        ),
        ("resolutions = [64]" + DIRECTORY + "shuffle_tags = true", {}, "shuffle_tags.*not supported"),
        ("resolutions = [64]\nsubsample_ratio = 0.5" + DIRECTORY, {}, "subsample_ratio.*not supported"),
        ("frame_buckets = [1]" + DIRECTORY, {}, "resolutions must be"),
        (
            'frames = 16\n[[datasets]]\nsource = "../videos"',
            {},
            r"wan needs lengths of 4k \+ 1 frames, not 16",
        ),
        ('[[datasets]]\nsource = "../videos"\nsizes = [[48, 64]]', {"model": "LTX-Video"}, "multiples of 32"),
    ],
)
def test_mistakes_name_the_file_and_the_key(text, overrides, message):
    with pytest.raises(ValueError, match=rf"dataset\.toml.*{message}"):
        load(text, **overrides)


def test_a_model_gives_our_own_file_its_rate_and_the_command_takes_it():
    loader = load(
        'model = "cogvideox"\nframes = 9\nstart = "head"\n[[datasets]]\nsource = "../videos/a.mp4"', None
    )
    assert next(iter(loader))["frame_indices"].tolist() == [[0, 3, 6, 9, 12, 16, 19, 22, 25]]
    load(VIDEOS + "target_frames = [1, 9]")
    plan = CliRunner().invoke(main, ["plan", "settings/dataset.toml", "--model", "wan", "--json"])
    assert json.loads(plan.stdout)["clips"] == 4


def test_a_prefix_goes_before_every_caption_that_is_not_dropped_also_in_a_cache():
    write_image(Path("videos/none.png"))
    loader = VideoLoader("videos", frames=1, clips_per_video=20, caption_dropout=0.5, caption_prefix="x ")
    cache, asked = LatentCache("cache", loader), []
    cache.encode_clips(lambda batch: {"x": batch["frame_indices"]}, encoder="e")
    cache.encode_captions(
        lambda texts: asked.extend(texts) or [{"t": torch.ones(1)} for _ in texts], encoder="e"
    )
    assert {text for (text,) in clips(cache, "text")} == set(asked) == {"", "x ", "x a", "x b", "x more/c"}
