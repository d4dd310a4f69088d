import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from clipfeed import read_clip


def python(code, *args):
    result = subprocess.run([sys.executable, "-c", code, *map(str, args)], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.strip()


def test_importing_and_probing_load_nothing_heavy(made):
    loaded = (
        "print(sorted({'av', 'decord', 'torch', 'pyarrow', 'datasets', 'transformers'} & set(sys.modules)))"
    )
    code = f"import sys, clipfeed; {loaded}; clipfeed.probe(sys.argv[1]); {loaded}"
    assert python(code, made("plain.mp4")).split("\n") == ["[]", "['av']"]


@pytest.mark.parametrize(
    "first", ["import decord, torch", "import torch, decord; decord.bridge.set_bridge('torch')", "pass"]
)
def test_any_import_order(made, first):
    paths = [made(name) for name in ("plain.mp4", "av1.mp4", "h264.mkv")]
    read = "for path in sys.argv[1:]: print(int(clipfeed.read_clip(path, [5]).sum()))"
    sums = python(f"{first}\nimport sys, clipfeed\n{read}\nimport pyarrow.compute", *paths).split()
    assert sums == [str(int(read_clip(path, [5]).sum())) for path in paths]


def clip_bytes(path):
    return read_clip(path, [9, 20, 9], width=256, height=256, dtype=torch.float32).numpy().tobytes()


@pytest.mark.parametrize("method", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_children_read_after_their_parent_has(made, method):
    paths = [made("plain.mp4"), made("h264.mkv")]
    want = [clip_bytes(path) for path in paths]
    torch.ones(10**6).clone()  # starts torch's thread pool, which a forked child must not touch
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert pool.map_async(clip_bytes, paths).get(60) == want


def test_many_threads(made):
    jobs = [
        (made(name), range(i, i + 5))
        for i in range(30)
        for name in ("open_gop.mp4", "h264.mkv", "animation.gif")
    ]
    with ThreadPoolExecutor(12) as pool:
        clips = list(pool.map(lambda job: read_clip(*job), jobs))
    assert all(torch.equal(clip, read_clip(*job)) for clip, job in zip(clips, jobs, strict=True))


EXIT_DURING_A_READ = """
import io, sys, threading, time, clipfeed

class Slow(io.FileIO):
    def read(self, size):
        reading.set()
        while True:
            time.sleep(0.001)

class Lingering:
    def __del__(self, sleep=time.sleep):
        sleep(0.2)

reading, sys.lingering = threading.Event(), Lingering()
threading.Thread(target=clipfeed.probe, args=[Slow(sys.argv[1])], daemon=True).start()
reading.wait()
print("done")
"""


def test_a_program_may_end_while_a_daemon_thread_is_in_native_code(made):
    assert python(EXIT_DURING_A_READ, made("plain.mp4")) == "done"
