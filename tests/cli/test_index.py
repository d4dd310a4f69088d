import inspect
import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from clipfeed import Index, build_index
from clipfeed.cli import main
from tests.media import write_image, write_video


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("CLIPFEED_CACHE_DIR", str(tmp_path / "cache"))
    folder = tmp_path / "data"
    folder.mkdir()
    write_video(folder / "a.mp4", frames=50)
    write_video(folder / "b.mp4", frames=25)
    write_image(folder / "c.png", 40, 20)
    (folder / "a.txt").write_text('a "café"\nby night', encoding="utf-8")
    (folder / "bad.mp4").write_bytes(b"junk")
    return folder


def run(*arguments):
    return CliRunner().invoke(main, ["index", *map(str, arguments)])


def test_progress_and_summary(data):
    result = run(data)
    assert result.exit_code == 0 and "4/4" in result.stderr
    assert result.stdout.splitlines()[:6] == [
        "Samples      3 (videos: 2, images: 1)",
        "Frames       1 to 50, median 25",
        "Frame rate   25",
        "Duration     0:00:03",
        "Sizes        64x48 (2), 40x20 (1)",
        "Captions     1",
    ]
    assert "Rejected     1\n" in result.stdout and "bad.mp4" in result.stdout


def test_lists_are_json_lines_alone(data, tmp_path):
    path = tmp_path / "index.arrow"
    listed = run(data, "--list", "--verify", "--index-path", path)
    assert list(map(json.loads, listed.stdout.splitlines())) == list(map(dict, Index.open(path)))
    assert "Verifying" in listed.stderr and "bad.mp4" in listed.stderr
    assert json.loads(run(path, "--rejected").stdout)["key"] == "bad.mp4"


def test_options_reach_the_build(data, tmp_path):
    (tmp_path / "m.csv").write_text("clip,words\nb.mp4,hello\n")
    result = run(
        tmp_path / "m.csv", "--root", data, "--path-column", "clip", "--text-column", "words", "--list"
    )
    assert json.loads(result.stdout)["text"] == "hello"
    names = {option.name for option in main.get_command(None, "index").params}
    assert set(inspect.signature(build_index).parameters) - names == {"progress"}


@pytest.mark.parametrize(("name", "message"), [("typo", "No such file"), ("bad.mp4", "no sample is usable")])
def test_failures_are_one_line(data, name, message):
    result = run(data / name)
    assert result.exit_code == 1 and message in result.stderr.splitlines()[-1]


RANK = """
import os, pathlib, sys
from clipfeed.cli import main

def watch(event, arguments):
    if event == "open" and str(arguments[0]).endswith((".mp4", ".png")):
        name = f"opened-{os.environ['RANK']}-{os.path.basename(arguments[0])}"
        pathlib.Path(__file__).with_name(name).mkdir(exist_ok=True)

sys.addaudithook(watch)
main()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_torchrun_shares_the_probing(data, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    (tmp_path / "rank.py").write_text(RANK)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    loopback = ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [*torchrun, *loopback, tmp_path / "rank.py", "index", data, "--list"]
    shared = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    opened = sorted(path.name.removeprefix("opened-") for path in tmp_path.glob("opened-*"))
    assert opened == ["0-a.mp4", "0-bad.mp4", "1-b.mp4", "1-c.png"]
    assert shared == run(data, "--list", "--index-path", tmp_path / "alone.arrow").stdout
