"""Finds the options of a state of version 1, which kept them only to compare them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

from clipfeed.plan import recipes
from clipfeed.plan.mixing import Mixture, Share
from clipfeed.plan.options import PlanOptions


def recipe_of_settings(
    stored: Mapping[str, Any], described: Sequence[Mapping[str, Any]], present: Mixture
) -> str:
    """A guess, which the plan's checksum must bear out. `described` has each present dataset's settings."""
    count, each = stored.get("datasets", 1), []
    for number, (now, given) in enumerate(
        zip(described[:count], recipes.settings_of(present), strict=False), 1
    ):
        own = {}
        for name in (*(field.name for field in fields(PlanOptions)), *Share._fields):
            value = stored.get(f"{name} of dataset {number}", stored.get(name))
            # A long value was stored as its beginning and a digest.
            if value == now.get(name) and (name != "batch_size" or isinstance(value, str)):
                value = given.get(name)
            elif name == "batch_size" and isinstance(value, str):
                value = int(re.findall("[0-9]+", value)[0])
            if value is not None and not (name == "bucket_weights" and not len(value)):
                own[name] = value
        if own.get("max_tokens"):
            own.pop("batch_size", None)
        each.append(own)
    return recipes.recipe_of(each, stored.get("variants", 0))
