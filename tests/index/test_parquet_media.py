import os
import random
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import datasets
import pyarrow as pa
import pytest
from pyarrow import parquet

from clipfeed import ClipfeedError, VideoError, VideoLoader, build_index
from clipfeed.formats.parquet import row_groups
from clipfeed.formats.parquet.pages import value_ranges
from clipfeed.sources.options import SourceOptions
from clipfeed.storage import memo
from clipfeed.storage.locations import stat
from clipfeed.storage.source import MemorySource
from tests.index.common import build, rows, stored_column
from tests.index.forms import OPTIONS, check_clips, count_thumbnails, reasons
from tests.index.seams import job_of_shard
from tests.media import write_image, write_video
from tests.servers import serve_http

PLAIN = {"compression": "none", "use_dictionary": False}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    videos = {f"{i}.mp4": write_video(folder / f"{i}.mp4", 12, seed=i) for i in range(3)}
    return videos | {"3.png": write_image(folder / "3.png")}


def write(path, columns, **options):
    parquet.write_table(pa.table(columns), path, **options)
    return path


def inside(files):
    return {
        "video": [{"bytes": x.read_bytes(), "path": name} for name, x in files.items()],
        "text": list(files),
    }


@pytest.mark.parametrize(
    ("options", "packed"),
    [
        (PLAIN | {"write_page_index": True}, False),
        (PLAIN | {"data_page_version": "2.0", "row_group_size": 3}, False),
        ({"row_group_size": 3}, True),
        ({"compression": "none"}, True),
        (PLAIN | {"column_encoding": {"video.bytes": "DELTA_BYTE_ARRAY"}}, True),
    ],
)
def test_every_way_to_read_it(tmp_path, files, options, packed):
    path = write(tmp_path / "t.parquet", inside(files) | {"Score": [1, 2, 3, 4]}, **options)
    index = build_index(tmp_path, verify=True)
    assert [(row.key, row.score) for row in index] == [(f"t.parquet/{x}", i) for i, x in enumerate(files, 1)]
    assert index.columns == ["score"] and set(map(bool, stored_column(index, "packing"))) == {packed}
    assert build_index(tmp_path).fingerprint == index.fingerprint
    check_clips(path, files)
    check_clips(path, files, adapter=True)
    check_clips(path, files, frame_cache=tmp_path / ".cache")
    assert count_thumbnails(path, tmp_path / "p.html") == len(files)
    with serve_http(tmp_path) as server:
        check_clips(f"{server.url}/t.parquet", files)


@pytest.mark.parametrize("feature", ["Video", "Image"])
def test_what_datasets_writes(tmp_path, files, feature):
    files = {name: file for name, file in files.items() if name.endswith("png") == (feature == "Image")}
    table = pa.table(inside(files)).rename_columns([feature.lower(), "text"])
    dataset = datasets.Dataset(table).cast_column(feature.lower(), getattr(datasets, feature)(decode=False))
    dataset.to_parquet(tmp_path / "t.parquet", batch_size=2)
    index = build_index(tmp_path / "t.parquet")
    assert not any(stored_column(index, "packing"))
    check_clips(index, files)
    with serve_http(tmp_path) as server:
        check_clips(f"{server.url}/t.parquet", files)


def test_a_remote_video_is_indexed_and_read_by_range(tmp_path):
    video = write_video(tmp_path / "a.mp4", 300, 160, 96, gop=10, options={"crf": "1"})
    path = write(tmp_path / "t.parquet", inside({str(i): video for i in range(4)}), **PLAIN)
    with serve_http(tmp_path) as server:
        index = build_index(f"{server.url}/t.parquet")
        assert server.bytes_sent < path.stat().st_size / 2
        server.reset_counts()
        check_clips(index, dict.fromkeys("0123", video), num_workers=0)
        assert len(server.requests) <= 8 and server.bytes_sent < path.stat().st_size / 4


@pytest.mark.parametrize("seed", range(24))
def test_ranges_are_the_values(seed):
    rng, sink = random.Random(seed), pa.BufferOutputStream()
    nulls, nested = rng.choice([0, 0.02, 0.5]), seed % 2
    values = [None if rng.random() < nulls else rng.randbytes(rng.randrange(40)) for _ in range(300)]
    column = pa.array([rng.choice([None, {"bytes": x}]) if x is None else {"bytes": x} for x in values])
    column = column if nested else pa.array(values)
    table = pa.table([column], pa.schema([pa.field("video", column.type, nullable=bool(nulls))]))
    options = {"data_page_size": rng.choice([200, 10**6]), "write_batch_size": rng.choice([7, 1000])}
    options |= {"data_page_version": rng.choice(["1.0", "2.0"]), "write_page_checksum": rng.random() < 0.5}
    parquet.write_table(table, sink, **PLAIN, **options)
    data = sink.getvalue().to_pybytes()
    metadata = parquet.read_metadata(pa.BufferReader(data))
    about = metadata.row_group(0).column(0), len(values), metadata.schema.column(0).max_definition_level
    ranges = value_ranges(MemorySource(data), *about)
    assert [None if at is None else data[at.start : at.stop] for at in ranges] == values
    lengths = [at.start - 4 for at in ranges if at]
    for place in [*rng.sample(lengths, 3), *range(4, 30)]:
        damaged = bytearray(data)
        damaged[place] ^= 1 << rng.randrange(8)
        found = value_ranges(MemorySource(damaged), *about)
        assert found is None or (place not in lengths and set(found) == set(ranges))


