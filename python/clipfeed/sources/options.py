"""The keywords that say how a source is to be read."""

import codecs
from dataclasses import dataclass
from typing import Literal

from clipfeed.options import Options, option
from clipfeed.sources.tables.columns import TEXT_COLUMNS, column_name
from clipfeed.storage.paths import absolute


def _encoding(name: str, encoding: str) -> str:
    try:
        "".encode(encoding)
        return codecs.lookup(encoding).name
    except (LookupError, TypeError):
        raise ValueError(f"{name} must name a text encoding, such as 'cp1250', not {encoding!r}") from None


@dataclass(kw_only=True)
class SourceOptions(Options):
    """Those that change which rows a source gives."""

    title = "Reading the source"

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
    encoding: str | None = option(
        None, "That of manifests, captions and names in a zip; by default UTF-8.", _encoding
    )

    @property
    def texts(self) -> tuple[str, ...]:
        """The columns that may hold the caption."""
        return (column_name(self.text_column),) if self.text_column else TEXT_COLUMNS

    @property
    def layout(self) -> str:
        return self.latent_layout or "CTHW"
