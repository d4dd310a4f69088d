"""Programs end cleanly, and forked children run, whatever the threads are doing."""

import multiprocessing
import os
import signal
import sys
import threading

import pytest

from clipfeed.properties import cached_property
from tests.launch import run, start
from tests.media import write_video
from tests.servers import serve_http

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and fork")

ENDLESS = """
import sys, threading, torch, clipfeed
begun = threading.Event()
def transform(sample, generator):
    while sample["key"] == "1.mp4":
        begun.set()
        torch.ones(300, 300) @ torch.ones(300, 300)
    return sample
for batch in clipfeed.VideoLoader(sys.argv[1], batch_size=1, frames=2, shuffle=False, transform=transform):
    begun.wait()
    break
"""


def test_a_script_may_end_during_a_transform(tmp_path):
    for i in range(2):
        write_video(tmp_path / f"{i}.mp4", 2).with_suffix(".txt").write_text("x")
    assert run("-c", ENDLESS, tmp_path) == ""


INDEXING = """
import signal, sys, clipfeed
signal.signal(signal.SIGINT, signal.default_int_handler)
clipfeed.build_index([{"path": f"{sys.argv[1]}/{i}.mp4", "text": "x"} for i in range(8)])
"""


def test_ctrl_c_does_not_wait_for_a_stalled_server(tmp_path, monkeypatch):
    monkeypatch.setenv("CLIPFEED_TIMEOUT", "3600")
    with serve_http(tmp_path) as server:
        server.always = "stall"
        with start("-c", INDEXING, server.url) as process:
            try:
                server.stalled.wait()
                os.kill(process.pid, signal.SIGINT)
                assert "KeyboardInterrupt" in process.communicate()[0]
            finally:
                process.kill()


def test_a_child_does_not_wait_for_a_property_that_its_parent_was_computing():
    class Lazy:
        @cached_property
        def value(self):
            begun.set()
            return os.getpid() != parent or forked.wait()

    begun, forked, parent = threading.Event(), threading.Event(), os.getpid()
    threading.Thread(target=lambda: Lazy().value).start()
    begun.wait()
    child = multiprocessing.get_context("fork").Process(target=lambda: Lazy().value, daemon=True)
    child.start(), forked.set(), child.join()
    assert child.exitcode == 0
