"""The options that describe a dataset, for every command that reads one."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from clipfeed.index.options import LATENT_LAYOUTS

F = TypeVar("F", bound=Callable[..., Any])

# The names under which a command receives the options, which are keywords of `build_index`.
SOURCE_OPTIONS = (
    "root",
    "path_column",
    "text_column",
    "embedding_column",
    "latents",
    "latent_layout",
    "index_path",
)

_OPTIONS = [
    click.option("--root", metavar="FOLDER", help="Where a manifest's paths start.  [default: its folder]"),
    click.option("--path-column", metavar="NAME", help="The column that names the files."),
    click.option("--text-column", metavar="NAME", help="The column that holds the captions."),
    click.option("--embedding-column", metavar="NAME", help="The column that names the text embeddings."),
    click.option("--latents", is_flag=True, help="Take the latents where there are also videos."),
    click.option(
        "--latent-layout",
        type=click.Choice(LATENT_LAYOUTS),
        help="The axes of stored latents.  [default: CTHW]",
    ),
    click.option(
        "--index-path", metavar="FILE", help="Where to keep the index.  [default: the cache folder]"
    ),
]


def source_options(command: F) -> F:
    """Add the options that `SOURCE_OPTIONS` names. Each command declares its own SOURCE argument."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
