"""Options are declared once, as the fields of a record for their stage.

Signatures, docstrings, the command's flags, the manual's tables and the stored settings all derive from them.
"""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any, Literal, TypeVar, get_args, get_origin

from clipfeed.arguments import check_choice, switch

F = TypeVar("F", bound=Callable[..., Any])


def option(default: Any, help: str, check: Callable[[str, Any], Any] | None = None, **flag: Any) -> Any:
    """`check(name, value)` gives the value in its one form, or raises. `Literal` and `bool` need none.

    On the command line it is a list if it has an `example` of one, and `choices` stand for a `Literal`'s.
    `parse` makes the value of flags that have a `form` of their own.
    """
    return dataclasses.field(default=default, metadata={"help": help, "check": check, **flag})


@dataclasses.dataclass
class Options:
    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if value is None and (field.default is None or type(None) in get_args(field.type)):
                continue
            if check := field.metadata["check"]:
                setattr(self, field.name, check(field.name, value))
            elif field.type is bool:
                setattr(self, field.name, switch(field.name, value))
            elif get_origin(field.type) is Literal:
                check_choice(field.name, value, field.type)

    def changed(self, stage: type["Options"]) -> dict[str, Any]:
        """The options of one stage that differ from their defaults."""
        values = ((field, getattr(self, field.name)) for field in dataclasses.fields(stage))
        return {f.name: x for f, x in values if x is not f.default and (f.default is None or x != f.default)}


def spell(value: object) -> str:
    """A choice, as flags and TOML files write it."""
    return ("no", "yes")[value] if isinstance(value, bool) else str(value).removeprefix("torch.")


def keywords_of(record: type[Options]) -> Callable[[F], F]:
    """Show a function's `**options` as the record's fields, to `inspect` and `help`."""

    def decorate(function: Any) -> Any:
        own, declared = inspect.signature(function), inspect.signature(record).parameters.values()
        function.__signature__ = own.replace(parameters=[*list(own.parameters.values())[:-1], *declared])
        lines = [f"\n    {field.name}: {field.metadata['help']}" for field in dataclasses.fields(record)]
        function.__doc__ = inspect.cleandoc(function.__doc__ or "") + "".join(lines)
        return function

    return decorate
