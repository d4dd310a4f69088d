"""What `plan` and `bench` share: from sources or a TOML file, and flags, to a pipeline."""

from collections.abc import Sequence
from typing import Any

import click

from clipfeed.cli._options import flags, given, ray_flag
from clipfeed.dataset.dataset import Dataset
from clipfeed.dataset.options import SelectionOptions
from clipfeed.index.options import BuildOptions
from clipfeed.loader.config import read_config
from clipfeed.loader.options import LoaderOptions
from clipfeed.loader.pipeline import Pipeline
from clipfeed.plan.models import MODELS

_ALONE: dict[str, Any] = {"rank": 0, "world_size": 1}  # a command takes no ranks from its environment


def loader_flags() -> list[click.Parameter]:
    return [
        *flags(LoaderOptions, ["refresh", "columns", "transform", "executor"]),
        click.Option(["--model"], type=click.Choice(MODELS), help="With a TOML file, the model to train."),
        *flags(SelectionOptions, ["weight"]),
        *flags(BuildOptions, ["verify", "progress", "executor"]),
        ray_flag(),
    ]


def pipeline_of(sources: Sequence[str], values: dict[str, Any]) -> Pipeline:
    """Flags override a TOML file's keys."""
    each = given(BuildOptions, values) | given(SelectionOptions, values) | {"progress": True}
    options = given(LoaderOptions, values)
    if any(source.lower().endswith(".toml") for source in sources):
        if len(sources) > 1:
            raise click.UsageError("a TOML file names all the sources, so give no other")
        datasets, options = read_config(sources[0], options | {"model": values["model"]}, each)
    elif values["model"]:
        raise click.UsageError("--model goes with a TOML file")
    else:
        datasets = [Dataset(sources, **each)]
    return Pipeline(datasets, LoaderOptions(**_ALONE | options))
