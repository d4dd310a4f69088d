import warnings

import pytest
import torch

from clipfeed import ClipfeedError, Dataset, VideoError, VideoLoader, literals, read_clip
from clipfeed.errors import LeftOutWarning
from tests.dataset.common import FORMATS, clips_of, loader_of
from tests.index.common import stored_column
from tests.media import remux, write_video
from tests.servers import serve_http

PANDA = {
    "path": "long.mp4",
    "timestamp": [["0:00:00.400", "0:00:01.000"], ["0:00:03.000", "0:00:09.000"]],
    "caption": ['it\'s "one", [1]', "two"],
    "score": [0.2, 0.6],
}


def spans(dataset, **options):
    """Each sample's caption, first frame and last frame."""
    loader = loader_of(dataset, frames=1, start="tile", batch_size=64, **options)
    found = {}
    for text, (frame,) in clips_of(loader, "text", "frame_indices"):
        found.setdefault(text, []).append(frame)
    return {text: (min(frames), max(frames)) for text, frames in found.items()}


@pytest.mark.parametrize("form", FORMATS)
def test_lists_of_ranges_have_lists_of_captions_and_scores(listed, form):
    other = {"path": "1.mp4", "timestamp": [["0", "0.2"]], "caption": ["three"], "score": [0.9]}
    source = listed([PANDA, other], f"m.{form}")
    dataset = Dataset(source, segments="timestamp")
    assert [(row.key, row.text, row.num_frames, row.score) for row in dataset] == [
        ("long.mp4@0.4-1", PANDA["caption"][0], 15, 0.2),
        ("long.mp4@3-9", "two", 25, 0.6),
        ("1.mp4@0-0.2", "three", 5, 0.9),
    ]
    want = {PANDA["caption"][0]: (10, 24), "two": (75, 99), "three": (0, 4)}
    assert spans(dataset) == spans(Dataset(source, segments="timestamp", captions="caption")) == want
    kept = Dataset(source, segments="timestamp", where=["score > 0.5", "duration > 0.5"])
    assert [row.text for row in kept] == ["two"] and len(dataset.index) == 2


@pytest.mark.parametrize(
    "cells",
    [
        {"a": 1, "b": 2.0},
        {"a": "00:00:01,000", "b": "0:02"},
        {"a": " 1.", "b": "1.97"},
        {"a": "[1, 2]"},
        {"a": "(0.97, '0:00:02')"},
        {"a": "1,2"},
        {"a": "[(1, 2),]"},
    ],
)
def test_the_ways_to_write_a_range(listed, cells):
    dataset = Dataset(listed([{"path": "long.mp4", "text": "x"} | cells]), segments=list(cells))
    assert spans(dataset) == {"x": (25, 49)}


@pytest.mark.parametrize(
    "cells, options, message",
    [
        ({"a": "soon", "b": 2}, {}, "'soon' is no time"),
        ({"a": 1.5, "b": 2}, {"segment_unit": "frames"}, "1.5 is no frame number"),
        ({"a": "0:01", "b": 2}, {"segment_unit": "frames"}, "is no frame number"),
        ({"a": "[1, 2, 3]"}, {}, "is no pair"),
        ({"a": "[[1, 2], [3]]"}, {}, "is no pair"),
        ({"a": "[[1, 2], [3, x]]"}, {}, "'x' is no time"),
        ({"a": "[[0, 1], [1, 2]]", "text": "['one']"}, {}, r"1 caption\(s\) for 2 range"),
        ({"a": "[[0, 1]]", "text": "['one', 'two']"}, {}, r"2 caption\(s\) for 1 range"),
    ],
)
def test_bad_input_names_the_row(listed, cells, options, message):
    good = {"a": 0, "b": 1} if "b" in cells else {"a": "[0, 1]"}
    source = listed([{"path": "0.mp4", "text": "x"} | good, {"path": "long.mp4", "text": "x"} | cells])
    with pytest.raises(ClipfeedError, match=rf"m\.csv: .*row of long\.mp4.*{message}"):
        Dataset(source, segments=list(good), **options)


