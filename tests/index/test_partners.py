"""Finding and probing the files that a stream pairs with each sample."""

import os
import pickle
import shutil
import zipfile
from pathlib import Path

import pytest

from clipfeed import Audio, Dataset, Index, Stream, VideoLoader
from tests.index.common import build, stored_table, write_tar
from tests.index.test_upgrade import downgrade
from tests.media import write_image
from tests.servers import serve_http
from tests.sounds import write_sound

pytestmark = pytest.mark.filterwarnings("ignore:.*(caption|were left out)")


def stored_partners(index_path=None):
    """The rows of the only index of partners, beside that path or in the cache, by their videos' keys."""
    if index_path:
        tables = map(stored_table, index_path.parent.glob(f"{index_path.name}.*.partners"))
    else:
        paths = Path(os.environ["CLIPFEED_CACHE_DIR"]).rglob("*.v3.arrow")
        tables = (table for table in map(stored_table, paths) if "extra.row" in table.column_names)
    (table,) = tables
    return {row["key"]: row for row in table.to_pylist()}


def lacking(left_out, stream):
    """What is wrong with each partner. A file that may be a partner itself is a "stray"."""
    found = {key: reason.partition(f"{key}: its {stream}: ")[2] for key, reason in left_out}
    return {key: "stray" if "may be a partner itself" in why else why for key, why in found.items() if why}


def pairs(source, stream, **options):
    """For each sample that is no partner itself: its partner's number of frames, or what is wrong."""
    dataset = Dataset(source, streams={"other": stream}, **options)
    partners = stored_partners(options.get("index_path")) if len(dataset) else {}
    return {row.key: partners[row.key]["num_frames"] for row in dataset} | lacking(dataset.left_out, "other")


