"""Runs the manual's code, and follows its links.

A page's blocks run in order, in a copy of the `files` folder. Any S3 bucket, and hf://datasets/owner/clips,
is that folder too. An `output` block is what the `python` block before it prints. In a `console` block, each
command after a `$` must print the lines below it, if there are any. In both, `...` matches any text.
A block that starts with a `# torchrun` comment is a script of its own, whose ranks print `rank N: [...]`.
"""

import doctest
import json
import re
import runpy
import shlex
import shutil
import sys
import types
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import torch
from click.testing import CliRunner

import clipfeed
from clipfeed.cli import main
from tests.index.common import write_tar
from tests.integrations.runs import forget_accelerate
from tests.launch import run
from tests.media import write_image, write_video
from tests.robots import write_episodes
from tests.servers import serve_bucket, serve_hub
from tests.sounds import write_sound

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    ROOT / "examples/README.md",
    *sorted(ROOT.glob("docs/*.md")),
]
FENCE = re.compile(r"^( *)```(\w*)[^\n]*\n(.*?)^\1```$", re.DOTALL | re.MULTILINE)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


def blocks(page):
    """Each block's language and text. Python is padded so that a traceback gives its line in the page."""
    text = page.read_text("utf-8")
    return [
        (
            block[2],
            "\n" * text.count("\n", 0, block.start(3)) * (block[2] == "python")
            + re.sub(f"(?m)^{block[1]}", "", block[3]),
        )
        for block in FENCE.finditer(text)
    ]


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Everything that a snippet may name."""
    folder = tmp_path_factory.mktemp("docs")
    for name in ("data", "latents", "paired", "tempofunk/data"):
        (folder / name).mkdir(parents=True)
    write_video(folder / "video.mp4", 60)

    videos = [folder / f"data/{i}.mp4" for i in range(8)]
    for i, video in enumerate(videos):
        write_video(video, [30, 30, 55, 80][i % 4], *[(96, 64), (64, 96), (64, 64)][i % 3], seed=i)
        video.with_suffix(".txt").write_text(f"video {i}")
    write_image(folder / "data/still.png")
    (folder / "data/still.txt").write_text("an image")
    rows = "".join(f"data/{i}.mp4,video {i},{i / 2}\n" for i in range(8))
    (folder / "manifest.csv").write_text("path,text,score\n" + rows)
    rows = "".join(f"data/{i}.mp4,{['run', 'jump'][i % 2]}\n" for i in range(8))
    (folder / "labels.csv").write_text("path,label\n" + rows)

    shards = [{"url": f"shard-{i:03}.tar", "nsamples": 4} for i in range(2)]
    for i, shard in enumerate(shards):
        members = [path for video in videos[i::2] for path in (video, video.with_suffix(".txt"))]
        write_tar(folder / "shards" / shard["url"], [(path.name, path) for path in members])
    (folder / "shards/index.json").write_text(json.dumps({"wids_version": 1, "shardlist": shards}))

    for i in range(2):
        write_sound(folder / f"paired/{i}.mp4", seconds=2)
        write_video(folder / f"paired/{i}.depth.mp4", 50)
        write_image(folder / f"paired/{i}_mask.png")

    write_episodes(folder / "robot")

    for i in range(4):
        tensors = {"latent": torch.zeros(4, 3 + i, 6, 10), "prompt_embed": torch.zeros(8, 16)}
        torch.save(tensors, folder / f"latents/{i}.pt")

    funk = folder / "tempofunk/data"
    for kind in ("videos", "prompts", "metadata"):
        (funk / kind).mkdir()
    (funk / "id_list.json").write_text('["a"]')
    np.save(funk / "videos/a.npy", np.zeros((2, 4, 64, 64), "f2"))
    np.save(funk / "prompts/a.npy", np.zeros((1, 77, 768), "f2"))
    about = {"id": "a", "description": "a cat", "videourl": "", "categories": [], "duration": 1}
    (funk / "metadata/a.json").write_text(json.dumps(about))
    return folder


def check_output(shown, printed):
    assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), f"it prints:\n{printed}"


def run_command(line):
    program, *arguments = shlex.split(line.replace("\\\n", ""), comments=True)
    if program == "python":
        return run(ROOT / arguments[0], *arguments[1:])
    assert program == "clipfeed"
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(kind == "python" or COMMAND.match(text) for kind, text in blocks(page))],
    ids=lambda page: page.name,
)
def test_the_snippets_run(page, files, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    code = "".join(text for kind, text in blocks(page) if kind in ("python", "console"))
    if "FunkLoaderStream(" in code:
        monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "datasets")
    module = types.ModuleType("snippets")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    with ExitStack() as stack:
        stack.callback(forget_accelerate)
        for scheme, serve in {"s3://": serve_bucket, "hf://": serve_hub}.items():
            if scheme in code:
                stack.enter_context(serve(Path.cwd()))
        for kind, text in blocks(page):
            if kind == "python" and (torchrun := re.match(r"\s*# torchrun --nproc-per-node (\d)", text)):
                Path("train.py").write_text(text)
                lines = re.findall(r"rank \d: \[.*?]", run("train.py", ranks=torchrun[1]))
                printed = "".join(f"{line}\n" for line in sorted(lines))
            elif kind == "python":
                capsys.readouterr()
                exec(compile(text, str(page), "exec"), vars(module))
                printed = capsys.readouterr().out
            elif kind == "output":
                check_output(text, printed)
            elif kind == "console":
                for line, shown in COMMAND.findall(text):
                    check_output(shown or "...", run_command(line))


@each_page
def test_relative_links_resolve(page):
    links = re.findall(r"\]\(([^)\s]+)|(?:src|href)=\"([^\"]+)", re.sub(r"`[^`\n]*`", "", prose(page)))
    broken = []
    for link in map("".join, links):
        if re.match(r"\w+:", link):
            continue
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_the_reference_is_current_and_has_every_public_name():
    writer = runpy.run_path(str(ROOT / "docs/write_reference.py"))
    page = writer["PAGE"].read_text("utf-8")
    assert page == writer["reference"](), "run `make format`"
    assert not [name for name in clipfeed.__all__ if f"\n### {name}\n" not in page]
