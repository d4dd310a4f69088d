import io
import os
import pickle
import zipfile
from collections import OrderedDict

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from clipfeed import ClipfeedError, StorageError
from clipfeed.formats.tensors import describe_tensors, read_tensor
from clipfeed.storage.opening import open_source
from clipfeed.storage.source import Part
from tests.servers import serve_http


def written(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def pt(value, **options):
    return written(lambda file: torch.save(value, file, **options))


def npy(array, **options):
    return written(lambda file: np.save(file, array, **options))


FORMATS = {
    "pt": pt,
    "pt, protocol 4": lambda tensor: pt(tensor, pickle_protocol=4),
    "old pt": lambda tensor: pt(tensor, _use_new_zipfile_serialization=False),
    "npy": lambda tensor: npy(tensor.numpy()),
    "npy, Fortran order": lambda tensor: npy(np.asfortranarray(tensor.numpy())),
    "npy, big-endian": lambda tensor: npy(tensor.numpy().astype(">f4")),
    "safetensors": lambda tensor: safetensors.torch.save({"": tensor.contiguous()}, {"note": "x"}),
}
LATENT = torch.arange(2 * 3 * 7 * 4 * 5.0).view(2, 3, 7, 4, 5)


def load(source):
    return {name: read_tensor(source, stored) for name, stored in describe_tensors(source).items()}


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "tensor", [LATENT, LATENT.permute(0, 2, 1, 4, 3)[1:, 1::2], LATENT[:1].expand(3, -1, -1, -1, -1)]
)
def test_windows_are_torchs(tmp_path, format, tensor):
    data = FORMATS[format](tensor)
    (tmp_path / "file").write_bytes(data)
    (tmp_path / "padded").write_bytes(b"odd" + data + b"tail")
    with open_source(tmp_path / "padded") as padded:
        for source in (tmp_path / "file", data, Part(padded, 3, len(data), "member")):
            stored = describe_tensors(source)[""]
            assert (stored.shape, stored.dtype) == (tensor.shape, tensor.dtype)
            for dim, start, length in [(0, 0, 1), (1, 1, 2), (2, 1, 2), (-1, 2, 2), (2, 3, 0)]:
                window = read_tensor(source, stored.narrow(dim, start, length))
                assert torch.equal(window, tensor.narrow(dim, start, length)) and window.is_contiguous()


@pytest.mark.parametrize("save", [pt, safetensors.torch.save])
def test_every_dtype_keeps_its_bytes(save):
    names = (
        "bool uint8 int8 int16 uint16 int32 int64 float16 bfloat16 float32 float64 float8_e4m3fn complex64"
    )
    tensors = {name: torch.arange(6).view(2, 3).to(getattr(torch, name)) for name in names.split()}
    got = load(save(tensors))
    assert got.keys() == tensors.keys()
    for name, tensor in tensors.items():
        assert got[name].dtype == tensor.dtype and torch.equal(
            got[name].view(torch.uint8), tensor.view(torch.uint8)
        )


@pytest.mark.parametrize("format", ["pt", "pt, protocol 4", "old pt"])
def test_nested_tensors_are_named_by_their_keys(format):
    plain = {"text": "é", "size": LATENT.shape, "more": [None, 1.5, 2**70, b"x", {1}, torch.float16]}
    nested = OrderedDict(weight=torch.nn.Parameter(LATENT[0]), rest=[torch.tensor(3), (torch.empty(0, 2),)])
    got = load(FORMATS[format]({**plain, "view": LATENT[1], "model": nested}))
    want = {
        "view": LATENT[1],
        "model.weight": LATENT[0],
        "model.rest.0": torch.tensor(3),
        "model.rest.1.0": torch.empty(0, 2),
    }
    assert got.keys() == want.keys() and all(torch.equal(got[name], want[name]) for name in want)


