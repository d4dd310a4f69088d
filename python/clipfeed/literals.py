"""Values as JSON, Python or TOML spell them. Unlike `ast`, these parsers are thread-safe."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

parse_toml = tomllib.loads

#: In a syntax that Arrow's regular expressions share.
STRING = r"""'[^'\\]*(?:\\.[^'\\]*)*'|"[^"\\]*(?:\\.[^"\\]*)*\""""
DEEPEST = 100

_TOKEN = re.compile(rf"""{STRING}|[^\s\[\](){{}},:'"]+|[^\s,:]""", re.DOTALL | re.ASCII)
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)", re.DOTALL)
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f", **{x: x for x in "\\'\"/"}}
_WORDS = {"None": None, "null": None, "True": True, "true": True, "False": False, "false": False}
_CLOSING = {"[": "]", "(": ")", "{": "}"}


def parse(text: str) -> Any:
    """Raises `ValueError`. Tuples become lists, and commas may be left out, as NumPy does."""
    if text.count("[") + text.count("{") < DEEPEST and "'" not in text:
        with suppress(ValueError):
            return json.loads(text)  # many times quicker
    tokens = iter(_TOKEN.findall(text))
    value = _value(next(tokens, ""), tokens, 0)
    if next(tokens, None):
        raise ValueError("more follows the value")
    return value


def item_starts(listed: str) -> list[int]:
    """Where each item of a list begins, and then where the list's closing bracket stands."""
    starts, depth = [], 0
    for token in _TOKEN.finditer(listed):
        if depth == 1:
            starts.append(token.start())
        depth += (token[0] in _CLOSING) - (token[0] in _CLOSING.values())
    return starts


def _value(token: str, rest: Iterator[str], depth: int) -> Any:
    if token in _CLOSING:
        if depth >= DEEPEST:
            raise ValueError(f"it is nested more than {DEEPEST} deep")
        items = []
        while (inner := next(rest, "")) != _CLOSING[token]:
            items.append(_value(inner, rest, depth + 1))
        return _mapping(items) if token == "{" else items
    if len(token) > 1 and token[0] in "'\"":
        return _string(token[1:-1])
    if token in _WORDS:
        return _WORDS[token]
    return json.loads(token) if token.lstrip("-").isdecimal() else float(token)


def _mapping(items: list[Any]) -> dict[Any, Any]:
    if any(isinstance(key, list | dict) for key in items[::2]):
        raise ValueError("a key is no plain value")
    return dict(zip(items[::2], items[1::2], strict=True))


def _string(written: str) -> str:
    if "\\" not in written:
        return written
    # JSON writes a character beyond 16 bits as two escapes.
    return _ESCAPE.sub(_unescape, written).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def _unescape(escape: re.Match[str]) -> str:
    if len(escape[1]) > 1 and (code := int(escape[1][1:], 16)) <= sys.maxunicode:
        return chr(code)
    return _ESCAPED.get(escape[1], escape[0])
