"""What each release stored opens whole. Its files are in the folder named by its commit; never edit them."""

import json
import shutil
from pathlib import Path

import fsspec
import pytest
import torch

from clipfeed import ClipfeedError, Dataset, Index, LatentCache, VideoLoader, build_index
from tests.cache.common import flip
from tests.releases.write import OPTIONS, RANDOM, SOURCE, described, embed, invert, keep, lay_out, put, y4m

pytestmark = pytest.mark.filterwarnings("ignore:.*were left out", "ignore:.*an earlier release indexed")
each_release = pytest.mark.parametrize("stored", ["53b9b92", "0c6b288"], indirect=True)


@pytest.fixture
def stored(request, tmp_path):
    lay_out()
    yield shutil.copytree(Path(__file__).with_name(getattr(request, "param", "0c6b288")), tmp_path / "stored")
    fsspec.filesystem("memory").rm(SOURCE, recursive=True)


def cache_at(folder, source="clips", variants=1, **options):
    return LatentCache(folder, VideoLoader(f"{SOURCE}/{source}", **OPTIONS | options), variants=variants)


def check(cache, source="clips", epochs=1, encode=keep, **options):
    loader = VideoLoader(f"{SOURCE}/{source}", **OPTIONS | options)
    for got, want in (pair for _ in range(epochs) for pair in zip(cache, loader, strict=True)):
        assert described([got]) == described([want]) and not got["repeat"].any()
        assert torch.equal(got["latents"], encode(want)["latents"])


@each_release
def test_an_index_opens_and_is_refreshed(stored):
    path = stored / "index.arrow"
    fingerprint = json.loads((stored / "run.json").read_text())["state"]["settings"]["data"]
    for open_it in (Index.open, lambda _: build_index(f"{SOURCE}/clips", index_path=path), Index.open):
        index = open_it(path)
        rows = [(row.key, row.text, row.num_frames, row.width, row.fps, row.score) for row in index]
        assert rows == [(f"{i}.avi", f"café {i}", 7, 64, 25, i / 2) for i in range(6)]
        assert index.fingerprint == fingerprint and [key for key, _ in index.rejected] == ["broken.avi"]


@each_release
def test_damage_to_such_an_index_is_noticed_without_a_refresh(stored):
    flip(stored / "index.arrow", (stored / "index.arrow").read_bytes().index("café 3".encode()))
    with pytest.raises(ClipfeedError, match="the index is damaged"):
        build_index(stored / "index.arrow", refresh=False)


@each_release
def test_a_caption_whose_encoding_was_guessed_is_read_again(stored):
    assert Index.open(stored / "western.arrow")[0].text == "³ódŸ"
    index = build_index(f"{SOURCE}/western", index_path=stored / "western.arrow")
    assert not len(index) and "encoding=" in index.rejected[0].reason


@each_release
@pytest.mark.parametrize("refreshed", [False, True])
def test_a_state_resumes(stored, refreshed):
    run = json.loads((stored / "run.json").read_text())
    loader = VideoLoader(f"{SOURCE}/clips" if refreshed else stored / "index.arrow", **RANDOM)
    loader.load_state_dict(run["state"])
    assert described([*loader, *loader]) == run["rest"]


@each_release
def test_a_state_goes_on_with_another_batch_size_and_counts_its_steps(stored):
    run = json.loads((stored / "run.json").read_text())
    loader = VideoLoader(f"{SOURCE}/clips", **RANDOM | {"batch_size": 1})
    with pytest.warns(UserWarning, match="inside epoch 2"):
        loader.load_state_dict(run["state"], strict=False)
    assert sorted(x["key"][0] for x in loader) == sorted(key for keys, *_ in run["rest"][:2] for key in keys)
    loader = VideoLoader(f"{SOURCE}/clips", **RANDOM)
    loader.load_state_dict(run["state"])
    assert described(loader.steps(4 * 3)) == run["rest"]


def test_a_frame_cache_is_used_without_decoding(stored):
    for _ in range(2):
        cached, usual = (
            VideoLoader(f"{SOURCE}/clips", frame_cache=x, **OPTIONS) for x in (stored / "frames", None)
        )
        assert all(torch.equal(a["video"], b["video"]) for a, b in zip(cached, usual, strict=True))
        assert not cached.stats.decoders
    assert [path.read_bytes()[:8] for path in stored.glob("frames/*/" + "?" * 32)] == [b"cliptim1"] * 6
    assert len(list(stored.glob("frames/**/*.rgb"))) == 6


def test_a_latent_cache_keeps_its_entries(stored):
    cache = cache_at(stored / "latents", variants=2, **RANDOM)
    assert cache.missing() == (0, 0) and cache.prune() == 0
    assert (
        cache.encode_clips(pytest.fail, encoder="vae"),
        cache.encode_captions(pytest.fail, encoder="t5"),
    ) == (0, 0)
    check(cache, epochs=2, **RANDOM)
    batch = next(iter(cache))
    assert batch["embeds"].tolist() == [x["embeds"].tolist() for x in embed(batch["text"])]


def test_and_notices_a_later_edit(stored):
    assert cache_at(stored / "latents", **RANDOM).missing() == (0, 0)
    put("clips/0.avi", y4m(30, mark=99), year=2026)
    cache = cache_at(stored / "latents", **RANDOM)
    assert cache.encode_clips(keep, encoder="vae") == 1
    check(cache, **RANDOM)


def test_only_entries_that_fit_several_files_are_encoded_again(stored):
    cache = cache_at(stored / "twins", "twins", start="head")
    assert cache.encode_clips(keep, encoder="vae") == 2
    check(cache, "twins", start="head")


@pytest.mark.parametrize("row", [0, 2])
def test_even_if_the_loader_leaves_the_other_file_out(stored, row):
    key = Dataset(f"{SOURCE}/twins")[row].key
    loader = VideoLoader(Dataset(f"{SOURCE}/twins", where=f"key == {key}"), **OPTIONS, start="head")
    assert LatentCache(stored / "twins", loader).missing().clips == 1


def test_its_entries_belong_to_the_first_transform_that_opens_it(stored):
    def missing(transform):
        return cache_at(stored / "inverted", transform=transform).missing().clips

    assert [missing(x) for x in (invert, lambda sample, _: sample, invert)] == [0, 6, 0]
    check(cache_at(stored / "inverted", transform=invert), transform=invert)


@pytest.mark.parametrize("plainly", [True, False])
def test_a_verdict_from_a_passing_fault_is_tried_again(stored, monkeypatch, plainly):
    if not plainly:
        monkeypatch.setattr("clipfeed.cache.migrate.reason_at", lambda *_: "it is damaged")
    cache = cache_at(stored / "verdict", start="head")
    assert cache.missing().clips == plainly and cache.encode_clips(keep, encoder="vae") == 1
    check(cache, start="head")
