"""Random clips that end on a GPU: decoded there by us or by a peer, or on the CPU and copied."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec

import pytest
import torch
import torch.nn.functional as F

from benchmarks.test_clips import ours, windows
from clipfeed import VideoLoader

pytestmark = pytest.mark.gpu
FRAMES, SIZE = 17, (256, 256)
_thread = threading.local()


def resize(clip):
    return F.interpolate(clip.float(), SIZE[::-1], mode="bilinear", antialias=True).round().byte()


def on_the_gpu(path, frames):
    return ours(path, frames, SIZE, device="cuda")


def with_a_pinned_copy(path, frames):
    out = torch.empty(FRAMES, 3, *SIZE[::-1], dtype=torch.uint8, pin_memory=True)
    return ours(path, frames, SIZE, out=out, decoder="pyav").cuda(non_blocking=True)


def torchcodec(path, frames):
    from torchcodec.decoders import VideoDecoder

    decoder = VideoDecoder(path, seek_mode="approximate", device="cuda")
    return resize(decoder.get_frames_in_range(frames.start, frames.stop).data)


def pynvvideocodec(path, frames):
    """Each thread keeps its decoder, and points it at the next file."""
    import PyNvVideoCodec as nvc

    if hasattr(_thread, "decoder"):
        _thread.decoder.reconfigure_decoder(str(path))
    else:
        options = {"use_device_memory": True, "output_color_type": nvc.OutputColorType.RGBP}
        _thread.decoder = nvc.SimpleDecoder(str(path), max_width=4096, max_height=4096, **options)
    pictures = _thread.decoder.get_batch_frames_by_index(list(frames))
    return resize(torch.stack([torch.from_dlpack(picture) for picture in pictures]))


@pytest.mark.parametrize("threads", [1, 8])
def test_clips(race, paths, threads):
    peers = {"torchcodec": torchcodec, "PyNvVideoCodec": pynvvideocodec}
    readers = {"cuda": on_the_gpu, "CPU and a pinned copy": with_a_pinned_copy}
    readers |= {name: read for name, read in peers.items() if find_spec(name)}
    jobs = list(windows(paths[:16], FRAMES, 1, 8))

    def read_all(read):
        clips = list(pool.map(read, *zip(*jobs, strict=True)))
        torch.cuda.synchronize()
        return clips

    with ThreadPoolExecutor(threads) as pool:
        want = read_all(with_a_pinned_copy)[-1].float()
        for name, read in readers.items():
            assert (read_all(read)[-1] - want).abs().mean() < 3, name
        race({name: partial(read_all, read) for name, read in readers.items()}, rounds=5, warm_up=False)


@pytest.mark.parametrize("products", [0, 20], ids=["idle trainer", "busy trainer"])
def test_loader(race, paths, products):
    """FFmpeg copies its pictures on the default stream, where a busy trainer's kernels hold them up."""
    weights = torch.rand(8192, 8192, dtype=torch.float16, device="cuda")

    def train(**options):
        loader = VideoLoader([*map(str, paths[:16])], sizes=[SIZE], frames=FRAMES, batch_size=4, **options)

        def epochs():
            for _ in range(8):
                for batch in loader:
                    batch["video"].cuda(non_blocking=True)
                    for _ in range(products):
                        torch.mm(weights, weights)
            loader.set_epoch(0)  # which also stops it reading ahead during the other's turn
            torch.cuda.synchronize()

        return epochs

    race(
        {"cuda": train(device="cuda"), "CPU and a pinned copy": train(pin_memory=True, decoder="pyav")},
        rounds=5,
    )
