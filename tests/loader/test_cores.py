"""The default number of threads."""

import os

import pytest

from clipfeed import VideoLoader, system


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Sixteen cores, in a control group without a limit."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)), raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 16)
    monkeypatch.setattr(system, "_CGROUPS", tmp_path)
    monkeypatch.setattr(system, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    return tmp_path


@pytest.mark.parametrize(
    "group,files,threads",
    [
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/pod/box", {"pod/cpu.max": "400000 100000", "pod/box/cpu.max": "max 100000"}, 4),
        ("3:cpu,cpuacct:/docker/1", {"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, 2),
        ("3:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 16),
    ],
)
def test_a_containers_quota_counts(data, machine, group, files, threads):
    for name, text in (files | {"own": f"4:memory:/\n{group}"}).items():
        (machine / name).parent.mkdir(parents=True, exist_ok=True)
        (machine / name).write_text(f"{text}\n")
    assert VideoLoader(data).num_workers == threads


@pytest.mark.parametrize(
    "variables",
    [
        {"LOCAL_WORLD_SIZE": 4},
        {"NODE_RANK": 0, "LOCAL_RANK": 1, "WORLD_SIZE": 4},
        {"OMPI_COMM_WORLD_LOCAL_SIZE": 4},
        {"MPI_LOCALNRANKS": 4},
        {"SLURM_STEP_TASKS_PER_NODE": "8(x2),4", "SLURM_NODEID": 2},
    ],
)
def test_the_ranks_of_a_machine_share_its_cores_even_if_they_start_later(
    data, machine, monkeypatch, variables
):
    loader = VideoLoader(data)
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    assert loader.num_workers == 4


def test_cores_that_slurm_has_given_to_one_rank_are_not_divided_again(data, machine, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(4)))
    monkeypatch.setenv("SLURM_STEP_TASKS_PER_NODE", "4")
    assert VideoLoader(data).num_workers == 4
