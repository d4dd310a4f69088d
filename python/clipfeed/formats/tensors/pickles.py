"""Reads a pickle as plain data. Imports and calls are recorded, never run.

torch's `weights_only` unpickler lacks protocol 4 and the old format's offsets, and runs whatever the program
has registered as safe.
"""

import pickletools
from dataclasses import dataclass
from typing import IO, Any


@dataclass(eq=False)
class Global:
    name: str  # with its module


@dataclass(eq=False)
class Call:
    name: str
    arguments: Any


_LITERALS = ("INT", "LONG", "FLOAT", "STRING", "UNICODE", "BYTES", "BYTEARRAY")
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_DICTS = ("collections.OrderedDict", "collections.Counter", "collections.defaultdict")


def read_pickle(file: IO[bytes]) -> Any:
    """The next pickle of a file. A persistent id is the tuple that was stored for it; sets are lists."""
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[int, Any] = {}

    def take(start: int) -> list[Any]:
        items = stack[start:]
        del stack[start:]
        return items

    for opcode, argument, _ in pickletools.genops(file):
        match opcode.name:
            case "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                memo[len(memo) if argument is None else argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(memo[argument or 0])
            case "MARK":
                marks.append(len(stack))
            case "TUPLE":
                stack.append(tuple(take(marks.pop())))
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(take(-int(opcode.name[-1]))))
            case "EMPTY_LIST" | "EMPTY_SET":
                stack.append([])
            case "EMPTY_DICT":
                stack.append({})
            case "APPEND" | "APPENDS" | "ADDITEMS":
                items = take(-1 if opcode.name == "APPEND" else marks.pop())
                stack[-1].extend(items)
            case "SETITEM" | "SETITEMS":
                items = take(-2 if opcode.name == "SETITEM" else marks.pop())
                stack[-1].update(zip(map(_key, items[::2]), items[1::2], strict=True))
            case "GLOBAL":
                stack.append(Global(str(argument).replace(" ", ".")))
            case "STACK_GLOBAL":
                stack.append(Global(".".join(take(-2))))
            case "REDUCE" | "NEWOBJ":
                function, arguments = take(-2)
                stack.append({} if function.name in _DICTS else Call(function.name, arguments))
            case "BUILD":
                stack.pop()
            case "PROTO" | "FRAME" | "BINPERSID" | "STOP":
                pass
            case name if name in _CONSTANTS:
                stack.append(_CONSTANTS[name])
            case name if any(kind in name for kind in _LITERALS):
                stack.append(argument)
            case name:
                raise ValueError(f"its pickle uses {name}, which tensor files do not need")
    return stack.pop()


def _key(key: object) -> object:
    if isinstance(key, tuple):  # hashing a nested one can take any time and any depth of stack
        raise ValueError("has a dict whose keys are tuples")
    return key
