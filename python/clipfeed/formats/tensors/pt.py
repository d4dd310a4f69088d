"""The header of a file written by `torch.save`: a pickle that says how tensors view stored blocks."""

import io
import struct
import sys
import zipfile
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from clipfeed.formats.tensors.pickles import Call, read_pickle
from clipfeed.formats.tensors.stored import Described, StoredTensor, counts, dtype_named
from clipfeed.storage.source import ByteSource, Cursor

OLD_MAGIC = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")

_LONGEST_PICKLE = 16 << 20
_MOST_VALUES = 250_000  # a short pickle can nest its containers in each other without end
_STORAGE_TYPES = {"Byte": "uint8", "Char": "int8", "ComplexFloat": "cfloat", "ComplexDouble": "cdouble"}
# What `weights_only` allows beside tensors.
_PLAIN_VALUES = {"torch.Size", "torch.device", "_codecs.encode"} | {
    f"{module}.{name}"
    for module in ("builtins", "__builtin__")
    for name in ("set", "bytes", "bytearray", "complex")
}


class _View(NamedTuple):
    block: str
    block_size: int
    tensor: StoredTensor  # its offset counts from the block


def describe_zip(source: ByteSource) -> Described:
    if source.remote:  # zipfile reads the end backwards, which would take a request per step
        source.read(max(source.size - (16 << 10), 0), 1)
    with zipfile.ZipFile(Cursor(source)) as archive:
        records = {info.filename.partition("/")[2]: info for info in archive.infolist()}
    if "data.pkl" not in records:
        raise ValueError("is a zip archive, but not one written by torch.save")

    def locate(name: str) -> tuple[int, int]:
        info = records[name]
        if info.compress_type != zipfile.ZIP_STORED:
            raise ValueError("is compressed, so it cannot be read in place; write it with torch.save")
        magic, *lengths = struct.unpack("<4s22xHH", source.read(max(info.header_offset, 0), 30))
        if magic != b"PK\x03\x04":
            raise zipfile.BadZipFile(f"no header for {name}")
        return info.header_offset + 30 + sum(lengths), info.file_size

    def read(name: str) -> bytes:
        offset, size = locate(name)
        if size > _LONGEST_PICKLE:
            raise ValueError("has more than 16 MiB of pickled data beside its tensors")
        return source.read(offset, size)

    content = read_pickle(io.BytesIO(read("data.pkl")))
    views = dict(_views(content))
    order = read("byteorder").decode() if "byteorder" in records else "little"
    return Described(_place(views, lambda block: locate(f"data/{block}"), order, source), content)


def describe_old(source: ByteSource) -> Described:
    """The format before torch 1.6: five pickles, then each block after its number of elements."""
    file = _Bounded(source)
    _magic, _version, _system, content, blocks = (read_pickle(file) for _ in range(5))
    views = dict(_views(content))
    sizes = {view.block: view.block_size for view in views.values()}
    places, offset = {}, file.tell()
    for block in map(_text, blocks):
        places[block] = (offset + 8, sizes[block])
        offset += 8 + sizes[block]
    return Described(_place(views, places.__getitem__, "little", source), content)


class _Bounded(io.BufferedReader):
    """A file whose reads are bounded, whatever sizes the pickle claims."""

    def __init__(self, source: ByteSource) -> None:
        super().__init__(Cursor(source))

    def read(self, size: int | None = -1) -> bytes:
        if self.tell() + (size or 0) > _LONGEST_PICKLE:
            raise ValueError("has more than 16 MiB of pickled data beside its tensors")
        return super().read(size)


def _place(
    views: dict[str, _View], locate: Callable[[str], tuple[int, int]], order: str, source: ByteSource
) -> dict[str, StoredTensor]:
    tensors = {}
    for name, view in views.items():
        start, size = locate(view.block)
        placed = view.tensor._replace(offset=start + view.tensor.offset, swapped=order != sys.byteorder)
        tensors[name] = placed.within(start, min(start + size, source.size))
    return tensors


def _views(content: Any) -> Iterator[tuple[str, _View]]:
    pending: list[tuple[tuple[object, ...], Any]] = [((), content)]
    names = set()
    for path, value in pending:  # grows as containers are opened
        if isinstance(value, dict | list | tuple):
            if len(path) > 32 or len(pending) + len(value) > _MOST_VALUES:
                raise ValueError("has too many values, or nests them too deeply")
            items = value.items() if isinstance(value, dict) else enumerate(value)
            pending += (((*path, key), item) for key, item in items)
        elif isinstance(value, Call) and value.name not in _PLAIN_VALUES:
            name = ".".join(str(key) if isinstance(key, str | int | float) else "?" for key in path)
            if name in names:
                raise ValueError(f"has two tensors named {name}")
            names.add(name)
            yield name, _view(value)


def _view(call: Call) -> _View:
    if call.name == "torch._tensor._rebuild_from_type_v2":  # a tensor with attributes, which are left unread
        rebuild, kind, arguments, _ = call.arguments
        plain = kind.name in ("torch.Tensor", "torch.nn.parameter.Parameter")
        return _view(Call(rebuild.name if plain else kind.name, arguments))
    if call.name.startswith("torch._utils._rebuild_parameter"):
        return _view(call.arguments[0])
    if call.name not in ("torch._utils._rebuild_tensor_v2", "torch._utils._rebuild_tensor_v3"):
        raise ValueError(
            f"needs {call.name} to be loaded, but clipfeed reads only plain tensors and runs no code"
        )
    (_, storage, block, _, items, *_), start, shape, strides, _, _, *more = call.arguments
    kind = storage.name.rpartition(".")[2].removesuffix("Storage")
    stored_as = torch.uint8 if kind == "Untyped" else dtype_named(_STORAGE_TYPES.get(kind, kind.lower()))
    dtype = dtype_named(more.pop(0).name.removeprefix("torch.")) if call.name.endswith("3") else stored_as
    if any(more):
        raise ValueError("holds a lazily conjugated or negated tensor")
    start, items = counts((start, items))
    tensor = StoredTensor(counts(shape), dtype, start * dtype.itemsize, counts(strides))
    return _View(_text(block), items * stored_as.itemsize, tensor)


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError("a block's name is not text")
    return value