@pytest.mark.parametrize("options", [PLAIN, {}])
def test_odd_rows(tmp_path, clip, options):
    five, seven = clip(5).read_bytes(), clip(7).read_bytes()
    cells = [(b"junk", "bad.mp4"), (five, "a.mp4"), (None, "b.mp4"), (seven, "a.mp4"), (five, None)]
    column = [{"bytes": data, "path": path} for data, path in cells] + [None]
    path = write(tmp_path / "t.parquet", {"clip": column, "about": list("uvwxyz")}, **options)
    index = build(path, text_column="about")
    assert rows(index) == [
        ("t.parquet/a.mp4", "v", 5),
        ("t.parquet/a.mp4#2", "x", 7),
        ("t.parquet/4", "y", 5),
    ]
    assert list(reasons(index)) == ["t.parquet/bad.mp4", "t.parquet/b.mp4", "t.parquet/5"]
    assert "holds no bytes" in reasons(index)["t.parquet/b.mp4"]
    with pytest.raises(ClipfeedError, match="no column is named nope"):
        build(path, text_column="nope")


@pytest.mark.filterwarnings("ignore:.*(binary columns|no caption)")
def test_which_files_hold_media(tmp_path, files):
    video, image = files["0.mp4"].read_bytes(), files["3.png"].read_bytes()
    here, empty = str(files["0.mp4"]), pa.struct({"bytes": pa.binary(), "path": pa.string()})

    def holds(options=None, **columns):
        columns = {name: x if isinstance(x, pa.Array) else [x] for name, x in columns.items()}
        write(tmp_path / "t.parquet", columns)
        try:
            index = build(tmp_path / "t.parquet", **options or {})
        except ClipfeedError as error:  # it was read as a manifest
            assert "no column is named path" in str(error)
            return False
        keys = [row.key for row in (*index, *index.rejected)]
        return any(key.partition("/")[0] == "t.parquet" for key in keys)

    assert not holds(video=pa.array([{"path": "a.mp4"}], empty), image={"bytes": image, "path": None})
    assert not holds(path="a.mp4", thumbnail=image) and not holds(path="a.mp4", image=image)
    assert not holds(path="a.mp4", embedding=bytes(2 << 20)) and not holds(embedding=bytes(2 << 20))
    assert not holds(path=here, video=video) and not holds({"path_column": "id"}, id="a", video=video)
    assert holds(path="a.mp4", video=video) and holds(file_name="a.png", image=image)
    assert holds({"path_column": "Thumbnail"}, path=here, thumbnail=image)
    assert holds(mp4=video, hash=b"x")
    assert [row.key for row in build(tmp_path / "t.parquet")] == ["t.parquet/0"]


def test_a_row_group_past_the_limit(tmp_path, files, monkeypatch):
    monkeypatch.setattr(row_groups, "MAX_GROUP_BYTES", 3 << 20)
    video = files["0.mp4"].read_bytes()
    large = video + bytes(1 << 20)
    groups = [
        [video] * 4,
        [large + bytes(i) for i in range(4)],
        [large] * 4,
    ]  # the last is small as a dictionary
    columns = {"video": [value for group in groups for value in group], "text": ["t"] * 12}
    index = build(write(tmp_path / "t.parquet", columns, row_group_size=4, dictionary_pagesize_limit=1 << 24))
    assert len(index) == 4 and len(index.rejected) == 8
    assert all("past the limit of 3 MiB" in reason for _, reason in index.rejected)


