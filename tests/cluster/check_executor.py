"""`RayExecutor` on a head for the trainer and a node for decoding."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
from collections import defaultdict
from functools import partial
from pathlib import Path

import pytest
import ray
import torch
from click.testing import CliRunner
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

import clipfeed
from clipfeed import (
    Audio,
    ClipfeedError,
    Dataset,
    LatentCache,
    RayExecutor,
    StorageError,
    VideoLoader,
    build_index,
)
from clipfeed.cli import main
from tests.cache.encoders import check_against
from tests.cluster import work
from tests.cluster.common import cluster_of, until
from tests.loader.common import loader_of, plain
from tests.media import write_video
from tests.servers import serve_http
from tests.sounds import write_sound

DECODING = {"num_cpus": 8, "num_gpus": 2, "labels": {"pool": "cpu"}}


@pytest.fixture(scope="module")
def cluster():
    with cluster_of({"num_cpus": 1, "resources": {"trainer": 1}}, DECODING) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def pool(cluster, data):
    with RayExecutor(2, 2) as pool:
        keeper = loader_of(data, executor=pool)  # noqa: F841 (or each test would start the actors anew)
        yield pool


@pytest.mark.parametrize(
    "options",
    [
        {"random_crop": True, "random_flip": True, "columns": ["times", "aesthetic_score"]},
        {"clips_per_video": 3, "dtype": torch.float16, "layout": "CTHW", "last_batch": "pad"},
        {"start": "tile", "num_workers": 0, "transform": work.labelled},
    ],
)
def test_the_same_batches_and_states(data, pool, options):
    far, near = loader_of(data, executor=pool, **options), loader_of(data, **options)
    for _ in range(2):
        for got, want in zip(far, near, strict=True):
            assert plain([got]) == plain([want]) and far.state_dict() == near.state_dict()


def test_streams_sound_remote_files_and_proxies(tmp_path, pool):
    for i in range(3):
        write_sound(tmp_path / f"{i}.mp4", "aac", 16000, "mono", 1, delay=0.1 * i)
    (tmp_path / "m.csv").write_text("path,text,c\n" + "".join(f"{i}.mp4,x,{2 - i}.mp4\n" for i in range(3)))
    with serve_http(tmp_path) as server:
        dataset = Dataset(f"{server.url}/m.csv", streams={"control": "c"}, executor=pool)
        for far, near in [(None, None), (tmp_path / "far", tmp_path / "near")]:
            got = plain(loader_of(dataset, audio=Audio(8000), proxies=far, executor=pool))
            assert got == plain(loader_of(dataset, audio=Audio(8000), proxies=near))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("batches", [{"batch_size": 1}, {"pack": True, "max_tokens": 3000}])
def test_a_batch_owns_its_memory(data, pool, batches):
    """The object store's is shared and cannot be written."""
    options = {"sizes": [(256, 256)], "frames": 5, "transform": work.nested, **batches}
    dataset = Dataset(data, where="num_frames > 1")
    for got, want in zip(
        VideoLoader(dataset, executor=pool, **options), VideoLoader(dataset, **options), strict=True
    ):
        for name in ("video", "noise", "nested", "array"):
            torch.testing.assert_close(got[name], want[name], rtol=0, atol=0)
        maps = Path("/proc/self/maps").read_text().splitlines()
        shared = [[int(x, 16) for x in line.split()[0].split("-")] for line in maps if "plasma" in line]
        places = [got["video"][0].data_ptr(), got["nested"][0][0].data_ptr(), got["array"][0].ctypes.data]
        assert shared and not [x for x in places for start, end in shared if start <= x < end]


def test_an_actor_keeps_to_its_cpus(data, pool):
    batches = list(loader_of(data, executor=pool, transform=work.crowd, num_workers=14))
    assert max(x for batch in batches for x in batch["at_once"]) == 2
    assert {x for batch in batches for x in batch["threads"]} == {1}


