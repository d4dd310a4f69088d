import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

from clipfeed.storage import shared_folder
from clipfeed.storage.shared_folder import SharedFolder


def test_a_draft_that_is_being_swept_is_not_taken_for_one_that_is_being_written(tmp_path, monkeypatch):
    folder, real, sweeping, go_on = (
        SharedFolder(tmp_path, None),
        shared_folder.locked_draft,
        threading.Event(),
        threading.Event(),
    )
    (tmp_path / ".drafts").mkdir()
    folder._draft("a").touch()

    @contextmanager
    def slowly(*arguments):
        with real(*arguments) as is_ours:
            if not sweeping.is_set():
                sweeping.set(), go_on.wait()
            yield is_ours

    def claim(name):
        with folder.claim(name, wait=False) as is_ours:
            return is_ours

    monkeypatch.setattr(shared_folder, "locked_draft", slowly)
    with ThreadPoolExecutor(2) as threads:
        first = threads.submit(claim, "b")
        sweeping.wait()
        second = threads.submit(claim, "a")
        wait([second], 0.2)
        go_on.set()
    assert first.result() and second.result()