def test_the_cache_is_bounded_and_reads_a_group_once(tmp_path, monkeypatch):
    values = [os.urandom(1000) for _ in range(40)]
    source = MemorySource(write(tmp_path / "t.parquet", {"video": values}, row_group_size=10).read_bytes())
    read, groups = row_groups.read_values, []
    monkeypatch.setattr(row_groups, "read_values", lambda *x: groups.append(x[-1]) or read(*x))
    footer = row_groups._FOOTER_GROWTH * row_groups.open_parquet(source).metadata.serialized_size
    monkeypatch.setattr(row_groups, "_CACHE_BYTES", 25_000 + footer)
    opened, footers = row_groups.open_parquet, []
    monkeypatch.setattr(row_groups, "open_parquet", lambda *x: footers.append(not x[1:]) or opened(*x))
    memo.forget()
    for group in (0, 1, 0, 2, 0, 1):
        with ThreadPoolExecutor(4) as pool:
            got = pool.map(partial(row_groups.cached_value, source, 1000, 0, group), range(10))
        assert list(got) == values[10 * group :][:10]
    assert groups == [0, 1, 2, 1] and sum(footers) == 1


@pytest.mark.parametrize("inside", [False, True])
@pytest.mark.parametrize("form", ["dictionary", "list", "delta", "rows"])
def test_a_small_file_that_unpacks_to_gigabytes_is_refused(tmp_path, form, inside):
    rows, options = 200, {"compression": "zstd", "store_schema": False, "write_statistics": False}
    text = pa.DictionaryArray.from_arrays(pa.array([0] * rows, pa.int32()), ["a" * 2_000_000])
    if form == "list":
        text = pa.ListArray.from_arrays([0] + [rows] * rows, text)
    elif form == "rows":
        text = pa.ListArray.from_arrays([0] + [30_000_000] * rows, pa.nulls(30_000_000, pa.int8()))
    elif form == "delta":
        text = text.dictionary_decode()
        options |= {"use_dictionary": False, "column_encoding": {"other": "DELTA_BYTE_ARRAY"}}
    video = write_video(tmp_path / "a.mp4", 2)
    table = pa.table(
        {"video": [video.read_bytes() if inside else video.name] * rows, "other": text, "text": [""] * rows}
    )
    parquet.write_table(
        table, tmp_path / "t.parquet", dictionary_pagesize_limit=1 << 28, data_page_size=1 << 30, **options
    )
    with pytest.raises(ClipfeedError, match=r"t.parquet: .* unpack past the limit"):
        VideoLoader(tmp_path / "t.parquet")


def test_and_so_are_media_that_a_dictionary_repeats(tmp_path):
    padded = write_video(tmp_path / "a.mp4", 2).read_bytes() + bytes(2_000_000)
    video = pa.DictionaryArray.from_arrays(pa.array([0] * 200, pa.int32()), [padded])
    options = {"compression": "zstd", "store_schema": False, "dictionary_pagesize_limit": 1 << 28}
    parquet.write_table(pa.table({"video": video, "text": ["x"] * 200}), tmp_path / "t.parquet", **options)
    with pytest.raises(ClipfeedError, match=r"t.parquet: row group 0 unpacks past the limit of 6\d MiB"):
        VideoLoader(tmp_path / "t.parquet")


@pytest.mark.parametrize("options", [PLAIN, {"compression": "none"}])
def test_a_file_that_changes(tmp_path, files, options):
    path = write(tmp_path / "t.parquet", inside({"0.mp4": files["0.mp4"]}), **options)
    index = build_index(path)
    check_clips(index, {"0.mp4": files["0.mp4"]})
    path.write_bytes(path.read_bytes().replace(b"x264 - core", b"x264 + core"))
    with pytest.raises(VideoError, match="has changed since it was indexed"):
        list(VideoLoader(index, **OPTIONS, on_error="raise"))


def test_a_damaged_footer_gives_reasons(tmp_path):
    data = write(
        tmp_path / "t.parquet", {"video": [{"bytes": b"x", "path": "a"}]}, store_schema=False
    ).read_bytes()
    for place in range(len(data) - 8 - int.from_bytes(data[-8:-4], "little"), len(data)):
        (tmp_path / "t.parquet").write_bytes(data[:place] + bytes([data[place] ^ 2]) + data[place + 1 :])
        job = job_of_shard("t", stat(str(tmp_path / "t.parquet")), SourceOptions())
        assert all("t.parquet" in rejection.message for rejection in job.run(False))


def test_several_files_are_shards_of_one_source(tmp_path, clip):
    for name in ("a/0.parquet", "b/0.parquet", "b/metadata.parquet"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        write(tmp_path / name, inside({"v.mp4": clip(5)}))
    keys = ["a/0.parquet/v.mp4", "b/0.parquet/v.mp4", "b/metadata.parquet/v.mp4"]
    with serve_http(tmp_path) as server:
        for source in (tmp_path, tmp_path / "*/*.parquet", f"{server.url}/"):
            assert [row.key for row in build_index(source)] == keys
        assert [row.key for row in build_index(f"{server.url}/{{a,b}}/0.parquet")] == keys[:2]
