import json
from collections import Counter

import pytest
import torch
from click.testing import CliRunner
from torch.utils.data import DataLoader

from clipfeed import Dataset, VideoLoader
from clipfeed.cli import main
from tests.dataset.common import clips_of, loader_of
from tests.loader.common import plain

CONFIG = """
sizes = [[16, 16]]
frames = 5
dtype = "float16"
batch_size = {5 = 2}
columns = ["dataset", "score"]

[[datasets]]
source = "a.csv"
where = "score > 0"
weight = 1

[[datasets]]
source = ["b.csv"]
name = "<b>"
sizes = [[32, 16]]
frames = [1, 50]
max_tokens = 30
weight = 3
"""


@pytest.fixture
def sources(listed):
    a = listed([{"path": f"{i}.mp4", "text": f"a{i}", "score": i} for i in range(6)], "a.csv")
    return a, listed([{"path": name, "text": "b"} for name in ("long.mp4", "0.mp4", "1.mp4")], "b.csv")


def mixed(sources, weight=3, **options):
    a, b = sources
    tiled = Dataset(b, weight=weight, start="tile", sizes=[(32, 16)], frames=9, batch_size=3)
    datasets = [Dataset(a, weight=1, clips_per_video=2), tiled]
    return loader_of(datasets, batch_size=2, columns=["dataset", "score"], **options)


def test_a_plain_dataset_is_its_source(sources):
    loaders = [
        loader_of(x) for x in (sources[0], Dataset(sources[0]), [Dataset(sources[0], where="score >= 0")])
    ]
    assert all(plain(loader) == plain(loader_of(sources[0])) for loader in loaders)
    assert loaders[0].state_dict() == loaders[1].state_dict() == loaders[2].state_dict()


def test_every_way_to_read_a_mixture_gives_the_same_batches(sources):
    batches, loader = plain(mixed(sources)), mixed(sources)
    assert {(*set(x["dataset"]), x["score"][0] is None) for x in batches} == {
        ("a.csv", False),
        ("b.csv", True),
    }
    assert plain(mixed(sources, num_workers=0)) == plain(mixed(sources, prefetch_bytes=100_000)) == batches
    through = DataLoader(loader.dataset, batch_sampler=loader.batch_sampler, collate_fn=loader.collate_fn)
    assert plain(through) == batches


def test_a_mixture_resumes_and_refuses_other_weights(sources):
    batches = iter(loader := mixed(sources))
    next(batches), next(batches), next(batches)
    state, resumed = json.loads(json.dumps(loader.state_dict())), mixed(sources)
    resumed.load_state_dict(state)
    assert plain(resumed) == plain(batches)
    with pytest.raises(ValueError, match=r"weight of dataset 2 is 1\.0 here but 3\.0 .* inside epoch 0"):
        mixed(sources, weight=1).load_state_dict(state)
    with pytest.raises(ValueError, match=r"1 dataset\(s\) here but 2"):
        loader_of(sources[0]).load_state_dict(state)


def test_repeats_have_their_own_windows_and_no_mark(listed):
    loader = loader_of(Dataset(listed([{"path": "long.mp4", "text": "x"}]), repeats=8))
    assert len(set(found := clips_of(loader, "frame_indices"))) > 5 and len(found) == 8


def test_a_bad_sample_is_replaced_from_its_own_dataset(sources):
    loader = mixed(sources, max_failure_rate=1)
    (sources[0].parent / "5.mp4").write_bytes(b"gone")
    texts = [
        (batch["dataset"][0][0], text[0]) for _ in range(2) for batch in loader for text in batch["text"]
    ]
    assert set(texts) == {("a", "a"), ("b", "b")} and list(loader.stats.failures) == ["5.mp4"]


@pytest.mark.filterwarnings("ignore:.*too short")
def test_a_toml_file_makes_the_loader_and_the_plan(sources):
    (path := sources[0].with_name("run.toml")).write_text(CONFIG)
    batches = list(VideoLoader.from_config(path, seed=3))
    assert Counter(clips_of(batches, "dataset")) == {("a.csv",): 2, ("<b>",): 6}
    assert {x["video"].dtype for x in batches} == {torch.float16}
    page = path.with_name("plan.html")
    result = CliRunner().invoke(
        main, ["plan", str(path), "--json", "--html", str(page)], catch_exceptions=False
    )
    first, second = json.loads(result.stdout)["datasets"]
    assert (first["filtered_out"], first["visits"], first["share_of_clips"]) == (1, 0.4, 0.25)
    assert (second["visits"], second["share_of_tokens"]) == (2, pytest.approx(60 / 64))
    text = page.read_text()
    assert "<b>" not in text and "max_tokens=30" in text and "<li>0.mp4</li>" in text


def test_flags_are_the_keywords(listed):
    rows = [{"path": "long.mp4", "x": "one", "y": "two", "a": a, "b": a + 1} for a in range(4)]
    flags = (
        "--segments a,b --where a>0 --where b<4 --captions x:2,y --repeats 2 --start tile --frames 12 --json"
    )
    summary = json.loads(CliRunner().invoke(main, ["plan", str(listed(rows)), *flags.split()]).stdout)
    assert (summary["samples"], summary["clips"], summary["datasets"][0]["filtered_out"]) == (2, 8, 2)


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("frames = 5", "frame = 5", "no key 'frame'; did you mean 'frames'"),
        ("where =", "were =", "dataset 1: there is no key 'were'; did you mean 'where'"),
        ("weight = 3", "seed = 3", "dataset 2: .*above the first"),
        ("frames = 5", "where = 'a > 1'", r"belongs in a \[\[datasets"),
        ('source = "a.csv"', "", "dataset 1: it has no source"),
        ("weight = 3", "weight = 'x'", "dataset 2: weight must be"),
        ("frames = 5", "frames 5", "line 3"),
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, old, new, message):
    (tmp_path / "run.toml").write_text(CONFIG.replace(old, new))
    with pytest.raises(ValueError, match=rf"run\.toml.*{message}"):
        VideoLoader.from_config(tmp_path / "run.toml")