def test_the_clips_of_a_video_prefer_one_actor(data, pool):
    loader, actors = loader_of(data, executor=pool, transform=work.whose, num_workers=0), defaultdict(set)
    for batch in loader.steps(3 * len(loader)):
        for key, pid in zip(batch["key"], batch["pid"], strict=True):
            actors[key].add(pid)
    assert {len(pids) for pids in actors.values()} == {1}


def test_it_runs_any_function(pool):
    assert list(pool.map(pow, [2, 3], [3, 2])) == [8, 9]
    with pytest.raises(ZeroDivisionError):
        pool.submit(divmod, 1, 0).result()
    with pytest.raises(TypeError, match="serialize"):
        pool.submit(print, threading.Lock()).result()


def test_data_that_the_cluster_cannot_see(own_data, pool):
    """This path leads elsewhere in each process."""
    folder = os.open(own_data, os.O_RDONLY)
    mine = f"/proc/self/fd/{os.dup2(folder, 777)}"
    try:
        with pytest.raises(ClipfeedError, match=r"workers cannot see the data.*00\.mp4"):
            build_index(mine, executor=pool)
        loader = loader_of(mine, executor=pool)
        with pytest.raises(StorageError, match=r"the node \S+ cannot see the data"):
            list(loader)
        assert not loader.stats.failures
    finally:
        os.close(folder), os.close(777)


def test_the_commands_index_look_and_make_proxies(own_data, pool, tmp_path):
    def run(*arguments):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    flag = ["--ray", 'actors=1, num_cpus=2, label_selector={pool="cpu"}']
    far = run("index", own_data, "--list", "--index-path", tmp_path / "far.arrow", *flag)
    assert far == run("index", own_data, "--list", "--index-path", tmp_path / "near.arrow")
    looking = ["plan", own_data, "--decode", "all", "--json"]
    assert run(*looking, *flag) == run(*looking)
    made = []
    for folder, where in [(tmp_path / "far", flag), (tmp_path / "near", [])]:
        run("proxies", own_data, "--sizes", "32x24", "--proxies", folder, *where)
        made.append(
            {
                x.relative_to(folder): x.read_bytes()
                for x in folder.rglob("*")
                if x.is_file() and x.suffix != ".lock"
            }
        )
    assert made[0] == made[1] and len(made[0]) > 12


def test_a_cache_is_filled_by_an_encoder_that_each_gpu_actor_makes_once(data, pool, tmp_path):
    (made := tmp_path / "made").mkdir()
    cache = LatentCache(tmp_path / "cache", loader_of(data, transform=work.labelled))
    with RayExecutor(2, 1, num_gpus=1) as gpus:
        assert cache.encode_clips(partial(work.Model, made), encoder="vae", executor=gpus) == 14
        assert sorted(x.name.split()[1] for x in made.iterdir()) == ["0", "1"]
        assert cache.encode_captions(partial(work.Model, made), encoder="t5", executor=gpus) == 14
    check_against(cache, loader_of(data, transform=work.labelled))


def test_an_actor_that_is_killed_in_each_epoch_costs_no_sample(data, pool):
    far, near = (
        loader_of(data, executor=x, transform=work.whose, prefetch_bytes=40_000) for x in (pool, None)
    )
    killed = []
    for _ in range(3):
        for step, (got, want) in enumerate(zip(far, near, strict=True)):
            pid = got.pop("pid")[0]
            assert plain([got]) == plain([{name: want[name] for name in got}])
            if step == 3:
                os.kill(pid, signal.SIGKILL)
                killed.append(pid)
    assert len(set(killed)) == 3 and not far.stats.failures and not far.stats.repeats


def test_a_call_that_kills_every_actor_is_an_error(pool):
    with pytest.raises(ClipfeedError, match="Ray lost a call 8 time"):
        pool.submit(os._exit, 1).result()


