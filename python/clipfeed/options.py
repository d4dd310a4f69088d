"""Options are declared once, as the fields of a record for their stage.

Signatures, docstrings, the command's flags, the manual's tables and the stored settings all derive from them.
"""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any, ClassVar, Literal, TypeVar, get_args, get_origin

from clipfeed.arguments import check_choice, switch

F = TypeVar("F", bound=Callable[..., Any])
FIRST = "Start here"


def option(default: Any, help: str, check: Callable[[str, Any], Any] | None = None, **flag: Any) -> Any:
    """`check(name, value)` gives the value in its one form, or raises. `Literal` and `bool` need none.

    On the command line it is a list if it has an `example` of one, and `choices` stand for a `Literal`'s.
    `parse` makes the value of flags that have a `form` of their own. A `group` stands for its record's title.
    """
    return dataclasses.field(default=default, metadata={"help": help, "check": check, **flag})


@dataclasses.dataclass
class Options:
    title: ClassVar[str] = ""  #: of the options that the class itself declares
    first: ClassVar[tuple[str, ...]] = ()  #: those that a newcomer needs

    @classmethod
    def groups(cls) -> dict[str, list["dataclasses.Field[Any]"]]:
        """By their titles, in the order in which to show them."""
        fields = {field.name: field for field in dataclasses.fields(cls)}
        groups = {FIRST: [fields.pop(name) for name in cls.first]} if cls.first else {}
        for name, field in fields.items():
            owner = next(x for x in cls.__mro__ if name in inspect.get_annotations(x))
            groups.setdefault(field.metadata.get("group") or vars(owner)["title"], []).append(field)
        return groups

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
        own, declared = inspect.signature(function), inspect.signature(record).parameters
        parameters, text = list(own.parameters.values())[:-1], inspect.cleandoc(function.__doc__ or "")
        for title, fields in record.groups().items():
            parameters += [declared[field.name] for field in fields]
            text += f"\n\nArgs: {title}" + "".join(f"\n    {x.name}: {x.metadata['help']}" for x in fields)
        function.__signature__, function.__doc__ = own.replace(parameters=parameters), text
        return function

    return decorate
