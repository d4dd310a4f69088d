"""Remote videos: how few requests and bytes a clip takes, how far ahead, and through outages."""

import time

import pytest

from clipfeed import StorageError, build_index, probe
from tests.index.common import write_tar
from tests.loader import seams
from tests.loader.common import loader_of, plain
from tests.media import remux, write_video
from tests.servers import serve_bucket, serve_http

FORMS = {
    "last.mp4": {},
    "first.mp4": {"movflags": "faststart"},
    "fragments.mp4": {"movflags": "frag_keyframe+empty_moov+default_base_moof+global_sidx"},
    "a.mkv": {},
}
OPTIONS = {"sizes": [(16, 16)], "frames": 5, "batch_size": 1}


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    """Videos of 30 GOPs, each in a file and in a shard."""
    folder = tmp_path_factory.mktemp("long")
    video = write_video(folder / "source.mp4", 300, 160, 96, gop=10, options={"crf": "10"})
    for name, muxer in FORMS.items():
        remux(video, folder / name, muxer=muxer)
    write_video(
        folder / "a.webm",
        300,
        160,
        96,
        gop=10,
        codec="libvpx-vp9",
        options={"deadline": "realtime", "b": "900k"},
    )
    write_video(folder / "hev1.mp4", 300, 160, 96, gop=10, codec="libx265", options={"crf": "2"})
    for path in list(folder.iterdir()):
        write_tar(path.with_name(f"{path.name}.tar"), [("0.txt", "x" * 999), (path.name, path)])
    return folder


@pytest.mark.parametrize("serve", [serve_http, serve_bucket])
@pytest.mark.parametrize("packed", ["", ".tar"])
@pytest.mark.parametrize("name", [*FORMS, "a.webm", "hev1.mp4"])
def test_a_clip_takes_two_requests_and_only_its_stretch(long, serve, name, packed):
    size = (long / name).stat().st_size
    assert size > seams.FETCHED_WHOLE
    with serve(long) as server:
        loader, local = (
            loader_of(f"{at}/{name}{packed}", num_workers=0, **OPTIONS) for at in (server.url, long)
        )
        for _ in range(4):
            server.reset_counts()
            assert plain(loader) == plain(local)
            assert len(server.requests) <= 2 and server.bytes_sent < size / 6


def test_small_fragments_are_probed_in_blocks(long):
    with serve_http(long) as server:
        assert probe(f"{server.url}/fragments.mp4") == probe(long / "fragments.mp4")
        assert len(server.requests) <= 8


@pytest.mark.parametrize("name", ["a.mkv", "a.webm"])
def test_a_local_clip_of_a_demuxed_video_needs_no_scan(long, name, monkeypatch):
    want, index = plain(loader_of(long / name, **OPTIONS)), build_index(long / name)
    seams.forbid_scans(monkeypatch)
    assert plain(loader_of(index, **OPTIONS)) == want
    seams.open_in_python(monkeypatch)
    assert plain(loader_of(index, **OPTIONS)) == want


def test_small_files_take_one_request_each_and_many_are_in_flight(data):
    with serve_http(data) as server:
        loader = loader_of(server.url + "/metadata.csv", clips_per_video=2, batch_size=1, num_workers=1)
        server.reset_counts()
        server.delay, batches = 0.3, iter(loader)
        first = next(batches)
        assert server.most_in_flight >= 14
        server.delay = 0
        assert plain([first, *batches]) == plain(loader_of(data, clips_per_video=2, batch_size=1))
        assert len(server.requests) <= 2 * 14  # this epoch and the next


def test_fetching_ahead_keeps_within_the_bound(long, tmp_path, monkeypatch):
    (tmp_path / "m.csv").write_text("path,text\n" + "last.mp4,x\n" * 40)
    rooms, bound = seams.watch_room(monkeypatch), (long / "last.mp4").stat().st_size * 5
    with serve_http(long) as server:
        index = build_index(tmp_path / "m.csv", root=server.url)
        assert len(list(loader_of(index, prefetch_bytes=bound, num_workers=1, **OPTIONS))) == 40
    assert min(rooms)[0] >= 0 and max(early for _, early in rooms) > 0


@pytest.mark.parametrize("num_workers", [0, 2])
def test_a_run_outlasts_an_outage_until_its_timeout(data, num_workers):
    with serve_http(data) as server:
        loader, hasty = (
            loader_of(server.url + "/metadata.csv", num_workers=num_workers, timeout=x) for x in (60, 0.5)
        )
        back = time.monotonic() + 1.5  # many more than five of the shortened pauses
        server.intercept = lambda request: (503, {}, b"") if time.monotonic() < back else None
        with pytest.warns(UserWarning, match="503.*still trying"):
            assert plain(loader) == plain(loader_of(data))
        del loader
        server.always = "503"
        with pytest.raises(StorageError, match="raise the loader's timeout"), pytest.warns(UserWarning):
            list(hasty)
