"""The keywords of `build_index`."""

import os
from concurrent.futures import Executor
from dataclasses import dataclass

from clipfeed.arguments import switch
from clipfeed.executors.workers import check_executor
from clipfeed.options import option
from clipfeed.sources.options import SourceOptions


@dataclass(kw_only=True)
class BuildOptions(SourceOptions):
    title = "The index"

    index_path: str | os.PathLike[str] | None = option(
        None, "The file to keep the index in; by default one in the cache folder."
    )
    verify: bool = option(False, "Decode every frame, look for NaN, and leave out the files that fail.")
    refresh: bool = option(True, "If off, a stored index is trusted, and no file is looked at.")
    progress: bool | None = option(
        False, "Show progress; with `None`, on a terminal after two seconds.", switch
    )
    executor: Executor | None = option(
        None, "Any `concurrent.futures.Executor`, to open the files there.", check_executor
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.verify and not self.refresh:
            raise ValueError("verify looks at every file, which refresh=False rules out")
