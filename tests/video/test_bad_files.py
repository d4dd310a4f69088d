"""A bad file gives a VideoError with its name and the cause, and never a wrong frame."""

import io
import random
import re
import struct
from contextlib import suppress

import av
import numpy as np
import pytest
import torch

from clipfeed import ClipfeedError, StorageError, VideoError, probe, read_clip
from clipfeed.media.containers import open_video
from clipfeed.media.decoders import cpu
from tests.media import remux, write_video
from tests.video.boxes import box, rewrite, set_edits

# Their headers hold no frame count, or none that FFmpeg passes on.
UNCOUNTED = [
    "fragments.mp4",
    "h264.ts",
    "h264.m2ts",
    "live.mkv",
    "mpeg1.mpg",
    "vp8.ogv",
    "msmpeg4.wmv",
    "animation.gif",
    "animation.apng",
    "bare.mjpeg",
]


@pytest.fixture
def refused(tmp_path, capfd):
    def check(data, cause):
        (tmp_path / "bad.mp4").write_bytes(data)
        capfd.readouterr()
        for call in (probe, lambda path: read_clip(path, [0])):
            with pytest.raises(VideoError, match=f"bad.mp4: .*{cause}"):
                call(tmp_path / "bad.mp4")
        assert capfd.readouterr().err == ""

    return check


def audio(path):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("aac", rate=8000, layout="mono")
        sound = av.AudioFrame.from_ndarray(np.zeros((1, 8000), "f4"), format="fltp", layout="mono")
        sound.sample_rate, sound.pts = 8000, 0
        container.mux(stream.encode(sound) + stream.encode())
    return path.read_bytes()


def test_each_kind_of_bad_file_has_its_own_message(refused, made, tmp_path):
    refused(b"", "is empty")
    refused(b"<html>404</html>", "not a video.*<html>")
    refused(made("plain.mp4").read_bytes()[:2000], "no index")
    refused(audio(tmp_path / "a.mp4"), "no video track")
    refused(audio(tmp_path / "a.mkv"), "no video track")
    refused(made("plain.mp4").read_bytes().replace(b"avc1\0\0", b"encv\0\0"), "encrypted")
    refused(made("still.jpg").read_bytes()[:-200], "truncated")
    refused(made("deep.png").read_bytes().replace(b"IDAT", b"IDAT\xff")[:-1], "damaged")
    animated = b"WEBPVP8X" + struct.pack("<II6x", 10, 2) + b"ANIM" + struct.pack("<I6x", 6)
    refused(b"RIFF" + struct.pack("<I", len(animated)) + animated, "damaged")


