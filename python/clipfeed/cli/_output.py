"""Text for a terminal."""

from collections.abc import Iterable, Mapping, Sequence

import click
from tqdm import tqdm

from clipfeed import secrets


def echo_lines(lines: Iterable[str], err: bool = False) -> None:
    """A file's name may hold a line break or a terminal's control code; both are shown escaped."""
    for line in lines:
        click.echo("".join(x if x.isprintable() else ascii(x)[1:-1] for x in without_secrets(line)), err=err)


def without_secrets(text: str) -> str:
    return secrets.in_text(secrets.hide, text)


def fact_lines(facts: Mapping[str, object]) -> list[str]:
    width = max(map(len, facts)) + 1
    return [f"{name:<{width}} {value}" for name, value in facts.items()]


def table_lines(rows: Sequence[Sequence[str]]) -> list[str]:
    """The first column is text, and the rest are numbers."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]


def reason_lines(reasons: Sequence[str], most: int, more: str) -> list[str]:
    return [f"  {reason}" for reason in reasons[:most]] + [f"  ... {more}"] * (len(reasons) > most)


def size_text(nbytes: float) -> str:
    return str(tqdm.format_sizeof(nbytes, "B"))
