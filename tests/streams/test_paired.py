"""Control videos, masks and references against their own plain decodes."""

import pickle
import shutil

import av
import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from clipfeed import ClipfeedError, Dataset, Stream, probe, read_clip
from tests.index.test_partners import packed
from tests.media import decode_all, write_image, write_video
from tests.servers import serve_http
from tests.streams import seams
from tests.streams.common import STREAMS, clips_of, loader_of, same

PLAIN = {"random_crop": False, "random_flip": False, "fit": "stretch"}


def nearest(path, times):
    return np.abs(probe(path).times[None] - times[:, None] + 1e-7).argmin(1).tolist()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fps": 16},
        {"clips_per_video": 3, "crop_scale": (0.3, 1)},
        {"stride": 3, "layout": "CTHW"},
        {"sampling": "even", "interpolation": "bicubic", "dtype": torch.bfloat16, "normalize": (0.4, 0.2)},
        {"start": "tile", "decoder": "pyav"},
    ],
    ids=str,
)
def test_a_copy_is_the_video(data, options):
    loader = loader_of(data, **options)
    batches = list(loader)
    assert len(loader.index) == 20 and not loader.left_out
    assert {key[0] for batch in batches for key in batch["key"]} == set("0123")
    assert all(torch.equal(batch["copy"], batch["video"]) for batch in batches)


@pytest.mark.parametrize("options", [{}, {"fps": 16}])
def test_each_kind_has_the_nearest_frames(data, options):
    for clip in clips_of(loader_of(data, sizes=[(48, 48)], clips_per_video=2, **PLAIN, **options)):
        stem, times = clip["key"][0], probe(data / clip["key"]).times[clip["frame_indices"]]
        fast, mask = data / f"{stem}.fast.mp4", data / f"{stem}.mask.mkv"
        assert torch.equal(clip["fast"], read_clip(fast, nearest(fast, times), width=48, height=48))
        assert torch.equal(clip["mask"], decode_all(mask)[nearest(mask, times), :1])
        assert torch.equal(clip["look"], read_clip(data / f"{stem}.look.png", [0], width=12, height=8))


def test_a_reference_is_the_first_frame_whatever_the_window(data):
    for clip in clips_of(
        loader_of(
            data,
            STREAMS | {"look": Stream("{stem}.fast.mp4", kind="reference"), "fast": "{stem}.look.png"},
            fit="stretch",
            random_crop=False,
            clips_per_video=2,
        )
    ):
        assert torch.equal(
            clip["look"], read_clip(data / f"{clip['key'][0]}.fast.mp4", [0], width=16, height=12)
        )
        assert (clip["fast"] == clip["fast"][0]).all() and len(clip["fast"]) == 5


def write_pictures(path, pictures, codec, pix_fmt, **container):
    with av.open(str(path), "w", **container) as file:
        stream = file.add_stream(
            codec, rate=25, width=pictures[0].width, height=pictures[0].height, pix_fmt=pix_fmt
        )
        for picture in [*pictures, None]:
            file.mux(stream.encode(picture))


