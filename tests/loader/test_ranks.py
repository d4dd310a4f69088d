"""Ranks that come from torch.distributed, under the real torchrun."""

import json
import shutil
import sys

import pytest
import torch.distributed as dist

from clipfeed import LatentCache
from tests.launch import LOOPBACK, run
from tests.loader.common import fresh_clips, loader_of

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="names the loopback interface")

RANK = """
import itertools, json, pathlib, sys, torch.distributed as dist
from clipfeed import ClipfeedError, VideoLoader

data, fewer, output = sys.argv[1:]
def keys(loader):
    return [key for batch in loader for key in batch["key"]]
def error(source, **options):
    try:
        keys(VideoLoader(source, sizes=[(8, 8)], **options))
    except ClipfeedError as error:
        return str(error)

early = VideoLoader(data, sizes=[(8, 8)])
dist.init_process_group("gloo")
rank, seen = dist.get_rank(), {}

def count():  # keeps no reference: a group that outlives destroy_process_group may abort the exit
    return dist.group.WORLD._get_sequence_number_for_group()
before = count()
seen["early"] = keys(early)
seen["data"] = error([data, fewer][rank])
seen["seed"] = error(data, seed=rank)
seen["replicas"] = error(data, replicas=rank + 1)
seen["agreeing"] = error(data)
given = VideoLoader([data, fewer][rank], sizes=[(8, 8)], rank=rank, world_size=2)
given.load_state_dict(given.state_dict())
seen["given"], seen["collectives"] = len(keys(given)), count() - before

first, second = (VideoLoader(data, sizes=[(8, 8)], batch_size=1, seed=9, timeout=20) for _ in range(2))
for _ in itertools.islice(first, 3):
    dist.barrier()
seen["twins"] = keys(second)
keys(first)

if rank:  # as under Accelerate's main_process_first()
    dist.barrier()
in_turn = VideoLoader(data, sizes=[(8, 8)], batch_size=1, timeout=3)
if not rank:
    next(iter(in_turn))
    dist.barrier()
seen["in turn"] = keys(in_turn)

trained, previewed = (VideoLoader(data, sizes=[(8, 8)], batch_size=1, seed=x, timeout=20) for x in (7, 8))
if not rank:
    list(itertools.islice(previewed, 3))
    list(itertools.islice(VideoLoader(fewer, sizes=[(8, 8)], batch_size=1), 3))
dist.barrier()
seen["after previews"] = keys(trained)

if not rank:
    list(itertools.islice(in_turn, 2))
try:
    for seen["steps"], _ in enumerate(in_turn):
        if seen["steps"] < 2:
            dist.barrier()  # as a training step would
except ClipfeedError as caught:
    seen["ahead"] = str(caught)
seen["alone"] = None if rank else error(data, timeout=1)

pathlib.Path(output, f"{rank}.json").write_text(json.dumps(seen))
dist.barrier()
dist.destroy_process_group()
"""


@pytest.fixture(scope="module")
def ranks(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    fewer = shutil.copytree(data, folder / "fewer", ignore=shutil.ignore_patterns("03.mp4", "*.csv"))
    (folder / "rank.py").write_text(RANK)
    run(folder / "rank.py", data, fewer, folder, ranks=2)
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(2)]


def test_a_loader_made_before_the_ranks_start_is_shared_among_them(ranks):
    keys = ranks[0]["early"] + ranks[1]["early"]
    assert len(keys) == len(set(keys)) == 14


def test_every_rank_is_told_what_differs(ranks):
    assert "indexes or settings differ: samples is 14 here but 13 on rank 1; data is" in ranks[0]["data"]
    assert "samples is 13 here but 14 on rank 0" in ranks[1]["data"]
    assert "seed is 1 here but 0 on rank 0" in ranks[1]["seed"]
    assert "replicas is 1 here but 2 on rank 1" in ranks[0]["replicas"]


def test_the_check_keeps_off_the_gpu_however_the_backend_is_named(data, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", LOOPBACK)
    dist.init_process_group("cuda:gloo", store=dist.HashStore(), rank=0, world_size=1)  # nothing for CPUs
    try:
        assert len(fresh_clips(loader_of(data))) == 14
    finally:
        dist.destroy_process_group()


def test_the_check_runs_no_collective_and_none_at_all_when_the_ranks_are_given(ranks):
    """So it is the same under NCCL."""
    for seen in ranks:
        assert seen["given"] > 0 and (seen["agreeing"], seen["collectives"]) == (None, 0)


@pytest.mark.parametrize("case", ["in turn", "after previews", "twins"])
def test_rank_0_may_build_loaders_and_look_at_them_first(ranks, case):
    keys = ranks[0][case] + ranks[1][case]
    assert len(keys) == len(set(keys)) == 14


def test_a_rank_that_is_alone_in_its_epoch_or_its_loader_is_told(ranks):
    assert all("left the last epoch early" in seen["ahead"] for seen in ranks) and ranks[1]["steps"] == 2
    assert "rank 1 has not come within 1 s" in ranks[0]["alone"] and "world_size=1" in ranks[0]["alone"]


RESTARTED = """
import os, sys, torch.distributed as dist
from clipfeed import LatentCache, VideoLoader

class Group(dist.ProcessGroup):  # like NCCL's, it connects only when it is used
    def getBackendName(self):
        return "lazy"

dist.Backend.register_backend("lazy", lambda store, rank, ranks, _: Group(rank, ranks), devices=["cuda"])
dist.init_process_group("lazy")
start = int(os.environ["TORCHELASTIC_RESTART_COUNT"])
os.environ["TORCHELASTIC_RESTART_COUNT"] = str(dist.get_rank())  # machines count differently
loader = VideoLoader(sys.argv[1], sizes=[(8, 8)], seed=start, timeout=60)
steps = len(list(loader))
if start == 0 and dist.get_rank() == 1:
    dist.distributed_c10d._get_default_store().wait(["rank 0 fills"])
    os._exit(1)
dist.distributed_c10d._get_default_store().set("rank 0 fills", "")
cache = LatentCache(sys.argv[2], loader)
cache.encode_clips(lambda batch: {"latents": batch["video"]}, encoder="vae")
print("finished", len(list(cache)) == steps)
"""


def test_the_ranks_meet_again_after_a_restart(data, tmp_path):
    (tmp_path / "train.py").write_text(RESTARTED)
    output = run("--max-restarts=1", tmp_path / "train.py", data, tmp_path / "cache", ranks=2)
    assert output.count("finished") == output.count("True") == 2


def test_ranks_that_only_the_environment_names(data, tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(ValueError, match=r"WORLD_SIZE is 2.*give rank and world_size"):
        list(loader_of(data))
    keys, counts = [], []
    for rank in "01":
        monkeypatch.setenv("RANK", rank)
        cache = LatentCache(tmp_path, loader_of(data))
        counts.append(cache.encode_clips(lambda batch: {"latents": batch["video"]}, encoder="vae"))
        own = fresh_clips(cache)
        assert own == fresh_clips(loader_of(data))
        keys += own
    assert len(keys) == len(set(keys)) == 14 and counts == [14, 0]


@pytest.mark.parametrize("name", ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"])
def test_other_launchers_must_say_whether_their_processes_share_the_data(data, monkeypatch, name):
    monkeypatch.setenv(name, "4")
    with pytest.raises(ValueError, match=f"{name} is 4"):
        list(loader_of(data))
    assert len(fresh_clips(loader_of(data, rank=0, world_size=1))) == 14
