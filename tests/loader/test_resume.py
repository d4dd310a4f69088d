import json
from itertools import islice

import pytest
from torch.utils.data import DataLoader

from tests.loader.common import fresh_clips, loader_of, of_first_release, plain
from tests.media import write_video

CONFIGURATIONS = [
    {},
    {"clips_per_video": 3, "random_crop": True, "random_flip": True},
    {"bucket_weights": {1: 1, 5: 2, 9: 3}, "batch_size": None, "max_tokens": 16, "sync_buckets": True},
    {"last_batch": "pad", "start": "keyframe", "fps": 12},
    {"shuffle": False},
]


def stored(loader, **options):
    return json.loads(json.dumps(loader.state_dict(**options)))


@pytest.mark.parametrize("options", CONFIGURATIONS)
def test_the_same_ranks_go_on_with_identical_batches(data, options):
    loader = loader_of(data, rank=1, world_size=2, **options)
    loader.set_epoch(3)
    states, batches = [stored(loader)], []
    for batch in loader:
        states.append(stored(loader))
        batches += plain([batch])
    following, length = plain(loader), len(batches)
    for step in (0, 1, length - 1, length):
        resumed = loader_of(data, rank=1, world_size=2, num_workers=step % 4, **options)
        resumed.load_state_dict(states[step])
        resumed.set_epoch(3)
        assert len(resumed) == length and stored(resumed) == states[step]
        assert plain(resumed) == batches[step:] and plain(resumed) == following


@pytest.mark.parametrize("options", CONFIGURATIONS)
def test_other_world_sizes_finish_the_epoch(data, options):
    state, clips = None, []
    for world_size, steps in ((2, 1), (3, 1), (3, 0), (2, 1), (5, None)):
        loaders = [loader_of(data, rank=rank, world_size=world_size, **options) for rank in range(world_size)]
        for loader in loaders:
            if state:
                loader.load_state_dict(state)
            clips += fresh_clips(islice(loader, steps))
        state = stored(loaders[0])
        assert all(stored(loader) == state for loader in loaders)
    assert sorted(clips) == sorted(fresh_clips(loader_of(data, **options)))
    assert (state["epoch"], state["segments"]) == (1, [])


def test_when_the_epoch_advances(data):
    loader, other = loader_of(data), loader_of(data)
    epochs = [plain(other) for _ in range(5)]
    assert plain(islice(loader, 1)) == epochs[0][:1] and loader.epoch == 0  # only a look
    assert plain(loader) == epochs[0] and loader.epoch == 1
    assert plain(islice(loader, len(loader))) == epochs[1]  # all of it, though never asked for more
    assert plain(islice(loader, 2)) == epochs[2][:2] and loader.epoch == 2
    assert plain(islice(loader, 2)) == epochs[3][:2] and plain(loader) == epochs[4]
    for _ in range(2):
        loader.set_epoch(1)
        assert plain(islice(loader, 2)) == epochs[1][:2]


@pytest.mark.parametrize("form", ["looks", "kept iterators", "DataLoader", "workers"])
def test_no_loop_gets_the_same_batches_for_ever(data, form):
    loader, kept, steps = loader_of(data), [], 1 if form == "looks" else 2
    if form in ("DataLoader", "workers"):
        parts = {"batch_sampler": loader.batch_sampler, "collate_fn": loader.collate_fn}
        loader = DataLoader(loader.dataset, num_workers=int(form == "workers"), **parts)
    passes = []
    for _ in range(4):
        kept = [*kept, iter(loader)] if form == "kept iterators" else [iter(loader)]
        passes.append(str(plain(islice(kept[-1], steps))))
    assert len(set(passes)) == (4 if form == "DataLoader" else 3)


def test_a_state_from_an_epochs_last_step_goes_on_with_the_next(data):
    first, second, third = (loader_of(data) for _ in range(3))
    state = [first.state_dict() for _ in first][-1]
    second.load_state_dict(state), third.load_state_dict(state)
    assert second.epoch == 1 and plain(second) == (following := plain(first))
    third.set_epoch(0)  # as by a framework that counts the epochs itself
    assert plain(third) == [] and plain(third) == following


def test_another_epoch_forgets_a_restored_position(data):
    loader = loader_of(data)
    next(iter(loader))
    loader.load_state_dict(stored(loader))
    with pytest.warns(UserWarning, match="discards the position restored in epoch 0"):
        loader.set_epoch(1)
    assert len(list(loader)) == len(loader)


def test_wrappers_that_read_ahead_say_what_was_consumed(data):
    loader, resumed = loader_of(data), loader_of(data)
    batches = plain(loader)
    resumed.load_state_dict(stored(loader, consumed=2))
    assert plain(resumed) == batches[2:]
    assert stored(resumed, consumed=1) == stored(loader, consumed=3)
    with pytest.raises(ValueError, match="consumed"):
        loader.state_dict(consumed=len(batches) + 1)


