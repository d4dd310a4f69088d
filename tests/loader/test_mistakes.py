"""What a loader says about options and data that would not train as its user expects."""

import io
import itertools
import multiprocessing
import sys
import time
import warnings

import pytest
import torch

from clipfeed import ClipfeedError, Dataset, LatentCache, VideoLoader, build_index, read_clip
from tests.index.seams import before_probe
from tests.loader import seams
from tests.loader.common import loader_of, plain
from tests.media import write_video


def test_strings_are_no_switches_but_whole_floats_are_numbers(data):
    for name in ("shuffle", "strict", "pin_memory"):
        with pytest.raises(ValueError, match=f"{name} must be True or False"):
            loader_of(data, **{name: "false"})
    assert plain(loader_of(data, prefetch_bytes=4e9, shuffle=1)) == plain(loader_of(data))
    with pytest.raises(ValueError, match="prefetch_bytes must be a whole number"):
        loader_of(data, prefetch_bytes=0.5)


def test_the_clip_limit_holds(data):
    with pytest.raises(ValueError, match="8000x8000x129 is past the limit of 16 GiB"):
        loader_of(data / "11.mp4", sizes=[(8000, 8000)], frames=129, fps=100)
    assert len(loader_of(data / "11.mp4", frames=[9, 10**9])) == 1  # a bucket that nothing can fill
    with pytest.raises(ValueError, match="frames is past the limit"):
        loader_of(data, frames=itertools.count(1))
    with pytest.raises(ValueError, match="past the limit of 16 GiB"):
        read_clip(data / "11.mp4", itertools.repeat(0))


def test_videos_that_become_stills_are_counted(data):
    with pytest.warns(UserWarning, match=r"2 of 12 videos are too short for 10 frames.*00\.mp4"):
        loader_of(data, frames=[1, 10])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        loader_of(data), loader_of(data, frames=1)


@pytest.fixture
def latents(tmp_path):
    for i in range(2):
        torch.save({"latent": torch.ones(4, 5, 2, 2), "prompt_embed": torch.ones(3, 8)}, tmp_path / f"{i}.pt")
    return tmp_path


@pytest.mark.parametrize("layout", ["CTHW", "TCHW"])
def test_latents_start_at_their_head_unless_another_start_is_chosen(latents, layout):
    def starts(source, **options):
        loader = VideoLoader(source, frames=2, **options)
        return {int(x[0]) for _ in range(9) for batch in loader for x in batch["frame_indices"]}

    index = build_index(latents, latent_layout=layout)
    assert starts(index) == starts(Dataset(index, repeats=3)) == {0}
    assert starts(index, start="random") == starts(Dataset(index, start="random")) > {0}
    with pytest.raises(ValueError, match=r"causal VAE.*start='random'"):
        VideoLoader(index, frames=2, clips_per_video=2)


def test_a_state_from_when_latents_were_cut_at_random_goes_on(latents):
    old, new = (VideoLoader(latents, frames=3, batch_size=1, start=x) for x in ("random", None))
    next(iter(old))
    with pytest.warns(UserWarning, match=r"start is 'head' here.*from the same batch"):
        new.load_state_dict(old.state_dict())
    assert len(list(new)) == len(new) - 1


@pytest.mark.parametrize("cells", [{"description": "cat"}, {"name": "a cat that sleeps"}])
def test_captions_under_another_name_are_not_passed_over(data, cells):
    rows, (name,) = [{"path": str(data / "04.mp4"), "url": "http://127.0.0.1:9/b c d e", **cells}], cells
    with pytest.raises(ClipfeedError, match=f"text_column='{name}'"), pytest.warns(match="no captions"):
        VideoLoader(rows)
    with pytest.warns(match="no captions"):
        VideoLoader(rows, caption_dropout=1), VideoLoader(rows, columns=[name])
    assert next(iter(VideoLoader(Dataset(rows, text_column=name))))["text"] == [cells[name]]


def test_the_times_of_a_gif_are_its_own(tmp_path):
    ticks = [0, 1, 11, 12, 22]
    gif = write_video(tmp_path / "a.gif", 5, codec="gif", pix_fmt="rgb8", ticks=ticks)
    loader = VideoLoader(gif, frames=5, columns=["times"])
    cache = LatentCache(tmp_path / "cache", VideoLoader(gif, frames=5))
    cache.encode_clips(lambda batch: {"latents": batch["video"]}, encoder="vae")
    for batches in (loader, LatentCache(tmp_path / "cache", loader)):
        assert next(iter(batches))["times"][0].tolist() == pytest.approx([tick / 25 for tick in ticks])


def test_a_transform_of_latents_may_add_scalars_but_not_edit_embedded_text(latents):
    (batch,) = VideoLoader(latents, transform=lambda sample, _: sample | {"t": torch.tensor(0.5), "n": 1})
    assert (batch["t"].tolist(), batch["n"]) == ([0.5, 0.5], [1, 1])
    with pytest.raises(ValueError, match="edits `text`"):
        list(VideoLoader(latents, transform=lambda sample, _: sample | {"text": "other"}))


@pytest.mark.skipif(sys.platform == "win32", reason="its names cannot hold control codes")
def test_control_codes_in_names_and_columns_are_escaped(own_data):
    (own_data / "m.csv").write_text("path,text,a\x1b[2J\n03.mp4,x,1\nb\x1b]0;t\x07.mp4,y,2\n")
    with pytest.warns(UserWarning) as caught:
        index = build_index(own_data / "m.csv")
    messages = [str(caught[0].message), repr(index[0])]
    for attempt in (
        lambda: loader_of(index, columns=["x"]),
        lambda: index[0].x,
        lambda: loader_of(index, frames=99),
    ):
        with pytest.raises((ValueError, AttributeError, ClipfeedError)) as error:
            attempt()
        messages.append(str(error.value))
    assert all("\\x1b" in message and "\x1b" not in message and "\x07" not in message for message in messages)


@pytest.mark.parametrize(
    "terminal,patience,shown", [(True, 0.01, True), (True, 60, False), (False, 0.01, False)]
)
def test_a_slow_start_shows_progress_on_a_terminal(own_data, monkeypatch, terminal, patience, shown):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    seams.set_progress_delay(monkeypatch, patience)
    before_probe(monkeypatch, lambda name: time.sleep(0.05))
    loader_of(own_data)
    assert ("Indexing" in screen.getvalue(), bool(screen.getvalue())) == (shown, shown)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_child_may_go_on_with_its_parents_pass(data):
    want, batches = plain(loader_of(data))[1:], iter(loader_of(data, timeout=20))
    next(batches)
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(plain(batches) != want))
    child.start()
    child.join()
    assert child.exitcode == 0 and plain(batches) == want
