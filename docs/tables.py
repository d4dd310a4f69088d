"""Rewrites the manual's tables of options from their records. `make format` runs it."""

import dataclasses
import re
from pathlib import Path
from typing import Literal, get_args, get_origin

from clipfeed.index.options import BuildOptions
from clipfeed.loader.options import LoaderOptions

PAGES = {
    Path(__file__).with_name("loader.md"): LoaderOptions,
    Path(__file__).with_name("sources.md"): BuildOptions,
}


def _row(field: dataclasses.Field) -> str:
    choices = [f"`{x!r}`" for x in get_args(field.type) if x] if get_origin(field.type) is Literal else []
    meaning = field.metadata["help"] + f" One of {', '.join(choices)}." * bool(choices)
    default = repr(field.default) if isinstance(field.default, str) else field.default
    return f"| `{field.name}` | `{default}` | {meaning} |\n"


def rewritten(page: Path) -> str:
    head = "| Option | Default | Meaning |\n|---|---|---|\n"
    before, after = page.read_text("utf-8").split(head)
    return (
        before + head + "".join(map(_row, dataclasses.fields(PAGES[page]))) + re.sub(r"^(\|.*\n)*", "", after)
    )


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(rewritten(page), "utf-8")