@pytest.mark.parametrize("name", ["still.jpg", "deep.png", "still.webp", "still.bmp"])
def test_a_cut_image_is_called_truncated(refused, made, name):
    whole = made(name).read_bytes()
    refused(whole[: len(whole) * 4 // 5], "truncated")


def test_one_tile_is_not_passed_off_as_the_image(made):
    with av.open(str(made("still.avif"))) as container:
        tile, setup = bytes(next(container.demux())), container.streams.video[0].codec_context.extradata
    # Item 1 is a grid of two columns, and items 2 and 3 are its tiles.
    grid, start = struct.pack(">4B2H", 0, 0, 0, 1, 128, 64), box(b"ftyp", b"avif\0\0\0\0mif1")
    at = len(start) + 8
    items = {1: (b"grid", at, 8), 2: (b"av01", at + 8, len(tile)), 3: (b"av01", at + 8, len(tile))}
    places = b"".join(struct.pack(">3H2I", i, 0, 1, *item[1:]) for i, item in items.items())
    kinds = b"".join(box(b"infe", struct.pack(">B3xH2x4sx", 2, i, item[0])) for i, item in items.items())
    properties = b"".join(box(b"ispe", struct.pack(">4x2I", width, 64)) for width in (128, 64)) + box(
        b"av1C", setup
    )
    owners = struct.pack(">4xI H2B H3B H3B", 3, 1, 1, 1, 2, 2, 2, 3, 3, 2, 2, 3)
    meta = [
        box(b"hdlr", struct.pack("8x4s13x", b"pict")),
        box(b"pitm", struct.pack(">4xH", 1)),
        box(b"iloc", struct.pack(">4xBxH", 0x44, 3) + places),
        box(b"iinf", struct.pack(">4xH", 3) + kinds),
        box(b"iref", bytes(4) + box(b"dimg", struct.pack(">4H", 1, 2, 2, 3))),
        box(b"iprp", box(b"ipco", properties) + box(b"ipma", owners)),
    ]
    image = start + box(b"mdat", grid + tile) + box(b"meta", bytes(4) + b"".join(meta))
    left, right = read_clip(image, [0]).split(64, 3)
    assert (left.float() - right).abs().mean() < 1 and left.shape == (1, 3, 64, 64)


def test_a_missing_file_is_both_kinds_of_error(tmp_path):
    with pytest.raises(VideoError, match=r"gone\.mp4: No such file") as caught:
        probe(tmp_path / "gone.mp4")
    assert isinstance(caught.value, StorageError) and isinstance(caught.value, ClipfeedError)


def test_a_playlist_does_not_open_other_files(refused, made, monkeypatch):
    monkeypatch.chdir(made("index_first.mp4").parent)  # FFmpeg itself refuses an absolute path
    playlist = b"ffconcat version 1.0\nfile index_first.mp4\n"
    with av.open(io.BytesIO(playlist)) as container:
        assert next(container.decode(video=0)).width == 64
    refused(playlist, "not a video")


@pytest.mark.parametrize(
    "kind,change,cause",
    [
        (
            b"stsz",
            lambda body: body[:4] + struct.pack(">II", 1, 2**32 - 1),
            "4294967295 frames, past the limit",
        ),
        (b"stsz", lambda body: body[:4] + struct.pack(">II", 1, 10**7), "more than the file has bytes"),
        (b"stsz", lambda body: body[:8] + struct.pack(">I", 10**6) + body[12:], "more entries than it holds"),
        (b"stsd", lambda body: body[:40] + b"\xff" * 4 + body[44:], "65535x65535, past the limit"),
        (b"stco", lambda body: bytes(8), "no chunk"),
        (b"mdhd", lambda body: body[:12] + bytes(4) + body[16:], "no timescale"),
        (b"stts", lambda body: (b"free", body), "no stts box"),
    ],
)
def test_headers_are_not_taken_at_their_word(refused, made, kind, change, cause):
    refused(rewrite(made("plain.mp4").read_bytes(), kind, change), cause)


def test_endless_structures_are_refused(refused, tmp_path):
    refused(box(b"free", b"") * 5000, "limit of 4096 boxes")
    refused(
        b"".join(struct.pack(">I", 8 * left) + b"moov" for left in range(100_000, 0, -1)), "no video track"
    )
    refused(set_edits(write_video(tmp_path / "a.mp4"), *[(0, 30)] * 2000).read_bytes(), "repeats the video")


@pytest.mark.parametrize(
    "name,count",
    [
        ("index_first.mp4", 40),
        ("h264.mkv", 40),
        ("vp9.webm", 40),
        ("h264.avi", 40),
        ("mpeg4.avi", 40),
        ("mpeg4_b.avi", 40),
        ("vp9.ivf", 40),
        ("h264.flv", 40),
        ("sorenson.flv", 40),
        ("mpeg2.mxf", 40),
    ]
    + [(name, None) for name in UNCOUNTED],
)
def test_a_truncated_file_gives_what_is_intact_and_nothing_else(made, name, count):
    whole, want = made(name).read_bytes(), read_clip(made(name), range(40))
    for share in (0.8, 0.86, 0.9):
        data = whole[: int(len(whole) * share) | 1]
        info = probe(data)
        assert info.truncated and info.num_frames == (count or info.num_frames)
        assert torch.equal(read_clip(data, range(4)), want[:4])
        failures = 0
        for frame in range(info.num_frames):
            try:
                assert torch.equal(read_clip(data, [frame])[0], want[frame]), frame
            except VideoError as error:
                assert "truncated" in str(error)
                failures += 1
        assert failures or count is None
        with open_video(data) as video, pytest.raises(VideoError, match="truncated"):
            cpu.verify(video)


def test_frames_that_may_follow_a_lost_fragments_are_refused(made):
    whole = made("fragment_per_frame.mp4").read_bytes()
    want = read_clip(whole, range(40))
    for fragment in list(re.finditer(b"moof", whole))[13:19]:
        data = whole[: fragment.end()]
        assert torch.equal(read_clip(data, range(8)), want[:8])
        for frame in range(8, probe(data).num_frames):
            try:
                assert torch.equal(read_clip(data, [frame])[0], want[frame]), frame
            except VideoError as error:
                assert "truncated" in str(error)


def test_a_cut_is_seen_whatever_the_size_is_a_multiple_of(made):
    whole = made("h264.ts").read_bytes()
    assert probe(whole[: 192 * 46]).truncated and probe(whole[: 204 * 46]).truncated


def test_lost_packets_before_the_first_keyframe_are_no_frames(made):
    data, want = bytearray(made("fragments.mp4").read_bytes()), read_clip(made("fragments.mp4"), [12])
    run = data.index(b"trun")
    data[run + 12 : run + 20] = struct.pack(">II", 2**30, 0x1010000)  # far past the end, and no keyframe
    assert probe(data).num_frames == 28 and torch.equal(read_clip(data, [0]), want)


def test_strict_finds_a_cut_between_transport_packets(tmp_path):
    data = write_video(tmp_path / "a.ts", 2, 320, 240, gop=1).read_bytes()[: -188 * 3]
    with pytest.raises(VideoError, match="damaged"):
        read_clip(data, [1], strict=True)


def test_the_promised_count_is_the_videos_own(tmp_path, made):
    late = write_video(tmp_path / "a.mkv", 40, ticks=range(25, 65))
    fine_ticks = remux(made("mpeg4.avi"), tmp_path / "a.mp4")
    fine_ticks = remux(fine_ticks, tmp_path / "a.avi")
    for path in (late, fine_ticks):
        whole = path.read_bytes()
        assert probe(whole[: len(whole) * 7 // 8]).num_frames == 40


def damaged(path, index, change):
    with av.open(str(path)) as container:
        packet = bytes(list(container.demux(video=0))[index])
    return path.read_bytes().replace(packet, change(packet))


@pytest.mark.parametrize("decoder", ["auto", "decord", "pyav"])
@pytest.mark.parametrize("name", ["plain.mp4", "open_gop.mp4", "mkv_named.mp4"])
@pytest.mark.parametrize(
    "change",
    [
        lambda packet: bytes(len(packet)),
        lambda packet: b"\xff" * len(packet),
        lambda packet: packet[:5] + b"\x98\x08" + packet[7:],  # a slice whose parameter set does not exist
    ],
)
def test_a_lost_picture_is_an_error_and_other_windows_still_read(made, name, decoder, change, capfd):
    data, want = damaged(made(name), 14, change), read_clip(made(name), range(40))
    capfd.readouterr()
    with pytest.raises(VideoError, match="damaged"):
        read_clip(data, range(12, 24), decoder=decoder)
    assert torch.equal(read_clip(data, [2, 3, 26, 27], decoder=decoder), want[[2, 3, 26, 27]])
    assert capfd.readouterr().err == ""


def test_strict_finds_damage_inside_a_picture(made):
    data = damaged(made("baseline.mp4"), 12, lambda packet: packet[:40] + b"\0\1" * 20 + packet[80:])
    with pytest.raises(VideoError, match="damaged"):
        read_clip(data, [13], strict=True)
    with open_video(data) as video, pytest.raises(VideoError, match="damaged"):
        cpu.verify(video)


@pytest.mark.parametrize(
    "name",
    [
        "plain.mp4",
        "fragments.mp4",
        "hevc.mp4",
        "mpeg4.mp4",
        "av1.mp4",
        "h264.mkv",
        "h264.ts",
        "mpeg4_b.avi",
        "animation.gif",
        "still.webp",
    ],
)
def test_random_damage_never_escapes_as_another_error(made, name, capfd):
    whole, rng = made(name).read_bytes(), random.Random(name)
    capfd.readouterr()
    for _ in range(60):
        data = bytearray(whole)
        for _ in range(rng.choice([1, 4, 30])):
            data[rng.choice([rng.randrange(len(data)), rng.randrange(-1200, 1200) % len(data)])] = (
                rng.randrange(256)
            )
        with suppress(VideoError):
            count = probe(data).num_frames
            assert len(read_clip(data, [0, count // 2, count - 1], width=16, height=16)) == 3
    assert capfd.readouterr().err == ""
