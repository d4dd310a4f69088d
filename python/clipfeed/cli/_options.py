"""The records of options as flags of the same names."""

import dataclasses
from collections.abc import Collection
from concurrent.futures import Executor
from typing import Any, Literal, get_args, get_origin

import click

from clipfeed.integrations.ray.executor import RayExecutor
from clipfeed.literals import parse_toml
from clipfeed.options import FIRST, Options, spell


class GroupedCommand(click.Command):
    """Its help shows each group of flags under a title, the most needed first."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (row := parameter.get_help_record(ctx)):
                groups.setdefault(getattr(parameter, "group", "This command"), []).append(row)
        for title in sorted(groups, key=lambda title: title not in (FIRST, "This command")):
            with formatter.section(title):
                formatter.write_dl(groups[title])


class _Flag(click.Option):
    group = ""


def flags(record: type[Options], without: Collection[str] = ()) -> list[click.Parameter]:
    """The command gets None for a flag that is not given."""
    found: list[click.Parameter] = []
    for title, fields in record.groups().items():
        for flag in (_flag(field) for field in fields if field.name not in without):
            flag.group = title
            found.append(flag)
    return found


def given(record: type[Options], values: dict[str, Any]) -> dict[str, Any]:
    return {f.name: values[f.name] for f in dataclasses.fields(record) if values.get(f.name) is not None}


def _flag(field: "dataclasses.Field[Any]") -> _Flag:
    name, about, kinds = field.name.replace("_", "-"), field.metadata, get_args(field.type) or [field.type]
    text = about["help"] if field.default is None else f"{about['help']}  [default: {spell(field.default)}]"

    def parse_list(_context: object, _parameter: object, values: tuple[str, ...]) -> Any:
        """The items are given with commas, or by repeating the flag."""
        try:
            items = [_parse_item(item, about["example"]) for value in values for item in value.split(",")]
        except ValueError:
            raise click.BadParameter(
                f"expected the form {about['example']}, not {','.join(values)!r}"
            ) from None
        if ":" in about["example"]:
            return dict(items) or None
        return items[0] if len(items) == 1 and int in kinds else items or None

    def parse(_context: object, _parameter: object, values: tuple[str, ...]) -> Any:
        try:
            return about["parse"](values) if values else None
        except (ValueError, TypeError) as error:
            raise click.BadParameter(f"expected the form {about['form']} ({error})") from None

    how: dict[str, Any] = {"type": kinds[0] if kinds[0] in (int, float) else str}
    if field.type is bool:
        return _Flag([f"--{name}/--no-{name}"], default=None, help=text)
    if "parse" in about:
        how = {"multiple": True, "callback": parse, "metavar": about["form"]}
    elif "repeated" in about:
        how = {
            "multiple": True,
            "callback": lambda _, __, values: values or None,
            "metavar": about["repeated"],
        }
    elif "example" in about:
        how = {"multiple": True, "callback": parse_list, "metavar": about["example"]}
    elif "choices" in about or get_origin(field.type) is Literal:
        choices = {spell(choice): choice for choice in about.get("choices", kinds) if choice}
        how = {"type": click.Choice(choices), "callback": lambda _, __, word: choices.get(word)}
    return _Flag([f"--{name}"], help=text, **how)


def _parse_item(text: str, example: str) -> Any:
    if ":" in example:  # a name, and perhaps its weight
        name, colon, weight = text.rpartition(":")
        return (name, float(weight)) if colon else (text, 1)
    if example[0].isalpha():
        return text
    if "x" in example:
        width, height = map(int, text.lower().split("x"))
        return width, height
    return float(text) if "." in example else int(text)


def ray_flag() -> click.Parameter:
    """It stands for the option `executor`."""
    flag = _Flag(
        ["--ray", "executor"],
        metavar="KEYWORDS",
        callback=_ray_executor,
        help="Work on the running Ray cluster, with RayExecutor's keywords: 'actors=8, num_cpus=4'.",
    )
    flag.group = "This command"
    return flag


def _ray_executor(context: click.Context, _parameter: object, written: str | None) -> Executor | None:
    if written is None:
        return None
    try:
        return context.with_resource(RayExecutor(**parse_toml(f"x = {{{written}}}")["x"]))
    except (ValueError, TypeError) as error:
        form = """actors=8, num_cpus=4, label_selector={pool="cpu"}"""
        raise click.BadParameter(f"expected the form '{form}' ({error})") from None
    except ImportError as error:
        raise click.ClickException(str(error)) from None
