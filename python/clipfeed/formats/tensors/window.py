"""Copies part of a stored tensor into memory, touching only the bytes of that part."""

from collections.abc import Iterator

import torch

from clipfeed import buffers
from clipfeed.errors import StorageError
from clipfeed.formats.tensors.stored import StoredTensor
from clipfeed.storage.opening import SourceLike, open_source
from clipfeed.storage.overlap import overlapped
from clipfeed.storage.source import REQUEST_COST, ByteSource

_Piece = tuple[StoredTensor, torch.Tensor]


def read_tensor(source: SourceLike, stored: StoredTensor, *, out: torch.Tensor | None = None) -> torch.Tensor:
    """The tensor, or a window that `narrow` made of it, in `out` or in new contiguous memory."""
    if out is None:
        out = buffers.empty(stored.shape, stored.dtype)
    elif out.shape != stored.shape:
        raise ValueError(f"out has the shape {tuple(out.shape)}, but the window has {stored.shape}")
    if stored.span:
        with open_source(source) as opened:
            _fill(opened, stored, out)
    return out


def _fill(source: ByteSource, stored: StoredTensor, out: torch.Tensor) -> None:
    if stored.offset + stored.span > source.size:
        raise StorageError(f"{source.name}: the file is shorter than when its header was read")
    is_usable_in_place = not stored.swapped and stored.offset % stored.dtype.itemsize == 0
    if is_usable_in_place and (mapped := source.map(stored.offset, stored.span)):
        buffers.copy_into(out, _view(mapped, stored))
        return

    def fetch(piece: _Piece) -> bytearray:
        return bytearray(source.read(piece[0].offset, piece[0].span))

    pieces = list(_pieces(stored, out))
    fetched = overlapped(fetch, pieces) if source.remote and len(pieces) > 1 else map(fetch, pieces)
    for (part, slot), data in zip(pieces, fetched, strict=True):
        buffers.copy_into(slot, _view(data, part))


def _pieces(stored: StoredTensor, out: torch.Tensor) -> Iterator[_Piece]:
    """Cuts the window wherever the gap between its bytes costs more than a request."""
    dims = [dim for dim, size in enumerate(stored.shape) if size > 1]
    if dims:
        dim = max(dims, key=stored.strides.__getitem__)
        if stored.strides[dim] * stored.dtype.itemsize - stored.narrow(dim, 0, 1).span > REQUEST_COST:
            for i in range(stored.shape[dim]):
                yield from _pieces(stored.narrow(dim, i, 1), out.narrow(dim, i, 1))
            return
    yield stored, out


def _view(data: memoryview | bytearray, stored: StoredTensor) -> torch.Tensor:
    flat = torch.frombuffer(data, dtype=torch.uint8)
    if stored.swapped:
        flat = flat.view(-1, stored.dtype.itemsize // (2 if stored.dtype.is_complex else 1)).flip(1).flatten()
    return flat.view(stored.dtype).as_strided(stored.shape, stored.strides)
