"""The example for Ray Train."""

import json
import subprocess
import sys
from contextlib import suppress

import psutil
import ray
import torch

from tests.cluster.common import ROOT, cluster_of, until


def steps_in(output):
    """They are taken away, so that the next run's stand alone."""
    found = []
    for log in output.glob("rank*.jsonl"):
        found += map(json.loads, log.read_text().splitlines())
        log.unlink()
    return found


def train_processes():
    """The controller and the workers, by the titles that Ray gives them."""
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if "".join(process.cmdline()).startswith(("ray::TrainController", "ray::RayTrainWorker")):
                found.append(process)
    return found


def test_a_run_that_is_killed_on_two_workers_goes_on_with_three(tmp_path):
    command = [sys.executable, ROOT / "examples/train_ray.py", "--output", tmp_path]
    snapshot = tmp_path / "run/checkpoint_manager_snapshot.json"
    with cluster_of({"num_cpus": 6}):
        with subprocess.Popen([*command, "--workers", "2", "--epochs", "1000"]) as first:
            try:
                until(lambda: snapshot.exists() or first.poll() is not None, 250)
                running = train_processes()
            finally:
                first.kill()
        assert len(running) == 3
        # Ray counts their CPUs as free while they may still log a step or name a checkpoint.
        assert not psutil.wait_procs(running, timeout=120)[1]
        until(lambda: ray.available_resources().get("CPU") == 6)
        latest = json.loads(snapshot.read_text())["latest_checkpoint_result"]["checkpoint_dir_name"]
        saved = torch.load(tmp_path / "run" / latest / "state.pt")
        kept = [x for x in steps_in(tmp_path) if x["step"] <= saved["step"]]
        epochs = saved["loader"]["epoch"] + 2
        subprocess.run([*command, "--workers", "3", "--epochs", str(epochs)], check=True)
    assert len(list(tmp_path.glob("rank*.jsonl"))) == 3
    later = steps_in(tmp_path)
    assert kept and min(x["step"] for x in later) == saved["step"] + 1
    for epoch in range(epochs):
        keys = [key for x in kept + later if x["epoch"] == epoch for key in x["keys"]]
        assert sorted(keys) == [f"{i:02}.mp4" for i in range(50)]
