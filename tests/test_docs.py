"""Runs the manual's Python blocks, and follows its links."""

import json
import re
import shutil
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import torch

from docs import tables
from tests.index.common import write_tar
from tests.media import write_image, write_video

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^( *)```(\w*)[^\n]*\n(.*?)^\1```$", re.DOTALL | re.MULTILINE)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


def snippets(page):
    """Each Python block, padded so that a traceback gives its line in the page."""
    text = page.read_text("utf-8")
    return [
        "\n" * text.count("\n", 0, block.start(3)) + re.sub(f"(?m)^{block[1]}", "", block[3])
        for block in FENCE.finditer(text)
        if block[2] in ("python", "py")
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
    for name in ("data", "latents", "tempofunk/data"):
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

    shards = [{"url": f"shard-{i:03}.tar", "nsamples": 4} for i in range(2)]
    for i, shard in enumerate(shards):
        members = [path for video in videos[i::2] for path in (video, video.with_suffix(".txt"))]
        write_tar(folder / "shards" / shard["url"], [(path.name, path) for path in members])
    (folder / "shards/index.json").write_text(json.dumps({"wids_version": 1, "shardlist": shards}))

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


@pytest.mark.parametrize("page", [page for page in PAGES if snippets(page)], ids=lambda page: page.name)
def test_the_snippets_run(page, files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    if "FunkLoaderStream(" in page.read_text("utf-8"):
        monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "datasets")
    module = types.ModuleType("snippets")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    for snippet in snippets(page):
        exec(compile(snippet, str(page), "exec"), vars(module))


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


@pytest.mark.parametrize("page", tables.PAGES, ids=lambda page: page.name)
def test_the_tables_of_options_are_current(page):
    assert page.read_text("utf-8") == tables.rewritten(page), "run `make format`"
