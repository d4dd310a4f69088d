"""How a source is to be read."""

from dataclasses import dataclass

from clipfeed.index.tables.columns import TEXT_COLUMNS, column_name

LATENT_LAYOUTS = ("CTHW", "TCHW")


@dataclass(frozen=True)
class Options:
    """The keywords of `build_index` that change which rows a source gives."""

    root: str | None = None
    path_column: str | None = None
    text_column: str | None = None
    embedding_column: str | None = None
    latents: bool = False
    latent_layout: str | None = None

    def __post_init__(self) -> None:
        if self.latent_layout not in (None, *LATENT_LAYOUTS):
            raise ValueError(f"latent_layout must be one of {LATENT_LAYOUTS}, not {self.latent_layout!r}")

    @property
    def texts(self) -> tuple[str, ...]:
        """The columns that may hold the caption."""
        return (column_name(self.text_column),) if self.text_column else TEXT_COLUMNS

    @property
    def layout(self) -> str:
        return self.latent_layout or LATENT_LAYOUTS[0]
