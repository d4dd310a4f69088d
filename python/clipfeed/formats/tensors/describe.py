"""Tells the formats apart by their first bytes, and reads the headers of the two simple ones."""

import json
import re
import struct
import sys
from zipfile import BadZipFile

import numpy as np
import torch
from numpy.lib import format as npy

from clipfeed import literals
from clipfeed.errors import ClipfeedError, StorageError
from clipfeed.formats.tensors import pt
from clipfeed.formats.tensors.stored import Described, StoredTensor, counts, dense_strides, dtype_named
from clipfeed.storage.opening import SourceLike, open_source
from clipfeed.storage.source import ByteSource

_LONGEST_SAFETENSORS_HEADER = 100_000_000  # the format's own limit
_LONGEST_NPY_HEADER = 10_012  # numpy's, with what precedes it
SAFETENSORS_TYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
# What parsers raise when a header has the wrong structure.
_MALFORMED = (
    LookupError,
    TypeError,
    AttributeError,
    RuntimeError,
    OverflowError,
    EOFError,
    SyntaxError,
    struct.error,
    BadZipFile,
)


def describe_tensors(source: SourceLike) -> Described:
    """A file's tensors by name, from its header alone.

    A bare tensor is named "", and one in nested dicts or lists by its keys, joined with dots.
    """
    with open_source(source) as opened:
        try:
            return _describe(opened)
        except ValueError as error:
            raise ClipfeedError(f"{opened.name}: {error}") from None
        except _MALFORMED as error:
            if isinstance(error.__context__, StorageError):  # zipfile takes failed reads for bad bytes
                raise error.__context__ from error.__context__.__cause__
            raise ClipfeedError(f"{opened.name}: the file is truncated or damaged ({error})") from None


def _describe(source: ByteSource) -> Described:
    head = source.read(0, 32)
    if head.startswith(npy.MAGIC_PREFIX):
        return Described({"": _describe_npy(source)})
    if head.startswith(b"PK\x03\x04"):
        return pt.describe_zip(source)
    if pt.OLD_MAGIC in head:
        return pt.describe_old(source)
    if head[8:9] == b"{":
        return Described(_describe_safetensors(source, int.from_bytes(head[:8], "little")))
    raise ValueError("is not a .pt, .npy or .safetensors file")


def _describe_npy(source: ByteSource) -> StoredTensor:
    """NumPy's own reader of the header calls `ast`."""
    head = source.read(0, _LONGEST_NPY_HEADER)
    length = struct.Struct("<H" if head[6] == 1 else "<I")
    start = 8 + length.size
    end = start + length.unpack_from(head, 8)[0]
    try:
        header = literals.parse(re.sub(r"(?<=\d)L", "", head[start:end].decode("latin-1")))  # Python 2's 3L
    except ValueError as error:
        raise ValueError(f"the file is truncated or damaged ({error})") from None
    if not isinstance(header["descr"], str):
        raise ValueError("holds records, and no tensor")
    sizes, fortran_order, dtype = header["shape"], header["fortran_order"], np.dtype(header["descr"])
    if dtype.hasobject:
        raise ValueError("holds pickled objects, which clipfeed never loads")
    shape = counts(sizes)
    strides = dense_strides(shape[::-1])[::-1] if fortran_order else dense_strides(shape)
    stored = StoredTensor(shape, dtype_named(dtype.name), end, strides, not dtype.isnative)
    return stored.within(0, source.size)


def _describe_safetensors(source: ByteSource, header_size: int) -> dict[str, StoredTensor]:
    data = 8 + header_size
    if header_size > _LONGEST_SAFETENSORS_HEADER or data > source.size:
        raise ValueError("the safetensors header is truncated or too long")
    tensors = {}
    for name, entry in json.loads(source.read(8, header_size)).items():
        if name != "__metadata__" and entry["dtype"] not in SAFETENSORS_TYPES:
            unknown = f"{name} has elements of type {entry['dtype']}, which are not supported"
            tensors[name] = StoredTensor(counts(entry["shape"]), torch.uint8, 0, (), refusal=unknown)
        elif name != "__metadata__":
            shape, (start, stop) = counts(entry["shape"]), counts(entry["data_offsets"])
            dtype = dtype_named(SAFETENSORS_TYPES[entry["dtype"]])
            stored = StoredTensor(shape, dtype, data + start, dense_strides(shape), sys.byteorder != "little")
            if stored.span != stop - start:
                raise ValueError(f"the shape of {name} does not fit its bytes")
            tensors[name] = stored.within(data, source.size)
    return tensors
