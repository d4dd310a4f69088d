"""`start="every"` on real files."""

import itertools
import json

import numpy as np
import pytest
import torch
from click.testing import CliRunner

from clipfeed import Dataset, LatentCache, VideoLoader, build_index, probe, read_clip
from clipfeed.cli import main
from tests.cache.encoders import check_against, fill
from tests.dataset.common import clips_of, loader_of, write_manifest
from tests.media import write_video


@pytest.fixture
def source(listed):
    return listed([{"path": f"{i}.mp4", "text": "x"} for i in range(3)])


def starts_of(batches):
    return [(key, frames[0]) for key, frames in clips_of(batches, "key", "frame_indices")]


def all_starts(span=5, hop=1):
    return [(f"{i}.mp4", first) for i in range(3) for first in range(0, 10 + 7 * i - span + 1, hop)]


@pytest.mark.parametrize(
    "options, span", [({}, 5), ({"stride": 2, "hop": 3}, 9), ({"fps": 12.5}, 9), ({"frames": 1, "fps": 5}, 1)]
)
def test_each_start_comes_once_on_all_ranks(source, options, span):
    loaders = [loader_of(source, start="every", rank=i, world_size=2, **options) for i in range(2)]
    batches = [list(loader) for loader in loaders]
    assert len(batches[0]) == len(batches[1]) == len(loaders[0])
    assert sorted(starts_of(itertools.chain(*batches))) == all_starts(span, options.get("hop", 1))
    for key, frames, clip in clips_of(batches[0], "key", "frame_indices", "video"):
        assert torch.equal(clip, read_clip(source.parent / key, frames, width=16, height=16))


def test_in_order_and_repeated(source):
    assert starts_of(loader_of(source, start="every", shuffle=False)) == all_starts()
    twice = loader_of(Dataset(source, repeats=2), start="every", hop=4)
    assert sorted(starts_of(twice)) == sorted(all_starts(hop=4) * 2)


@pytest.mark.parametrize("options", [{"frames": 1}, {"frames": 3}, {"frames": 3, "fps": 10}])
@pytest.mark.parametrize(
    "name, ticks",
    [("a.mp4", [*range(30), *range(30, 120, 3)]), ("a.mkv", range(100))],
    ids=["varied", "rounded"],
)
def test_ranges_have_the_starts_of_their_true_times(tmp_path, name, ticks, options):
    times = probe(write_video(tmp_path / name, len(ticks), 32, 32, fps=30, ticks=ticks)).times
    ranges = [(0, 13 / 30), (13 / 30, 1), (1, 2), (2, 5)]
    rows = [{"path": name, "text": "x", "start": start, "end": end} for start, end in ranges]
    dataset = Dataset(write_manifest(tmp_path / "m.csv", rows), segments=("start", "end"))
    expected, after = [], options["frames"] - 1
    for start, end in ranges:
        own = np.flatnonzero((times >= start - 1e-6) & (times < end - 1e-6))
        fits = (
            times[own] + after / 10 <= times[own[-1]] + 0.002 if "fps" in options else own + after <= own[-1]
        )
        expected += own[fits].tolist()
    assert sorted(first for _, first in starts_of(loader_of(dataset, start="every", **options))) == expected


def test_a_shorter_stream_ends_the_starts_at_its_true_time(tmp_path):
    write_video(tmp_path / "a.mp4", 40, 32, 32, ticks=[*range(20), *range(20, 100, 4)])
    write_video(tmp_path / "b.mp4", 25, 32, 32)
    listed = write_manifest(tmp_path / "m.csv", [{"path": "a.mp4", "text": "x", "control": "b.mp4"}])
    loader = loader_of(Dataset(listed, streams={"control": "control"}), frames=1, start="every")
    assert sorted(first for _, first in starts_of(loader)) == list(range(22))


def test_each_start_has_its_own_flip(source):
    loader = loader_of(source.parent / "2.mp4", frames=1, start="every", random_flip=True)
    plain = read_clip(source.parent / "2.mp4", range(24), width=16, height=16)
    kept = [torch.equal(clip[0], plain[i]) for (i,), clip in clips_of(loader, "frame_indices", "video")]
    assert 4 < sum(kept) < 20


def test_a_state_resumes_on_other_ranks(source):
    loader = loader_of(source, start="every", fps=25)
    seen, state = starts_of(itertools.islice(loader, 3)), loader.state_dict()
    for rank in range(3):
        other = loader_of(source, start="every", fps=25, rank=rank, world_size=3)
        other.load_state_dict(state)
        seen += starts_of(other)
    assert sorted(seen) == all_starts()
    with pytest.raises(ValueError, match="hop is 2 here"):
        loader_of(source, start="every", fps=25, hop=2).load_state_dict(state)


@pytest.mark.parametrize("options", [{}, {"fps": 25}])
def test_a_bad_file_gets_stand_ins(source, options):
    index, bad = build_index(source), source.parent / "2.mp4"
    bad.write_bytes(bytes(bad.stat().st_size))
    with pytest.warns(UserWarning, match="2.mp4"):
        batches = list(loader_of(index, start="every", max_failure_rate=1, **options))
    assert sorted(starts_of(batches)) == all_starts()[:19]
    assert sum(len(batch["key"]) for batch in batches) == len(all_starts())


def test_datasets_override_it_in_a_toml_file_and_under_flags(source):
    config = source.parent / "run.toml"
    own = ["hop = 4", 'start = "head"', ""]
    config.write_text(
        "".join(f'[[datasets]]\nsource = "m.csv"\nname = "{i}"\n{x}\n' for i, x in enumerate(own))
    )
    count = len(all_starts(hop=4)) + 3 + len(all_starts(hop=2))
    loader = VideoLoader.from_config(config, sizes=[(16, 16)], frames=5, start="every", hop=2)
    assert len(starts_of(loader)) == count
    flags = ["--frames", "5", "--start", "every", "--hop", "2", "--json"]
    summary = json.loads(CliRunner().invoke(main, ["plan", str(config), *flags]).stdout)
    assert (summary["clips"], summary["steps"]) == (count, len(loader))


def test_a_cache_holds_every_start(source):
    options = {"start": "every", "hop": 3, "random_flip": True, "last_batch": "pad"}
    cache = LatentCache(source.parent / "cache", loader_of(source, **options), variants=2)
    fill(cache)
    check_against(cache, loader_of(source, **options), 2)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"hop": 2}, "hop needs start='every'"),
        ({"hop": 2, "start": "tile"}, "hop needs start='every'"),
        ({"hop": 0, "start": "every"}, "hop"),
        ({"start": "every", "clips_per_video": 2}, "leave out clips_per_video"),
        ({"start": "every", "sampling": "even"}, "with sampling='even', start is"),
    ],
)
def test_combinations_without_a_meaning_are_refused(source, options, message):
    with pytest.raises(ValueError, match=message):
        loader_of(source, **options)
