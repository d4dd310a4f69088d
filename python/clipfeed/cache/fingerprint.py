"""Tells one transform from another by its code, and by the values that it holds or refers to.

The user's own code is followed through the functions and classes that it names. That of installed libraries
counts by name, as decoders do.
"""

import hashlib
import os
import random
import re
import sys
import sysconfig
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch

from clipfeed.cache.bytecode import attributes_of, globals_in, imported_by, names_in

# They differ in every run, and say nothing about what the transform does.
_STATEFUL = (random.Random, np.random.Generator, np.random.RandomState, torch.Generator)
_PLAIN = (type(None), bool, int, float, complex, bytes, range, slice, torch.dtype, torch.device)


class Fingerprint(NamedTuple):
    number: int = 0
    strings: frozenset[str] = frozenset()  #: all that it holds, among which are the keys that it may look up


def fingerprint(transform: Any) -> Fingerprint:
    if transform is None:
        return Fingerprint()
    inner = transform
    while isinstance(inner, partial):
        inner = inner.func
    walk = _Walk(_package(inner))
    try:
        digest = walk.digest(transform)
    except RecursionError:
        raise ValueError(
            "the transform refers to values that are nested too deeply to tell it from another; "
            "leave out with __getstate__ those that do not change its result"
        ) from None
    return Fingerprint(int.from_bytes(digest[:8], "little", signed=True), frozenset(walk.strings))


class _Walk:
    def __init__(self, package: str) -> None:
        """The transform's own `package` is followed even if it is installed."""
        self._package = None if package in ("torch", "torchvision", "functools") else package
        self.strings: set[str] = set()
        self._seen: dict[Any, tuple[Any, bytes]] = {}  # it keeps the objects, so that no id is used twice

    def digest(self, value: Any) -> bytes:
        # Each look at a method makes a new object.
        key = (id(value.__func__), id(value.__self__)) if isinstance(value, MethodType) else id(value)
        if key not in self._seen:
            self._seen[key] = value, b"itself"
            digest = hashlib.sha256(type(value).__name__.encode())
            for part in self._parts(value):
                digest.update(part)
            self._seen[key] = value, digest.digest()
        return self._seen[key][1]

    def _parts(self, value: Any) -> Iterator[Any]:
        if type(value) is str:
            self.strings.add(value)
            yield value.encode(errors="surrogatepass")
        elif type(value) in _PLAIN:
            yield value if isinstance(value, bytes) else repr(value).encode()
        elif isinstance(value, torch.Tensor) and value.layout == torch.strided and not value.is_meta:
            yield f"{value.dtype} {value.shape}".encode()
            yield value.detach().cpu().flatten().clone().view(torch.uint8).numpy()
        elif isinstance(value, set | frozenset):
            yield from sorted(map(self.digest, value))
        elif not isinstance(value, _STATEFUL):
            yield from map(self.digest, self._members(value))

    def _members(self, value: Any) -> list[Any]:
        if type(value) in (list, tuple):
            return list(value)
        if type(value) in (dict, MappingProxyType):
            return [x for item in list(value.items()) for x in item]
        if isinstance(value, CodeType):
            return [value.co_code, value.co_consts, value.co_names]
        if isinstance(value, FunctionType):
            return self._of_function(value)
        if isinstance(value, MethodType):
            return self._of_method(value)
        if isinstance(value, torch.jit.ScriptModule | torch.jit.ScriptFunction):
            return _of_script(value)
        if isinstance(value, property):
            return [value.fget]
        if isinstance(value, type):
            return self._of_class(value)
        if isinstance(value, ModuleType):
            return [value.__name__]
        if hasattr(type(value), "__get__") and hasattr(value, "__wrapped__"):
            return [value.__wrapped__]  # as by `staticmethod` or `cache`
        return _as_pickled(value)

    def _of_function(self, function: FunctionType) -> list[Any]:
        cells = [_content(cell) for cell in function.__closure__ or ()]
        if not self._is_own(function):  # a library's decorator may wrap the user's function
            wrapped = [x for x in cells if callable(x) or type(x) in _PLAIN]
            return [function.__module__, function.__qualname__, wrapped]
        code, scope = function.__code__, function.__globals__
        cells = [_narrowed(x, name, code) for x, name in zip(cells, code.co_freevars, strict=True)]
        named = [_narrowed(scope[name], name, code) for name in globals_in(code) if name in scope]
        named += imported_by(function)
        # Of its own modules it uses only what it names, as in `utils.flip`.
        modules = [x for x in (*named, *cells) if isinstance(x, ModuleType) and self._is_own(x)]
        for module in modules:
            found = [vars(module)[name] for name in names_in(code) if name in vars(module)]
            modules += [
                x for x in found if isinstance(x, ModuleType) and self._is_own(x) and x not in modules
            ]
            named += found
        return [code, function.__defaults__, function.__kwdefaults__, cells, named]

    def _of_method(self, method: MethodType) -> list[Any]:
        function, owner = method.__func__, method.__self__
        if isinstance(function, FunctionType) and self._is_own(function) and function.__code__.co_argcount:
            owner = _narrowed(owner, function.__code__.co_varnames[0], function.__code__)
        return [function, owner]

    def _of_class(self, kind: type) -> list[Any]:
        if not self._is_own(kind):
            return [kind.__module__, kind.__qualname__]
        own = {name: x for name, x in vars(kind).items() if callable(x) or not name.startswith("__")}
        return [kind.__bases__, own]

    def _is_own(self, value: Any) -> bool:
        package = _package(value)
        return package == self._package or not _is_installed(package)


def _as_pickled(value: Any) -> list[Any]:
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:  # such as a lock or an open file
        return [type(value)]
    if isinstance(reduced, str):
        return [reduced]
    return [list(x) if isinstance(x, Iterator) else x for x in reduced]


def _narrowed(value: Any, variable: str, code: CodeType) -> Any:
    """Of an object such as a script's arguments, only the attributes that the code reads."""
    if isinstance(value, ModuleType | type | FunctionType | torch.Tensor) or not hasattr(value, "__dict__"):
        return value
    names = attributes_of(variable, code)
    try:
        return value if names is None else [getattr(value, name) for name in names]
    except AttributeError:  # it may be set later
        return value


def _of_script(script: Any) -> list[Any]:
    """TorchScript cannot be pickled. It numbers its types in the order in which it meets them."""
    if isinstance(script, torch.jit.ScriptFunction):
        return [script.code]
    code = re.sub(r"___torch_mangle_\d+\.", "", getattr(script, "code", ""))
    named = [getattr(script, name, None) for name in sorted(set(re.findall(r"self\.(\w+)", code)))]
    return [code, named, list(script.state_dict().values()), list(script.children())]


def _content(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # the variable has no value yet
        return None


def _package(value: Any) -> str:
    if isinstance(value, FunctionType):  # `functools.wraps` changes its `__module__`
        return str(value.__globals__.get("__name__")).partition(".")[0]
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    return str(name).partition(".")[0]


@cache
def _is_installed(package: str) -> bool:
    if package in sys.stdlib_module_names or package == "clipfeed":
        return True
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    libraries = (sysconfig.get_path("purelib"), f"{os.sep}site-packages", f"{os.sep}dist-packages")
    if file and any(Path(file).parent.parent.glob(f"{package}-*.dist-info")):  # as by `pip install --target`
        return True
    return package != "__main__" and any(f"{folder}{os.sep}" in file for folder in libraries)