def test_replicas_share_their_batches(data):
    ranks = [plain(loader_of(data, rank=rank, world_size=4, replicas=2)) for rank in range(4)]
    assert ranks[0] == ranks[1] != ranks[2] == ranks[3] == plain(loader_of(data, rank=1, world_size=2))
    with pytest.raises(ValueError, match="does not divide"):
        loader_of(data, rank=0, world_size=3, replicas=2)


def test_a_foreign_state_is_refused_with_the_difference(data, own_data):
    state = stored(loader_of(data))
    loader_of(own_data, layout="CTHW").load_state_dict(state)  # moved data is the same data
    with pytest.raises(ValueError, match=r"fps is 8\.0 here but None in the state; seed is 1 here but 0"):
        loader_of(data, seed=1, fps=8).load_state_dict(state)
    write_video(own_data / "00.mp4", 7)
    with pytest.raises(ValueError, match="data is not the same: files were replaced"):
        loader_of(own_data).load_state_dict(state)
    for change, message in (
        ({"version": 3}, "version 3"),
        ({"segments": [[1, 99]]}, "more steps"),
        ({"settings": None}, "not the state"),
    ):
        with pytest.raises(ValueError, match=message):
            loader_of(data).load_state_dict(state | change)


def test_a_state_of_version_1_still_loads(data):
    loader = loader_of(data)
    settings = {
        "data": loader.index.fingerprint, "sizes": [[32, 24], [24, 32]], "frames": [1, 5, 9], "fps": None,
        "batch_size": [2] * 6, "max_tokens": None, "token_strides": None, "attention_cost": 0.0,
        "bucket_weights": [], "upscale": True, "start": "random", "clips_per_video": 1, "random_crop": False,
        "random_flip": False, "shuffle": True, "seed": 0, "last_batch": "keep", "sync_buckets": False,
        "fit": "crop",
    }  # fmt: skip
    loader.load_state_dict({"version": 1, "epoch": 4, "segments": [[2, 2], [1, 2]], "settings": settings})
    assert [(key, frames[0]) for key, frames in fresh_clips(loader)] == [
        ("a.png", 0),
        ("b.jpg", 0),
        ("03.mp4", 5),
        ("10.mp4", 5),
    ]
    assert loader.state_dict()["settings"] == settings


def stopped(data, **options):
    loader = loader_of(data, **options)
    batches = iter(loader)
    next(batches), next(batches)
    return stored(loader), [batch["key"] for batch in batches]


def test_edited_captions_resume_exactly_on_request(own_data):
    state, rest = stopped(own_data)
    listing = own_data / "metadata.csv"
    listing.write_text(listing.read_text().replace("about", "on"))
    loader = loader_of(own_data, random_flip=True)
    with pytest.raises(ValueError, match=r"captions were edited; random_flip is.*strict=False.*same batch"):
        loader.load_state_dict(state)
    with pytest.warns(UserWarning, match="captions were edited.*from the same batch"):
        loader.load_state_dict(state, strict=False)
    assert [batch["key"] for batch in loader] == rest


@pytest.mark.filterwarnings("ignore:.* samples were left out")
def test_a_deleted_file_resumes_at_the_next_epoch_on_request(own_data):
    state, _ = stopped(own_data)
    (own_data / "04.mp4").unlink()
    loader = loader_of(own_data)
    with pytest.raises(ValueError, match=r"13 samples here but 14.*missing.*04\.mp4.*strict=False.*epoch 1"):
        loader.load_state_dict(state)
    for given, epoch in ((state, 1), (state | {"epoch": 3, "segments": []}, 3)):
        with pytest.warns(UserWarning, match=f"from the start of epoch {epoch}"):
            loader.load_state_dict(given, strict=False)
        assert loader.epoch == epoch and len(fresh_clips(loader)) == 13


@pytest.mark.parametrize("first_release", [False, True])
@pytest.mark.parametrize(
    "change,how",
    [
        ({"start": "head"}, "same batch"),
        ({"seed": 1}, "inside epoch 0"),
        ({"batch_size": 3}, "inside epoch 0"),
    ],
)
@pytest.mark.parametrize("frames", [[1, 5, 9], range(1, 40)])
def test_changed_settings_keep_the_position(data, first_release, change, how, frames):
    """The first release kept only a digest of a setting as long as the second."""
    (state, rest), loader = stopped(data, frames=frames), loader_of(data, frames=frames, **change)
    with pytest.warns(UserWarning, match=f"{next(iter(change))} is.*{how}"):
        loader.load_state_dict(of_first_release(state) if first_release else state, strict=False)
    assert sorted(key for key, _ in fresh_clips(loader)) == sorted(key for keys in rest for key in keys)


def test_a_look_at_a_resumed_loader_keeps_its_position(data):
    loader, other = loader_of(data), loader_of(data)
    loader.load_state_dict(state := stopped(data)[0]), other.load_state_dict(state)
    next(iter(loader))
    assert plain(loader) == (rest := plain(other)) and len(rest) < len(loader)