def test_a_node_that_is_lost_costs_no_sample(data, cluster):
    doomed = cluster.add(num_cpus=2, resources={"spot": 2})
    options = {"sizes": [(256, 256)], "prefetch_bytes": 4 << 20}
    far = loader_of(data, executor=RayExecutor(2, 1, resources={"spot": 1}), **options)
    for step, (got, want) in enumerate(zip(far, loader_of(data, **options), strict=True)):
        assert torch.equal(got["video"], want["video"])
        if step == 1:
            cluster.remove_node(doomed, allow_graceful=False)
            spare = cluster.add(num_cpus=1, resources={"spot": 1})  # with room for only one
    assert not far.stats.failures
    cluster.remove_node(spare)


@pytest.mark.parametrize("num_workers", [0, 2])
def test_actors_that_cannot_be_placed(data, cluster, num_workers):
    said = r"Ray has placed only 0 of 2 actors with num_cpus=1, resources={'tpu': 1}"
    wanting = partial(RayExecutor, 2, 1, resources={"tpu": 1})
    with pytest.raises(ClipfeedError, match=f"gave up after 2 s.*{said}"):
        list(loader_of(data, executor=wanting(), timeout=2, num_workers=num_workers))
    with pytest.raises(ClipfeedError, match=f"gave up after 1 s.*{said}"):
        list(loader_of(data, executor=wanting(timeout=1), num_workers=num_workers))


@pytest.mark.parametrize("change", ["edited", "older"])
def test_another_version_of_clipfeed(data, cluster, tmp_path, change):
    copy = shutil.copytree(Path(clipfeed.__file__).parent, tmp_path / "clipfeed")
    shutil.copy(clipfeed._native.__file__, copy)
    if change == "older":
        shutil.rmtree(copy / "integrations")
    (copy / "errors.py").write_text((copy / "errors.py").read_text() + "# edited\n")
    # An editable install's finder would come first.
    finders = "import sys; sys.meta_path[:] = [x for x in sys.meta_path if 'Scikit' not in repr(x)]"
    (tmp_path / "sitecustomize.py").write_text(finders)
    other = RayExecutor(1, 1, runtime_env={"env_vars": {"PYTHONPATH": str(tmp_path)}})
    with pytest.raises(ClipfeedError, match="version of clipfeed"):
        list(loader_of(data, executor=other))


def test_dropping_the_loader_frees_the_actors_until_the_next_one(data, cluster):
    def marks():
        return ray.available_resources().get("trainer", 0)

    executor = RayExecutor(1, 0.5, resources={"trainer": 1})
    for _ in range(2):
        loader = loader_of(data, executor=executor)
        assert list(loader)
        until(lambda: not marks())
        del loader
        until(marks)


def test_its_actors_land_outside_the_trainers_placement_group(data, cluster):
    @ray.remote(num_cpus=1)
    def train(pickled):
        executor = pickle.loads(pickled)
        steps = len(list(loader_of(data, executor=executor)))
        return steps, executor.submit(ray.util.get_current_placement_group).result()

    group = ray.util.placement_group([{"CPU": 1, "trainer": 1}])
    strategy = PlacementGroupSchedulingStrategy(group, placement_group_capture_child_tasks=True)
    pickled = pickle.dumps(RayExecutor(1, 1, label_selector={"pool": "cpu"}))
    assert ray.get(train.options(scheduling_strategy=strategy).remote(pickled)) == (
        len(loader_of(data)),
        None,
    )
    ray.util.remove_placement_group(group)


SCRIPT = """
import sys, clipfeed
loader = clipfeed.VideoLoader(sys.argv[1], sizes=[(8, 8)], executor=clipfeed.RayExecutor(1, 1))
print(len(next(iter(loader))["key"]), "clips")
"""


def test_a_script_finds_the_running_cluster_and_may_end_at_any_time(tmp_path, cluster):
    write_video(tmp_path / "a.mp4", 20)
    ended = subprocess.run(
        [sys.executable, "-c", SCRIPT, tmp_path], capture_output=True, text=True, timeout=200
    )
    assert ended.returncode == 0 and "1 clips" in ended.stdout and "Traceback" not in ended.stderr, (
        ended.stderr
    )


@pytest.mark.parametrize("options", [{"actors": 0}, {"num_cpus": -1}, {"resorces": {}}])
def test_mistakes_show_at_once(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        RayExecutor(**options)