def packed(folder, kind):
    """The folder as it is, or as an archive; and what the keys then start with."""
    files = sorted(
        (path.relative_to(folder).as_posix(), path) for path in folder.rglob("*") if path.is_file()
    )
    if kind == "tar":
        return write_tar(folder.with_name("s.tar"), files), "s.tar/"
    if kind == "folder":
        return folder, ""
    with zipfile.ZipFile(folder.with_name("s.zip"), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, path in files:
            archive.write(path, name)
    return folder.with_name("s.zip"), "s.zip/"


@pytest.fixture
def image(tmp_path):
    return write_image(tmp_path / "image.png").read_bytes()


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize("kind", ["folder", "tar", "zip"])
def test_patterns_in_every_source(lay_out, tmp_path, image, opened, kind, remote):
    files = {f"v/{name}.mp4": 5 for name in ("a", "a.1", "b [*] é", "bad", "c", "two")}
    files |= {"m/a.1.mp4": 6, "m/b [*] e\u0301.png": image, "m/bad.mp4": b"junk", "m/c.mp4": 7, "m/c.txt": ""}
    source, prefix = packed(lay_out(files | {"m/two.mp4": 5, "m/two.png": image}), kind)
    with serve_http(tmp_path) as server:
        source = f"{server.url}/{source.name}" if remote else source
        found = pairs(source, "../m/{stem}.*")
        videos = {
            key.removeprefix(f"{prefix}v/"): x for key, x in found.items() if key.startswith(f"{prefix}v/")
        }
        assert [videos.pop(x) for x in ("a.1.mp4", "b [*] é.mp4", "c.mp4")] == [6, 1, 7]
        assert videos["a.mp4"].startswith("missing: ") and videos["a.mp4"].endswith("m/a.*")
        assert "m/bad.mp4: " in videos["bad.mp4"] and "ambiguous" in videos["two.mp4"]
        assert not {f"{prefix}m/c.mp4", f"{prefix}m/a.1.mp4"} & found.keys()
        opened.clear()
        server.reset_counts()
        assert pairs(source, "../m/{stem}.*") == found and not opened
        assert kind == "folder" or server.bytes_sent < 10  # an archive is not listed again


def test_a_refresh_opens_only_what_changed(lay_out, opened):
    data = lay_out({"0.mp4": 5, "0_m.mp4": 6, "1.mp4": 5})
    assert "1_m.mp4" in pairs(data, "{stem}_m.mp4")["1.mp4"]
    assert opened == ["0.mp4", "0_m.mp4", "1.mp4"]
    opened.clear()
    lay_out({"1_m.mp4": 7})
    assert "1_m.mp4" in pairs(data, "{stem}_m.mp4", refresh=False)["1.mp4"] and not opened
    build(data)  # what is trusted must still be the partners of this index
    assert pairs(data, "{stem}_m.mp4", refresh=False) == {"0.mp4": 6, "1.mp4": 7} and opened == ["1_m.mp4"]


@pytest.mark.parametrize("stream", ["Control Path", "../c/{stem}.*"])
def test_partners_that_the_main_index_does_not_see_are_refreshed(lay_out, opened, stream):
    data = lay_out({"m.csv": "path,text,Control Path\nv/0.mp4,a,c/0.mp4\n", "v/0.mp4": 5})
    assert pairs(data / "m.csv", stream)["v/0.mp4"].startswith("missing")
    for frames in (6, 7):
        lay_out({"c/0.mp4": frames})
        opened.clear()
        assert pairs(data / "m.csv", stream) == pairs(data / "m.csv", stream) == {"v/0.mp4": frames}
        assert opened == ["0.mp4"]


def test_a_columns_paths_start_where_the_manifests_do(lay_out, tmp_path):
    table = "file_name,text,control\nv/0.mp4,a,c/0.mp4\nv/1.mp4,b,v/0.mp4\nv/2.mp4,c,\n"
    files = {"metadata.csv": table, "v/0.mp4": 5, "v/1.mp4": 5, "v/2.mp4": 5, "c/0.mp4": 6, "c/x.mp4": 6}
    data = lay_out(
        {f"a/{name}": x for name, x in files.items()}
        | {"c/0.mp4": 9, "z.mp4": 5, "z.json": '{"control": "c/0.mp4"}'}
    )
    empty = "missing: the column 'control' names no file"
    assert pairs(data, "control") == {"a/v/0.mp4": 6, "a/v/1.mp4": 5, "a/v/2.mp4": empty, "z.mp4": 9}
    dataset = Dataset(data, streams={"other": "control"})
    assert {x.key for x in dataset.index.rejected} == {"a/c/0.mp4", "a/c/x.mp4"}
    assert [x.key for x in dataset.left_out] == ["a/c/x.mp4", "a/v/2.mp4"]

    def controls(dataset):
        return [x["other"].tolist() for x in VideoLoader(dataset, sizes=[(8, 8)], frames=5, on_error="raise")]

    want, moved, path = controls(dataset), shutil.move(data, tmp_path / "moved"), tmp_path / "i.arrow"
    dataset = Dataset(dataset.index, root=moved, streams={"other": "control"}, index_path=path)
    assert stored_partners(path)["a/v/0.mp4"]["location"] == os.fsencode(moved / "a/c/0.mp4")
    assert controls(pickle.loads(pickle.dumps(dataset))) == want


def test_a_column_is_looked_up_in_the_archives_of_root(lay_out, tmp_path, clip):
    write_tar(tmp_path / "0.tar", [("0.mp4", clip(5))])
    write_tar(tmp_path / "1.tar", [("depth/0d.mp4", clip(6))])
    data = lay_out({"m.csv": "path,text,depth\n0.mp4,a,0d.mp4\n"})
    assert pairs(data / "m.csv", "depth", root=tmp_path / "{0..1}.tar") == {"0.mp4": 6}


def test_webdatasets_keys_and_paths_that_leave_the_shard(lay_out, tmp_path, clip):
    members = {"0.video.mp4": 5, "0.depth.mp4": 6, "1.mp4": 5, "1.b.mp4": 5, "1.depth.mp4": 7}
    shard = write_tar(lay_out({"masks/1.mp4": 8}) / "s.tar", [(name, clip(x)) for name, x in members.items()])
    found = pairs(shard, "{stem}.depth.mp4")
    assert found.pop("s.tar/1.b.mp4").endswith("s.tar/1.b.depth.mp4")
    assert found == {"s.tar/0.video.mp4": 6, "s.tar/1.mp4": 7}
    assert pairs(shard, "../masks/{stem}.mp4", index_path=tmp_path / "i.arrow")["s.tar/1.mp4"] == 8


def test_files_that_find_themselves_or_each_other(lay_out, tmp_path, image):
    data = lay_out({"0.mp4": 5, "0.png": image, "1.mp4": 5, "1.mov": 6, "2.png": image})
    found = pairs(data, "{stem}.*")
    assert found.pop("2.png").startswith("missing")
    assert found == {"0.mp4": 1, "1.mov": "stray", "1.mp4": "stray"}
    assert pairs(data, "{stem}.png", index_path=tmp_path / "i.arrow")["2.png"] == "stray"
    own = lay_out({"0.mp4": 5, "1.mp4": 6}, "own")
    assert pairs(own, "{stem}.mp4", index_path=tmp_path / "own.arrow") == {"0.mp4": 5, "1.mp4": 6}


def test_a_folder_of_frames_has_its_videos_rate(lay_out, image):
    data = lay_out({"v/0.mp4": 5} | {f"m/0/{i}.png": image for i in range(4)})
    assert pairs(data / "v", "../m/{stem}") == {"0.mp4": 4} and stored_partners()["0.mp4"]["fps"] == 25


@pytest.mark.parametrize("kind", ["folder", "tar"])
def test_sound_beside_its_video(lay_out, image, kind):
    data = lay_out({"0.mp4": 5, "1.mp4": 5, "1.wav": b"junk", "2.png": image})
    write_sound(data / "0.flac", "flac", 8000, seconds=2, video=None)
    source, prefix = packed(data, kind)
    loader = VideoLoader(Dataset(source, verify=True), frames=[1, 5], audio=Audio(8000, source="{stem}.*"))
    ((key, why),) = lacking(loader.left_out, "audio").items()
    assert key == f"{prefix}1.mp4" and "1.wav: it is not sound" in why
    found = {key: stored_partners()[key]["duration"] for batch in loader for key in batch["key"]}
    assert found == {f"{prefix}0.mp4": 2, f"{prefix}2.png": 0}


def test_the_partners_of_an_index_path_lie_beside_it(lay_out, tmp_path):
    data, path = lay_out({"0.mp4": 5, "0_m.mp4": 6}), tmp_path / "i.arrow"
    assert pairs(data, "{stem}_m.*", index_path=path) == {"0.mp4": 6}
    assert len(list(tmp_path.glob("i.arrow.*.partners"))) == 1 and len(Index.open(path)) == 2


def test_mistakes_in_a_source(lay_out):
    for source, cause in {
        "{name}.png": "only field",
        "*/{stem}.png": "only in the file",
        "*{stem}": "after",
    }.items():
        with pytest.raises(ValueError, match=cause):
            Stream(source)
    with pytest.raises(ValueError, match=r"'contrl' is neither .* the columns are control"):
        pairs(lay_out({"m.csv": "path,text,control\n0.mp4,a,b\n", "0.mp4": 5}) / "m.csv", "contrl")


def test_rows_say_whether_they_have_audio(lay_out):
    data = lay_out({"a.mp4": 5, "m.csv": "path,text,has_audio\nb.mp4,x,maybe\n"})
    for name in ("b.mp4", "c.mkv"):
        write_sound(data / name, seconds=0.2)
    index = build(data)
    assert [row.has_audio for row in index] == [False, True, True]
    assert (again := build(list(index))).columns == [] and list(again) == list(index)
    assert [row.has_audio for row in downgrade(index)] == [None] * 3
    assert [row.has_audio for row in build(data)] == [False, True, True]
    assert build(data / "m.csv")[0].has_audio == "maybe"