def test_too_few_captions_in_json_are_refused_or_reported(listed):
    short = PANDA | {"path": "5.mp4", "caption": ["one"], "timestamp": [[0, 1], [1, 2]]}
    with pytest.raises(ClipfeedError, match=r"5\.mp4 has 1 caption"):
        Dataset(listed([PANDA, short], "m.jsonl"), segments="timestamp")
    with pytest.warns(UserWarning, match=r"one caption for several ranges.*5\.mp4"):
        Dataset(listed([short], "m.jsonl"), segments="timestamp")


def test_ranges_without_frames_are_left_out_and_equal_ones_get_their_own_keys(listed):
    ranges = [(2, 2), (3, 1), (4, 5), (0.01, 0.03), (None, None), (-1, 0.2), (-1, 0.2), (1, 1.1)]
    source = listed([{"path": "long.mp4", "text": "x", "a": a, "b": b} for a, b in ranges])
    with pytest.warns(LeftOutWarning):
        loader = loader_of(Dataset(source, segments=("a", "b")))
    assert sorted(clips_of(loader, "key")) == [("long.mp4@-1-0.2",), ("long.mp4@-1-0.2#2",)]
    reasons = [
        "no frame",
        "no frame",
        "outside the video's 4 s",
        "no frame",
        "no range",
        "shorter than every",
    ]
    assert all(part in item.reason for part, item in zip(reasons, loader.left_out, strict=True))


@pytest.mark.parametrize("name", ["long.mp4", "long.mkv", "long.ts"])
@pytest.mark.parametrize(
    "options",
    [{"fps": 10}, {"stride": 3}, {"start": "keyframe"}, {"sampling": "even"}, {"frame_cache": "cache"}],
)
def test_windows_keep_to_their_range(listed, tmp_path, monkeypatch, name, options):
    monkeypatch.chdir(tmp_path)
    if name != "long.mp4":
        remux("long.mp4", name)
    dataset = Dataset(listed([{"path": name, "text": "x", "a": 1.3, "b": 2.5}]), segments=("a", "b"))
    loader = loader_of(dataset, clips_per_video=6, columns="times", **options)
    for frames, times, clip in clips_of(loader, "frame_indices", "times", "video"):
        assert frames[0] >= 33 and frames[-1] <= 62 and times == pytest.approx([x / 25 for x in frames])
        assert torch.equal(clip, read_clip(name, frames, width=16, height=16))


def test_a_varying_rate_is_cut_by_time_and_a_sparse_range_is_never_padded(listed, tmp_path):
    write_video(tmp_path / "v.mp4", 40, ticks=[*range(30), *range(30, 130, 10)])

    def cut(a, b):
        return Dataset(listed([{"path": "v.mp4", "text": "x", "a": a, "b": b}]), segments=("a", "b"))

    assert clips_of(loader_of(cut(0.4, 1.2), start="head"), "frame_indices") == [((10, 11, 12, 13, 14),)]
    with pytest.raises(VideoError, match=r"v\.mp4@2-3: its range holds 3 frame"):
        list(loader_of(cut(2, 3), on_error="raise"))


def test_an_edited_range_cannot_resume_silently(listed):
    def loader(end):
        return loader_of(
            Dataset(listed([{"path": "long.mp4", "text": "x", "a": 0, "b": end}]), segments=("a", "b"))
        )

    state = loader(2).state_dict()
    loader(2).load_state_dict(state)
    with pytest.raises(ValueError, match="choice of ranges"):
        loader(2.5).load_state_dict(state)


@pytest.mark.parametrize(
    ("cells", "advice"),
    [
        ({"start_time": 1, "end_time": 2}, r"segments=\('start_time', 'end_time'\)"),
        ({"begin": "0:00:00.5", "stop": "0:00:03"}, r"segments=\('begin', 'stop'\)"),
        ({"frame_from": 5, "frame_to": 30}, "segment_unit='frames'"),
        ({"start_ms": 1000, "end_ms": 2000}, "in seconds"),
        ({"start": 1, "duration": 1}, "in seconds"),
        ({"onset": 1, "offset": 2}, r"segments=\('onset', 'offset'\)"),
        ({"first_frame": 5, "last_frame": 30}, "segment_unit='frames'"),
        ({"start": 30, "end": 60}, "segment_unit='frames'"),
        ({"start": 1000, "end": 2000}, "in seconds"),
        ({"start_sec": 1, "duration_sec": 1}, "in seconds"),
        ({"start_frame": 5, "num_frames": 20}, "in seconds"),
        ({"time": "00:02-00:03"}, "in seconds"),
        ({"segments": '[{"start": 1, "end": 2.5, "label": "a"}]'}, "in seconds"),
        ({"ranges": "[[0, 1]]"}, "segments='ranges'"),
        (PANDA, "segments='timestamp'"),
    ],
)
def test_ranges_that_nobody_cuts_are_refused(listed, cells, advice):
    source = listed([{"path": "long.mp4", "text": "x"} | cells if "path" not in cells else cells])
    with pytest.raises(ClipfeedError, match=f"{advice}.*segments=False"):
        VideoLoader(source)
    assert [row.key for row in Dataset(source, segments=False)] == ["long.mp4"]