def test_out_is_filled_and_bad_windows_are_refused(tmp_path):
    torch.save(LATENT, path := tmp_path / "a.pt")
    stored, batch = describe_tensors(path)[""], torch.zeros(2, 2, 3, 2, 4, 5, dtype=torch.float64)
    read_tensor(path, stored.narrow(2, 5, 2), out=batch[1]).add_(1)
    assert torch.equal(batch[1], LATENT[:, :, 5:] + 1) and not batch[0].any()
    for start, length in [(6, 2), (-1, 1), (0, -1), (8, 0)]:
        with pytest.raises(IndexError, match="does not fit"):
            read_tensor(path, stored.narrow(2, start, length))
    with pytest.raises(ValueError, match="out has the shape"):
        read_tensor(path, stored, out=batch)
    os.truncate(path, 1000)
    with pytest.raises(StorageError, match=r"a\.pt: the file is shorter"):
        read_tensor(path, stored)


def test_code_in_a_file_is_never_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    files = [FORMATS[format]({"a": LATENT, "b": Trap()}) for format in ("pt", "old pt")]
    for data in [*files, npy(np.array([Trap()])), pickle.dumps(Trap())]:
        with pytest.raises(ClipfeedError, match=r"mkdir.*runs no code|never loads|is not a \.pt"):
            describe_tensors(data)
    assert not (tmp_path / "ran").exists()


def rezipped(data, method):
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(file := io.BytesIO(), "w", method) as new:
        for name in old.namelist():
            new.writestr(name, old.read(name))
    return file.getvalue()


def endless():
    loop = []
    loop += [loop, loop]
    return loop


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: b"", "is not a .pt"),
        (lambda: npy(np.array(["text"])), "not supported"),
        (lambda: pt(torch.eye(2).to_sparse()), "only plain tensors"),
        (lambda: pt(torch.ones(2, dtype=torch.cfloat).conj()), "conjugated"),
        (lambda: pt(torch.ones(1).expand(1 << 40)), "more than 1 GiB"),
        (lambda: pt({"a.b": LATENT, "a": {"b": LATENT}}), "two tensors named a.b"),
        (lambda: pt(endless()), "too many values"),
        (lambda: rezipped(pt(LATENT), zipfile.ZIP_DEFLATED), "is compressed"),
        (lambda: written(lambda file: np.savez(file, a=[1])), "not one written by torch.save"),
        *((lambda save=save: save(LATENT)[:-9], "truncated") for save in FORMATS.values()),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, make, message):
    (tmp_path / "bad").write_bytes(make())
    with pytest.raises(ClipfeedError, match=f"bad: .*{message}"):
        describe_tensors(tmp_path / "bad")


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=300)
@given(st.sampled_from(list(FORMATS)), st.integers(-500, 400), st.binary(min_size=1, max_size=4))
def test_a_damaged_header_gives_our_error_or_tensors_within_the_file(format, place, noise):
    data = bytearray(FORMATS[format](LATENT))
    data[place : place + len(noise)] = noise
    try:
        tensors = describe_tensors(data)
    except ClipfeedError:
        return
    assert all(read_tensor(data, stored).shape == stored.shape for stored in tensors.values())


@pytest.mark.parametrize("format", ["pt", "old pt", "npy", "safetensors"])
@pytest.mark.parametrize(
    ("shape", "dim", "requests"), [((1, 4, 200, 32, 32), 2, 4), ((200, 4, 32, 32), 0, 1)]
)
def test_a_remote_window_fetches_little_more_than_itself(tmp_path, format, shape, dim, requests):
    tensor = torch.rand(shape)
    (tmp_path / "latent").write_bytes(FORMATS[format](tensor))
    with serve_http(tmp_path) as server, open_source(f"{server.url}/latent") as source:
        stored = describe_tensors(source)[""]
        assert len(server.requests) <= 3 and server.bytes_sent < 100_000
        server.reset_counts()
        window = read_tensor(source, stored.narrow(dim, 100, 24))
        assert torch.equal(window, tensor.narrow(dim, 100, 24))
        assert (len(server.requests), server.bytes_sent) == (requests, window.nbytes)


def test_an_outage_is_not_taken_for_a_damaged_file(tmp_path):
    torch.save(torch.zeros(100_000), tmp_path / "a.pt")
    with serve_http(tmp_path) as server, open_source(f"{server.url}/a.pt") as source:
        server.always = "503"
        with pytest.raises(StorageError, match="503"):
            describe_tensors(source)
