import errno
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from clipfeed import ClipfeedError, StorageError, VideoError, build_index
from tests.loader import seams
from tests.loader.common import fresh_clips, loader_of, plain, worker_threads
from tests.media import write_video
from tests.servers import serve_http

pytestmark = pytest.mark.filterwarnings("ignore:a sample was replaced")


def damage(folder, *names):
    index = build_index(folder)
    for name in names:
        os.truncate(folder / name, 300)
    return index


@pytest.mark.parametrize("clips_per_video", [1, 3])
def test_a_bad_sample_is_replaced_from_its_bucket_alike_for_any_workers(own_data, clips_per_video):
    healthy = list(loader_of(own_data, clips_per_video=clips_per_video))
    index = damage(own_data, "04.mp4")
    loader = loader_of(index, clips_per_video=clips_per_video)
    with pytest.warns(UserWarning, match=r"replaced.*04\.mp4"):
        batches = list(loader)
    assert plain(batches) == plain(
        loader_of(index, clips_per_video=clips_per_video, num_workers=0, prefetch_bytes=0)
    )
    assert fresh_clips(batches) == [clip for clip in fresh_clips(healthy) if clip[0] != "04.mp4"]
    assert [batch["video"].shape for batch in batches] == [batch["video"].shape for batch in healthy]
    stand_ins = {
        key for batch in batches for key, repeat in zip(batch["key"], batch["repeat"], strict=True) if repeat
    }
    assert stand_ins <= {"01.mp4", "03.mp4", "06.mp4", "07.mp4", "09.mp4", "10.mp4"}
    assert loader.stats.repeats == clips_per_video and "has changed" in loader.stats.failures["04.mp4"]


def test_a_bucket_with_no_good_sample_keeps_its_shape(own_data):
    loader = loader_of(damage(own_data, "00.mp4"))
    (batch,) = [batch for batch in loader if batch["repeat"].any()]
    assert batch["video"].shape == (1, 5, 3, 24, 32)


def test_failures_can_stop_the_run(own_data, tmp_path):
    with pytest.raises(VideoError, match=r"04\.mp4"):
        list(loader_of(damage(own_data, "04.mp4"), on_error="raise"))
    data = write_video(tmp_path / "a.mp4", 9).read_bytes()
    (tmp_path / "many").mkdir()
    for i in range(80):
        (tmp_path / "many" / f"{i}.mp4").write_bytes(data)
    index = damage(tmp_path / "many", *(f"{i}.mp4" for i in range(0, 80, 2)))
    with pytest.raises(ClipfeedError, match=r"(?s)too many bad samples.*\.mp4: it has changed"):
        list(loader_of(index))
    assert len(fresh_clips(loader_of(index, max_failure_rate=1))) == 40
    for path in (tmp_path / "many").iterdir():
        path.write_bytes(b"")
    with pytest.raises(ClipfeedError, match=r"(?s)no stand-in.*has changed"):
        list(loader_of(index))
    assert not worker_threads()


def test_a_file_deleted_mid_epoch_raises_its_name(own_data):
    batches = iter(loader_of(own_data, shuffle=False, num_workers=0))
    next(batches)
    (own_data / "11.mp4").unlink()
    with pytest.raises(StorageError, match=r"11\.mp4: No such file"):
        list(batches)


def test_a_file_shortened_mid_epoch_is_replaced(own_data):
    loader = loader_of(own_data, shuffle=False, start="center", num_workers=0)
    batches = iter(loader)
    next(batches)
    write_video(own_data / "11.mp4", 10)
    list(batches)
    assert "changed since it was indexed" in loader.stats.failures["11.mp4"]


def pread(descriptor, size, offset):
    """For one thread, on any system."""
    os.lseek(descriptor, offset, os.SEEK_SET)
    return os.read(descriptor, size)


@pytest.mark.parametrize(("owner", "call"), [(os, "pread"), (Path, "open")], ids=["read", "open"])
def test_a_passing_io_error_is_retried(data, monkeypatch, owner, call):
    index, errors = build_index(data), [OSError(errno.EIO, "a hiccup")] * 2
    want, real = plain(loader_of(index)), getattr(owner, call, pread)

    def flaky(*arguments, **options):
        if errors:
            raise errors.pop()
        return real(*arguments, **options)

    monkeypatch.setattr(owner, call, flaky, raising=False)
    assert plain(loader_of(index, num_workers=0)) == want and not errors


def test_retries_do_not_multiply(data, monkeypatch):
    monkeypatch.setenv("CLIPFEED_RETRIES", "5")
    with serve_http(data) as server:
        loader = loader_of(server.url + "/03.mp4", prefetch_bytes=0)
        server.always, before = "503", len(server.requests)
        with pytest.raises(StorageError, match="attempts: 6"):
            list(loader)
        assert len(server.requests) - before == 6


def test_a_stall_ends_in_an_error_that_names_the_file(data):
    release = threading.Event()
    with pytest.raises(StorageError, match=r"gave up after 0\.1 s of waiting for 00\.mp4"):
        list(loader_of(data, shuffle=False, timeout=0.1, transform=lambda x, _: release.wait() and x))
    release.set()
    for thread in worker_threads():
        thread.join()


def test_a_transforms_error_is_not_a_bad_sample(data):
    with pytest.raises(ZeroDivisionError):
        list(loader_of(data, transform=lambda sample, generator: 1 / 0))
    with pytest.raises(TypeError, match="must return"):
        list(loader_of(data, transform=lambda sample, generator: None))


def test_leaving_the_loop_ends_the_threads(data):
    for _ in loader_of(data, num_workers=3):
        assert len(worker_threads()) == 3
        break
    assert not worker_threads()


@pytest.mark.parametrize("clips_per_video", [1, 4])
def test_reading_ahead_is_bounded_in_bytes(data, monkeypatch, clips_per_video):
    sizes, bound = seams.count_allocations(monkeypatch), 3 * (2 * 9 * 3 * 32 * 24)
    handed_out, ahead = 0, []
    for batch in loader_of(data, prefetch_bytes=bound, num_workers=8, clips_per_video=clips_per_video):
        handed_out += batch["video"].nbytes
        ahead.append(sum(sizes) - handed_out)
    assert 0 < max(ahead) <= bound


STUCK = """
import signal, sys, threading, clipfeed
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored
def hang(sample, generator):
    print("stuck", flush=True)
    threading.Event().wait()
next(iter(clipfeed.VideoLoader(sys.argv[1], transform=hang, num_workers=1)))
"""


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_ctrl_c_ends_a_program_whose_worker_is_stuck(data):
    with subprocess.Popen(
        [sys.executable, "-c", STUCK, data], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as child:
        try:
            assert child.stdout.readline() == "stuck\n"
            child.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in child.communicate(timeout=60)[1]
        finally:
            child.kill()


def test_a_program_may_end_while_batches_are_being_read(data):
    loader = "clipfeed.VideoLoader(sys.argv[1], sizes=[(999, 999)], frames=[1, 6])"
    code = f"import sys, clipfeed; next(it := iter({loader}))"
    result = subprocess.run([sys.executable, "-c", code, data], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