@pytest.mark.parametrize("cells", [{"start": 30, "end": 34}, {"time": "2020-01-02"}, {"time": "0:30-0:34"}])
def test_the_ranges_of_files_that_are_cut_already_are_not(listed, cells):
    assert len(Dataset(listed([{"path": "long.mp4", "text": "x"} | cells]))) == 1


def test_one_such_range_is_found_among_many_rows_and_odd_cells(listed):
    cut = {"path": "long.mp4", "text": "x", "start": 0, "end": 4}
    source = listed([cut | {"start": "n/a"}, *[cut] * 20_000, cut | {"end": 1}])
    with pytest.raises(ClipfeedError, match=r"long\.mp4#20002 is longer"):
        Dataset(source)


@pytest.mark.parametrize("name", ["resolution", "votes"])
@pytest.mark.parametrize("counts", [(2, 3), (2,)])
def test_a_list_that_is_not_about_the_ranges_stays_whole(listed, name, counts):
    path = str(listed([PANDA]).with_name("long.mp4"))
    rows = [
        {
            "path": path,
            "text": "[1]",
            "ranges": [[i, i + 1] for i in range(n)],
            name: [9, 6],
            "n": [*range(n)],
        }
        for n in counts
    ]
    with pytest.warns(UserWarning, match="one caption for several"):
        found = list(Dataset(rows, segments="ranges"))
    ambiguous = name == "votes" and len(counts) == 1
    assert [row[name] for row in found] == ([9, 6] if ambiguous else [[9, 6]] * sum(counts))
    assert [(row.n, row.text) for row in found] == [(i, "[1]") for n in counts for i in range(n)]


def test_a_range_parses_only_its_own_items(listed, monkeypatch):
    count, parsed, parse = 500, [], literals.parse
    ranges, texts = [[i % 90, i % 90 + 5] for i in range(count)], [f"it's é {i}" for i in range(count)]
    monkeypatch.setattr(literals, "parse", lambda text: parsed.append(len(text)) or parse(text))
    source = listed([{"path": "long.mp4", "timestamp": ranges, "caption": texts}])
    dataset = Dataset(source, segments="timestamp", segment_unit="frames", where="text != x")
    assert [(row.text, row.timestamp) for row in dataset] == list(zip(texts, ranges, strict=True))
    assert sum(parsed) < 4 * len(str(texts) + str(ranges))


def test_the_ranges_of_videos_that_are_cut_already_are_no_fault(listed):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for start, end in [(0, 4), (60, 64), (60, 61), ("May", "June")]:
            Dataset(listed([{"path": "long.mp4", "text": "x", "start": start, "end": end}]))


def test_the_header_of_a_long_video_is_fetched_once(listed, tmp_path):
    write_video(tmp_path / "hour.mp4", 4000, 16, 16, gop=10)
    listed([{"path": "hour.mp4", "text": "x", "a": a, "b": a + 1} for a in range(0, 160, 20)])
    with serve_http(tmp_path) as server:
        dataset = Dataset(f"{server.url}/m.csv", segments=("a", "b"))
        loader, header = loader_of(dataset, num_workers=0), stored_column(dataset.index, "header_size")[0]
        first = clips_of(loader, "frame_indices", "video")
        server.reset_counts()
        assert len(clips_of(loader, "key")) == 8 and server.bytes_sent < 8 * header * 0.7
    assert all(
        torch.equal(clip, read_clip(tmp_path / "hour.mp4", x, width=16, height=16)) for x, clip in first
    )
