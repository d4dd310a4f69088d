"""What a function's code refers to."""

import dis
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from types import CodeType, FunctionType
from typing import Any


def names_in(code: CodeType) -> list[str]:
    """Of globals and of attributes."""
    return sorted({name for each in _nested(code) for name in each.co_names})


def globals_in(code: CodeType) -> list[str]:
    steps = _instructions(code)
    return sorted({step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")})


def attributes_of(variable: str, code: CodeType) -> list[str] | None:
    """Those that it reads, if it never uses the variable in another way than `variable.attribute`."""
    if not {"super", "locals", "eval"}.isdisjoint(globals_in(code)):
        return None
    found = set()
    for step, following in pairwise(_instructions(code)):
        names = step.argval if isinstance(step.argval, tuple) else (step.argval,)
        is_load = "LOAD" in step.opname and not step.opname.endswith(("ATTR", "METHOD", "CONST", "CLOSURE"))
        if is_load and variable in names:
            if variable in names[:-1] or following.opname not in ("LOAD_ATTR", "LOAD_METHOD"):
                return None
            found.add(following.argval)
    return sorted(found)


def imported_by(function: FunctionType) -> Iterator[Any]:
    """The modules that it imports when it runs."""
    steps = _instructions(function.__code__)
    for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            with suppress(ImportError):
                yield __import__(step.argval, function.__globals__, None, names.argval, level.argval)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [x for each in _nested(code) for x in dis.get_instructions(each) if x.opname != "EXTENDED_ARG"]
