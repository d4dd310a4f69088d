"""The loader on servers that take 80 ms for each request, and the bytes that a clip fetches."""

import itertools
import multiprocessing
import threading
import time
from contextlib import contextmanager

import pytest

from benchmarks.test_loader import FRAMES, SIZE, linked
from benchmarks.test_training import transcoded
from clipfeed import VideoLoader, build_index
from clipfeed._native import media
from clipfeed.loader.read_ahead import ReadAhead
from clipfeed.media.containers import open_video
from tests.index.common import write_tar
from tests.media import remux
from tests.servers import serve_bucket, serve_http

DELAY, CLIPS, PREFETCH_BYTES = 0.08, 48, 256 << 20


@contextmanager
def apart(serve, folder):
    """A server in its own process, which leaves this one its GIL. Yields its URL and a way to call it."""
    ours, theirs = multiprocessing.Pipe()
    with serve(folder) as server:
        server.shutdown()

        def obey():
            threading.Thread(target=server.serve_forever, daemon=True).start()
            while True:
                server.delay = theirs.recv()
                theirs.send((len(server.requests), server.bytes_sent))
                server.reset_counts()

        child = multiprocessing.get_context("fork").Process(target=obey)
        child.start()
        try:
            yield server.url, lambda delay: ours.send(delay) or ours.recv()
        finally:
            child.kill()


def needed_bytes(loader, batches, folder):
    """Each clip's header, and the packets from its keyframe to the last that it depends on."""
    total, records = 0, {record.key: record for record in loader.index._table}
    for batch in batches:
        for key, frames in zip(batch["key"], batch["frame_indices"], strict=True):
            with open_video(folder / key.rpartition("/")[2]) as video:
                parts = media.plan_slices(video.track, video.reader, frames.tolist())
                packets = range(parts[0].packets[0], parts[-1].packets[-1] + 1)
                total += records[key].blob.header_size + sum(len(video.reader.read(i)) for i in packets)
    return total


@pytest.mark.parametrize("start", ["random", "keyframe"])
@pytest.mark.parametrize("form", ["files", "tar"])
@pytest.mark.parametrize("serve", [serve_http, serve_bucket], ids=["http", "s3"])
def test_a_delay_for_each_request(benchmark, report, videos, tmp_path, monkeypatch, serve, form, start):
    files = sorted(linked(next(iter(videos.values())), tmp_path, CLIPS).iterdir())
    write_tar(tmp_path / "all.tar", [(path.name, path) for path in files])
    options = {"sizes": [SIZE], "frames": FRAMES, "start": start, "prefetch_bytes": PREFETCH_BYTES}
    admit, rooms, ratios = ReadAhead._admit, [], []
    monkeypatch.setattr(
        ReadAhead, "_admit", lambda self, *a, **k: admit(self, *a, **k) or rooms.append(self._feed.room)
    )
    with apart(serve, tmp_path) as (url, set_delay):
        index = build_index(f"{url}/all.tar" if form == "tar" else f"{url}/{{0..{CLIPS - 1}}}.mp4")
        loader, steps = VideoLoader(index, num_workers=2, **options), 16 if start == "random" else 48

        def seconds(delay):
            """In the steady state, after the first three batches."""
            set_delay(delay)
            loader.set_epoch(0)
            batches = (batch for _ in itertools.count() for batch in loader)
            list(itertools.islice(batches, 3))
            began = time.perf_counter()
            sum(1 for _ in itertools.islice(batches, steps))
            return time.perf_counter() - began

        benchmark.pedantic(lambda: ratios.append(seconds(0) / seconds(DELAY)), rounds=3)
        report("its speed, over that without the delay", sorted(ratios)[1], "x")
        report("most memory read ahead, of the bound", 100 - 100 * min(rooms) / PREFETCH_BYTES, "%")
        loader.set_epoch(99), time.sleep(1), set_delay(0)
        batches = list(VideoLoader(index, num_workers=0, **options))
        requests, sent = set_delay(0)
    report("requests for a clip", requests / CLIPS, "")
    report("bytes over those needed", sent / needed_bytes(loader, batches, tmp_path), "times")


def test_the_bytes_of_a_clip_from_webm(benchmark, report, videos, tmp_path):
    """200 files of one minute, each against the same VP9 stream in MP4."""
    options = {"deadline": "realtime", "cpu-used": "8", "b": "500k", "g": "60"}
    short = transcoded(next(iter(videos.values()))[0], tmp_path / ".short.webm", "libvpx-vp9", 180, options)

    def a_minute(packets):
        length = packets[-1].pts + packets[1].pts
        for turn in range(-(-60_000 // length)):
            for old in packets:
                new = type(old)(bytes(old))
                new.pts = new.dts = old.pts + turn * length
                new.time_base, new.is_keyframe = old.time_base, old.is_keyframe
                yield new

    minute, sent = remux(short, tmp_path / ".a.webm", edit=a_minute), {}
    for path in (minute, remux(minute, tmp_path / ".a.mp4")):
        with serve_http(linked([path], tmp_path, 200)) as server:
            loader = VideoLoader(
                f"{server.url}/{{0..199}}{path.suffix}", sizes=[(8, 8)], frames=FRAMES, num_workers=0
            )
            server.reset_counts()
            list(loader)
            sent[path.suffix] = server.bytes_sent
    report("WebM over MP4", benchmark.pedantic(lambda: sent[".webm"] / sent[".mp4"], rounds=1), "times")
