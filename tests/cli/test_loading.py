"""`clipfeed plan` and `clipfeed bench`."""

import base64
import inspect
import json
import re

import pytest
from click.testing import CliRunner

from clipfeed import Dataset, VideoLoader, build_index, probe
from clipfeed.cli import main
from clipfeed.cli._advice import advise
from clipfeed.loader.options import LoaderOptions
from clipfeed.loader.pipeline import Pipeline
from tests.media import write_image, write_video

BUCKETS = ["--sizes", "96x48,24x32", "--frames", "1,9", "--batch-size", "2"]


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "data"
    folder.mkdir()
    for name, frames in (("long", 20), ("exact", 9), ("short", 4)):
        write_video(folder / f"{name}.mp4", frames, 72, 48)
    write_image(folder / "tall.png", 48, 64)
    (folder / "long.txt").write_text('<script>alert("x")</script>')
    (folder / "a&b.mp4").write_text("<b>not a video")
    return folder


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def test_the_plan_as_json(folder):
    summary = json.loads(run("plan", folder, *BUCKETS, "--world-size", 2, "--json").stdout)
    assert [(b["width"], b["frames"], b["samples"], b["upscaled"]) for b in summary["buckets"]] == [
        (96, 1, 1, 1),
        (96, 9, 2, 2),
        (24, 1, 1, 0),
        (24, 9, 0, 0),
    ]
    assert [
        summary[name]
        for name in ("samples", "steps", "repeats", "reduced_to_one_frame", "one_possible_start")
    ] == [4, 2, 0, 1, 1]
    assert summary["buckets"][1]["cropped"] == pytest.approx(0.25)
    assert [item["key"] for item in summary["left_out"]] == ["a&b.mp4"]


def test_the_plan_as_text_and_as_a_page(folder, tmp_path):
    result = run(
        "plan", folder, *BUCKETS, "--html", tmp_path / "plan.html", "--dtype", "bfloat16", "--layout", "CTHW"
    )
    assert (
        re.search(r"96x48x9 +2 +2 +1 +25% +2", result.stdout)
        and "a&b.mp4: it is not a video" in result.stdout
    )
    page = (tmp_path / "plan.html").read_text("utf-8")
    assert "&lt;script&gt;" in page and "<script" not in page and "<b>" not in page
    page = page.partition("Clips as the model will see them")[2]
    pictures = [
        probe(base64.b64decode(data)) for data in re.findall(r'src="data:image/jpeg;base64,([^"]+)"', page)
    ]
    assert sorted(picture.aspect for picture in pictures) == [0.75, 2, 6, 6] and page.count("src=") == 4


def test_bench_reports_shapes_speed_decoder_and_what_it_skipped(folder):
    result = run("bench", folder, *BUCKETS, "--steps", 6)
    assert result.exit_code == 0
    for expected in (
        r"2 x uint8 \[2, 9, 3, 48, 96\]",
        "clips/s",
        "Decoder +decord, pyav",
        "Device +cpu",
        "1 left out",
        "a&b.mp4",
    ):
        assert re.search(expected, result.stdout)


def test_bench_needs_no_data():
    assert "uint8 [4, 17, 3, 192, 320]" in run("bench", "--steps", 3).stdout


@pytest.mark.parametrize("command", ["plan", "bench"])
@pytest.mark.parametrize(
    "flags,message",
    [
        (["--sizes", "big"], "640x384"),
        (["--frames", "99"], "no sample is usable"),
        (["--fps", "-1"], "fps must be"),
        (["--device", "gpu"], "device"),
    ],
)
def test_bad_values_get_a_message_and_no_traceback(folder, command, flags, message):
    result = run(command, folder, *flags)
    assert result.exit_code != 0 and isinstance(result.exception, SystemExit) and message in result.stderr


def test_the_flags_are_named_as_the_loaders_options():
    keywords = set(inspect.signature(VideoLoader).parameters) - {"transform", "executor", "columns"}
    assert keywords <= {parameter.name for parameter in main.get_command(None, "plan").params}


def test_the_plan_says_how_large_the_frame_cache_would_be(folder, tmp_path):
    expected = json.loads(run("plan", folder, *BUCKETS, "--json").stdout)["frame_cache_bytes"]
    run("bench", folder, *BUCKETS, "--frame-cache", tmp_path / "cache")
    stored = sum(path.stat().st_size for path in (tmp_path / "cache").rglob("*.rgb"))
    assert stored == pytest.approx(expected, rel=0.01) and "Frame cache" in run("plan", folder).stdout


@pytest.mark.parametrize(
    "waiting,options,advice",
    [
        (0.01, {}, "nothing"),
        (0.5, {"num_workers": 0}, "--num-workers"),
        (0.5, {"prefetch_bytes": 1500}, "--prefetch-bytes 3000"),
        (0.5, {}, "--frame-cache FOLDER"),
        (0.5, {"frame_cache_bytes": 0, "sizes": [(32, 24)]}, "--proxies FOLDER"),
        (0.5, {"proxies": "unused"}, "`clipfeed proxies`"),
        (0.5, {"frame_cache_bytes": 0}, "--start keyframe"),
        (0.5, {"frame_cache_bytes": 0, "start": "keyframe"}, "--decoder pyav"),
    ],
)
def test_the_advice_follows_what_starves_the_trainer(tmp_path, waiting, options, advice):
    index = build_index(write_video(tmp_path / "a.mp4", 60, gop=60))
    pipeline = Pipeline([Dataset(index)], LoaderOptions(**{"frames": 5, "num_workers": 16} | options))
    pipeline.stats.decoders.add("decord")
    assert advise(pipeline, waiting, 1000).startswith(advice)


def test_bench_plays_a_trainer_and_ends_with_advice(folder):
    lines = run("bench", folder, *BUCKETS, "--steps", 3, "--step-ms", 100).stdout.splitlines()
    assert lines[-1].startswith("What would help most: ")
    assert float(re.search(r"clips in ([\d.]+) s", "".join(lines))[1]) >= 0.3
    assert re.search(r"Waited .* s fetching, .* s decoding, .* s transforming", "".join(lines))


def test_the_commands_take_packs(folder, tmp_path):
    packed = [folder, "--sizes", "32x32", "--frames", "1,9", "--pack", "--max-tokens", 100]
    assert "uint8 pack of 4" in run("bench", *packed, "--steps", 2).stdout
    assert "dB PSNR" in run("proxies", *packed, "--proxies", tmp_path / "proxies").stdout
    assert run("plan", *packed, "--html", tmp_path / "plan.html").exit_code == 0