@pytest.mark.parametrize("moving", [False, True])
@pytest.mark.parametrize("pix_fmt", ["gray", "pal8", "rgb24"])
def test_masks_of_every_form_mark_the_same_pixels(tmp_path, pix_fmt, moving):
    """The mask is squeezed, as a tool that works at a fixed size leaves it."""
    inside = np.zeros((6, 64, 128), np.uint8)
    for i, picture in enumerate(inside):
        picture[8 + 4 * i * moving : 40, 32:72] = 255
    write_pictures(
        tmp_path / "a.mkv", [av.VideoFrame.from_ndarray(x, "gray") for x in inside], "ffv1", "gray"
    )
    squeezed = inside[: 6 if moving else 1, :, ::2].copy()
    palette = np.array([[255, 0, 0, 0], *[[255] * 4] * 255], np.uint8)
    pictures = [
        av.VideoFrame.from_ndarray((x // 255, palette), "pal8")
        if pix_fmt == "pal8"
        else av.VideoFrame.from_ndarray(x, "gray")
        for x in squeezed
    ]
    write_pictures(
        tmp_path / f"a_m.{'mov' if moving else 'png'}",
        pictures,
        "png",
        pix_fmt,
        format="mov" if moving else "image2pipe",
    )
    (tmp_path / "a.txt").write_text("a box")
    loader = loader_of(
        tmp_path,
        {"mask": Stream("{stem}_m.*", kind="mask")},
        sizes=[(32, 32)],
        frames=3,
        clips_per_video=4,
        dtype=torch.float32,
        normalize=(0.5, 2),
    )
    for clip in clips_of(loader):
        assert clip["mask"].unique().tolist() == [0, 1] and torch.equal(
            clip["mask"] > 0, clip["video"][:, :1] > 0
        )


def test_windows_keep_to_what_all_streams_cover(data):
    write_video(data / "0.fast.mp4", 30, fps=60)
    write_video(data / "1.fast.mp4", 6, fps=60)
    (data / "2.look.png").unlink()
    with pytest.warns(UserWarning) as caught:
        loader = loader_of(data, clips_per_video=12, batch_size=1)
    assert len(caught) == 2
    reasons = dict(loader.left_out)
    assert (
        reasons.keys() == {"1.mp4", "2.mkv"}
        and "1.fast.mp4" in reasons["1.mp4"]
        and "2.look.png" in reasons["2.mkv"]
    )
    assert max(int(clip["frame_indices"].max()) for clip in clips_of(loader) if clip["key"] == "0.mp4") == 12


def test_segments_cut_the_partners_too(data):
    (data / "m.csv").write_text(
        "path,text,a,b,c\n3.mp4,x,1,1.4,3.copy.mp4\n3.mp4,y,0.2,0.6,3.copy.mp4\n0.mp4,z,0,1,gone.mp4\n"
    )
    loader = loader_of(data / "m.csv", {"copy": "c"}, {"segments": ("a", "b"), "where": "text != z"})
    clips = clips_of(loader)
    assert sorted(int(clip["frame_indices"][0]) // 20 for clip in clips) == [0, 1] and not loader.left_out
    assert all(torch.equal(clip["copy"], clip["video"]) for clip in clips)


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize("kind", ["folder", "tar", "zip"])
def test_every_source_gives_the_same_batches(data, tmp_path, kind, remote):
    options = {"shuffle": False, "start": "center", "clips_per_video": 2, **PLAIN}
    source, _ = packed(data, kind)
    with serve_http(tmp_path) as server:
        loader = loader_of(f"{server.url}/{source.name}" if remote else source, **options)
        assert same(loader, loader_of(data, num_workers=0, **options)) and not loader.left_out


def test_a_folder_of_frames_as_a_mask(data, tmp_path):
    (data / "frames").mkdir()
    for i in range(8):
        write_image(data / f"frames/{i}.png", seed=i)
    with serve_http(tmp_path) as server:
        for root in (data, f"{server.url}/data"):
            (data / "m.csv").write_text(
                f"path,text,c\n3.mp4,x,{root}/frames\n{root}/frames,y,{root}/frames\n"
            )
            for clip in clips_of(loader_of(data / "m.csv", {"c": "c"}, **PLAIN)):
                shown = [
                    read_clip(data / f"frames/{i}.png", [0], width=16, height=12, fit="stretch")
                    for i in clip["frame_indices"]
                ]
                assert torch.equal(clip["c"], torch.cat(shown))


def test_paired_video_needs_no_python(data, monkeypatch):
    seams.forbid_video_in_python(monkeypatch)
    (data / "m.csv").write_text("path,text\n0.mp4,a\n3.mp4,b\n")
    (batch,) = loader_of(data / "m.csv", {x: STREAMS[x] for x in ("copy", "fast")})
    assert torch.equal(batch["copy"], batch["video"])


def test_python_gives_what_the_native_job_does(data, monkeypatch):
    native = list(loader_of(data, clips_per_video=2, fps=16))
    seams.use_no_native_jobs(monkeypatch)
    assert same(loader_of(data, clips_per_video=2, fps=16), native)


@pytest.mark.parametrize("workers", [0, 2])
def test_the_dataloader_gives_the_same_batches(data, workers):
    loader = loader_of(data, clips_per_video=2)
    dataset = pickle.loads(pickle.dumps(loader.dataset))
    theirs = DataLoader(
        dataset, batch_sampler=loader.batch_sampler, collate_fn=loader.collate_fn, num_workers=workers
    )
    assert same(theirs, loader_of(data, clips_per_video=2))


def test_a_transform_sees_the_streams(data):
    def transform(sample, _):
        return sample | {"video": sample.pop("copy") * (sample["mask"] > 128), "audio": -sample["audio"]}

    for ours, plain in zip(loader_of(data, transform=transform), loader_of(data), strict=True):
        assert torch.equal(ours["video"], plain["video"] * (plain["mask"] > 128)) and torch.equal(
            ours["audio"], -plain["audio"]
        )


def test_the_frame_cache_holds_the_partners(data, tmp_path, monkeypatch):
    streams = STREAMS | {"still": Stream("{stem}.look.png", kind="mask"), "both": "{stem}.mask.mkv"}
    want, cache = list(loader_of(data, streams)), tmp_path / "cache"
    assert same(loader_of(data, streams, frame_cache=cache), want)
    seams.forbid_video_in_python(monkeypatch)
    assert same(loader := loader_of(data, streams, frame_cache=cache), want) and not loader.stats.decoders


@pytest.mark.parametrize("name", ["1.fast.mp4", "1.mask.mkv"])
@pytest.mark.parametrize("options", [{}, {"clips_per_video": 2, "num_workers": 0}])
def test_a_bad_partner_makes_a_bad_sample_and_the_stand_in_brings_its_own(data, name, options):
    loader, strict = loader_of(data, **options), loader_of(data, on_error="raise")
    (data / name).write_bytes(bytes((data / name).stat().st_size))
    with pytest.warns(UserWarning, match=name):
        clips = clips_of(loader)
    assert list(loader.stats.failures) == ["1.mp4"] and any(clip["repeat"] for clip in clips)
    for clip in clips:
        assert clip["key"] != "1.mp4" and torch.equal(clip["copy"], clip["video"])
        assert torch.equal(
            clip["look"], read_clip(data / f"{clip['key'][0]}.look.png", [0], width=12, height=8)
        )
        assert clip["has_audio"] == clip["audio"].any() or not clip["frame_indices"][0] > 10
    with pytest.raises(ClipfeedError, match=name):
        list(strict)


def test_the_state_covers_the_partners_but_not_their_place(data, tmp_path):
    loader = loader_of(data)
    batches = iter(loader)
    next(batches)
    state, rest = loader.state_dict(), list(batches)
    resumed = loader_of(shutil.copytree(data, tmp_path / "moved"))
    resumed.load_state_dict(state)
    assert same(resumed, rest)
    with pytest.raises(ValueError, match="the stream look"):
        loader_of(data, STREAMS | {"look": Stream("{stem}.look.png", kind="reference")}).load_state_dict(
            state
        )
    with pytest.raises(ValueError, match="audio"):
        loader_of(data, audio=None).load_state_dict(state)

    rows = "path,text,c\n0.mp4,a,0.fast.mp4\n"
    (data / "m.csv").write_text(rows)
    state = loader_of(data / "m.csv", {"c": "c"}).state_dict()
    write_video(data / "0.fast.mp4", 120, fps=60)
    with pytest.raises(ValueError, match="the stream c"):
        loader_of(data / "m.csv", {"c": "c"}).load_state_dict(state)


def test_remote_partners_are_fetched_ahead_within_the_bound(data, tmp_path):
    with serve_http(tmp_path) as server:
        (data / "m.csv").write_text("path,text,c\n" + f"3.mp4,x,{server.url}/data/3.fast.mp4\n" * 6)
        loader = loader_of(data / "m.csv", {"c": "c"}, batch_size=1, prefetch_bytes=(bound := 2**31))
        batches = iter(loader)
        for _ in range(len(loader)):
            next(batches)
        samples, held, room = seams.read_ahead_between_epochs(loader)
        assert samples and held >= samples * (data / "3.fast.mp4").stat().st_size // 4
        pixels = samples * 2 * 5 * 3 * 16 * 12
        assert room <= bound - held - pixels


def test_files_that_a_stream_takes_are_not_reported(data):
    (data / "0.look.png").write_bytes(b"junk")
    shutil.copyfile(data / "1.look.png", data / "9.look.png")
    with pytest.warns(UserWarning) as caught:
        dataset = Dataset(data, streams=STREAMS)
    assert [str(x.message)[:6] for x in caught] == ["2 of 5"]
    assert [row.key for row in dataset] == ["1.mp4", "2.mkv", "3.mp4"]
    assert [x.key for x in dataset.left_out] == ["9.look.png", "0.mp4"]  # the index's come first
    assert "0.look.png: " in dataset.left_out[1].reason


def test_mistakes(data, tmp_path):
    for arguments, cause in [
        ({"kind": "deep"}, "kind must be"),
        ({"kind": "mask", "size": (8, 8)}, "takes no size"),
        ({"kind": "reference", "size": 8}, "width, height"),
    ]:
        with pytest.raises(ValueError, match=cause):
            Stream("c", **arguments)
    with pytest.raises(ValueError, match="'video' is taken"):
        Dataset(data, streams={"video": "{stem}.fast.mp4"})
    with pytest.raises(TypeError, match="dict"):
        Dataset(data, streams=["{stem}.fast.mp4"])
    with pytest.raises(ValueError, match="both a stream and one of columns"):
        loader_of(data, STREAMS | {"fps": "{stem}.fast.mp4"}, columns=["fps"])
    with pytest.raises(ClipfeedError, match=r"(?s)no sample.*0\.nothing\.mp4"), pytest.warns(UserWarning):
        loader_of(data / "0.mp4", {"c": "{stem}.nothing.mp4"})
    torch.save(torch.zeros(4, 2, 4, 4), tmp_path / "a.pt")
    with pytest.raises(ValueError, match="latents"):
        Dataset(tmp_path / "a.pt", streams={"c": "{stem}.mp4"})
    with pytest.raises(ValueError, match="latents"):
        loader_of(tmp_path / "a.pt", None, sizes=None, frames=2, random_crop=False, random_flip=False)
