"""The keywords of `build_index`."""

import codecs
import os
from dataclasses import dataclass
from typing import Literal

from clipfeed.arguments import switch
from clipfeed.index.paths import absolute
from clipfeed.index.tables.columns import TEXT_COLUMNS, column_name
from clipfeed.options import Options, option


def _encoding(name: str, encoding: str) -> str:
    try:
        "".encode(encoding)
        return codecs.lookup(encoding).name
    except (LookupError, TypeError):
        raise ValueError(f"{name} must name a text encoding, such as 'cp1250', not {encoding!r}") from None


@dataclass(kw_only=True)
class SourceOptions(Options):
    """Those that change which rows a source gives."""

    root: str | None = option(
        None,
        "The folder or the archives where a manifest's paths start, or where indexed data has moved.",
        lambda _, x: absolute(x),
    )
    path_column: str | None = option(
        None, "The column that names the files, or a pattern such as `videos/{id}.mp4`."
    )
    text_column: str | None = option(None, "The column, or the field of a `.json` file, with the caption.")
    embedding_column: str | None = option(None, "The column that names a latent's text embeddings.")
    latents: bool = option(False, "Take the latents where a source also has videos or images.")
    latent_layout: Literal["CTHW", "TCHW", None] = option(None, "Stored latents' axes; by default CTHW.")
    encoding: str | None = option(None, "That of manifests and captions; by default UTF-8.", _encoding)

    @property
    def texts(self) -> tuple[str, ...]:
        """The columns that may hold the caption."""
        return (column_name(self.text_column),) if self.text_column else TEXT_COLUMNS

    @property
    def layout(self) -> str:
        return self.latent_layout or "CTHW"


@dataclass(kw_only=True)
class BuildOptions(SourceOptions):
    index_path: str | os.PathLike[str] | None = option(
        None, "The file to keep the index in; by default one in the cache folder."
    )
    verify: bool = option(False, "Decode every frame, look for NaN, and leave out the files that fail.")
    refresh: bool = option(True, "If off, a stored index is trusted, and no file is looked at.")
    progress: bool | None = option(
        False, "Show progress; with `None`, on a terminal after two seconds.", switch
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.verify and not self.refresh:
            raise ValueError("verify looks at every file, which refresh=False rules out")
