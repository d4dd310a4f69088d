"""Ranks that come from torch.distributed, under the real torchrun."""

import json
import shutil
import sys

import pytest
import torch.distributed as dist

from tests.launch import LOOPBACK, run
from tests.loader.common import loader_of

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="names the loopback interface")

RANK = """
import json, pathlib, sys, torch.distributed as dist
from clipfeed import ClipfeedError, VideoLoader

data, fewer, output = sys.argv[1:]
def keys(loader):
    return [key for batch in loader for key in batch["key"]]
def error(source, **options):
    try:
        VideoLoader(source, **options)
    except ClipfeedError as error:
        return str(error)

early = VideoLoader(data, sizes=[(8, 8)])
dist.init_process_group("gloo")
rank, seen = dist.get_rank(), {}
seen["early"] = keys(early)
seen["data"] = error([data, fewer][rank])
seen["seed"] = error(data, seed=rank)
seen["replicas"] = error(data, replicas=rank + 1)

def count():  # keeps no reference: a group that outlives destroy_process_group may abort the exit
    return dist.group.WORLD._get_sequence_number_for_group()
before = count()
given = VideoLoader([data, fewer][rank], sizes=[(8, 8)], rank=rank, world_size=2)
given.load_state_dict(given.state_dict())
seen["given"] = len(keys(given)), count() - before
VideoLoader(data)
seen["not given"] = count() - before

dist.get_backend_config, dist.new_group = lambda: "cuda:nccl", None
before = count()
seen["store"] = error(data, seed=rank), error(data), count() - before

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
        assert len(loader_of(data)) > 0
    finally:
        dist.destroy_process_group()


def test_under_nccl_the_check_goes_through_the_store(ranks):
    for rank, (differing, agreeing, collectives) in enumerate(seen["store"] for seen in ranks):
        assert f"seed is {rank} here but {1 - rank} on rank {1 - rank}" in differing
        assert (agreeing, collectives) == (None, 0)


def test_no_collective_runs_when_the_ranks_are_given(ranks):
    for seen in ranks:
        clips, collectives = seen["given"]
        assert clips > 0 and collectives == 0 < seen["not given"]
