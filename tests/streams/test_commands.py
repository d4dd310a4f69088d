"""Streams and sound in flags, in TOML files and in what `clipfeed plan` shows."""

import json
import re

import pytest
from click.testing import CliRunner

from clipfeed import VideoLoader
from clipfeed.cli import main
from tests.streams.common import loader_of, same

FLAGS = [
    *("--streams", "copy={stem}.copy.*", "--streams", "<fast>={stem}.fast.mp4"),
    *("--streams", "mask:mask={stem}.mask.mkv", "--streams", "look:reference:12x8={stem}.look.png"),
    *("--audio", "8000x2", "--sizes", "16x12", "--frames", "5"),
]  # fmt: skip
CONFIG = """
sizes = [[16, 12]]
frames = 5
batch_size = 2
random_crop = true
random_flip = true
audio = { sample_rate = 8000 }

[[datasets]]
source = "data"
streams.copy = "{stem}.copy.*"
streams.fast = "{stem}.fast.mp4"
streams.mask = { source = "{stem}.mask.mkv", kind = "mask" }
streams.look = { source = "{stem}.look.png", kind = "reference", size = [12, 8] }
"""


def plan(*arguments):
    return CliRunner().invoke(main, ["plan", *map(str, arguments)])


def test_a_toml_file_gives_the_same_loader(data, tmp_path):
    (path := tmp_path / "run.toml").write_text(CONFIG)
    assert same(VideoLoader.from_config(path), loader_of(data))
    path.write_text(CONFIG.replace("kind = ", "knd = "))
    with pytest.raises(ValueError, match=r"run.toml, dataset 1: .*'knd'"):
        VideoLoader.from_config(path)


def test_plan_counts_and_shows_the_streams(data, tmp_path):
    (data / "1.look.png").unlink()
    with pytest.warns(UserWarning, match="1.look.png"):
        loader_of(data)
    said = plan(data, *FLAGS, "--dtype", "float16", "--html", tmp_path / "a.html").output
    (own,) = json.loads(plan(data, *FLAGS, "--json").stdout)["datasets"]
    assert re.search(r"Silent\W+1 ", said) and re.search(r"No partner\W+1 ", said)
    assert re.search(r"1\.mp4: its look: missing: .*1\.look\.png", said)
    assert (own["samples"], own["silent"], own["without_partner"]) == (3, 1, 1)
    page = (tmp_path / "a.html").read_text().partition("Clips as the model will see them")[2]
    assert [
        page.count(x) for x in ("<img", "<polygon", "<small>no audio track", "<small>&lt;fast&gt;", "<fast>")
    ] == [15, 2, 1, 3, 0]


@pytest.mark.parametrize("flag", [("--streams", "depth"), ("--streams", "a:deep=b"), ("--audio", "loud")])
def test_a_malformed_flag_shows_its_form(data, flag):
    result = plan(data, *flag)
    assert result.exit_code == 2 and "=SOURCE" in result.output
