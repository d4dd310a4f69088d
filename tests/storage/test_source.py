import io
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from clipfeed import StorageError
from clipfeed.storage.opening import open_source
from clipfeed.storage.source import Part

DATA = bytes(range(200))


@pytest.fixture
def path(tmp_path):
    (tmp_path / "data").write_bytes(DATA)
    return tmp_path / "data"


@pytest.mark.parametrize("form", [str, lambda path: path, lambda _: DATA, lambda _: io.BytesIO(DATA)])
def test_every_form_reads_the_same_ranges(path, form):
    with open_source(form(path)) as source:
        assert (source.size, source.read(5, 3), source.read(198, 9)) == (200, DATA[5:8], DATA[198:])
        part = Part(source, 10, 20, "part").as_file()
        part.seek(-5, os.SEEK_END)
        assert part.read() == DATA[25:30]


@pytest.mark.parametrize("has_pread", [True, False])
def test_threads_share_an_open_file(path, monkeypatch, has_pread):
    if not has_pread:
        monkeypatch.delattr(os, "pread", raising=False)
    with open_source(path) as source, ThreadPoolExecutor(8) as pool:
        assert b"".join(pool.map(source.read, range(200), [1] * 200)) == DATA


def test_a_file_that_shrinks_is_an_error(path):
    with open_source(path) as source:
        os.truncate(path, 50)
        with pytest.raises(StorageError, match="data: the file became shorter"):
            source.read(40, 20)


def test_what_is_not_a_file_is_named(tmp_path):
    with pytest.raises(StorageError, match="gone: No such file"), open_source(tmp_path / "gone"):
        pass
    with pytest.raises(StorageError, match="is a folder"), open_source(tmp_path):
        pass
