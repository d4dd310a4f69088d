"""`help` and `--help` show every option once, in titled groups that begin with what a newcomer needs."""

import inspect
import pydoc
import re

import pytest
from click.testing import CliRunner

from clipfeed import Dataset, VideoLoader
from clipfeed.cli import main

#: They take Python objects, or change nothing that the command shows, or belong in a TOML file.
NO_FLAG = {"columns", "transform", "executor", "verify", "progress", "weight"}


def keywords(kind):
    return [x.name for x in inspect.signature(kind).parameters.values() if x.kind is x.KEYWORD_ONLY]


def sections(text, title, row):
    """Each title, with the rows under it. They are lists, so that a repeat shows."""
    before, *parts = re.split(title, text, flags=re.M)
    found = [re.findall(row, body, re.M) for body in (before, *parts[1::2])]
    return found[0], list(zip(parts[::2], found[1:], strict=True))


def docstring_groups(kind):
    loose, groups = sections(inspect.getdoc(kind.__init__), r"^Args: (.+)$", r"^    (\w+): \S")
    assert loose == ["source"]
    return groups


def command_groups():
    result = CliRunner().invoke(main, ["plan", "--help"])
    loose, groups = sections(result.output, r"^(\w.*):$", r"^  --([\w-]+)")
    assert result.exit_code == 0 and not loose
    return [(title, [flag.replace("-", "_") for flag in flags]) for title, flags in groups]


def names_in(groups):
    titles = [title for title, _ in groups]
    assert titles[0] == "Start here" and len(set(titles)) == len(titles) > 1 and "Options" not in titles
    assert all(names for _, names in groups)
    return [name for _, names in groups for name in names]


@pytest.mark.parametrize("kind", [VideoLoader, Dataset])
def test_a_docstring_has_every_option_once_in_the_signatures_order(kind):
    assert ["source", *names_in(docstring_groups(kind))] == list(inspect.signature(kind).parameters)


@pytest.mark.parametrize("kind", [VideoLoader, Dataset])
def test_help_shows_those_groups(kind):
    shown = re.sub(r"(?m)^ \| {0,6}", "", pydoc.render_doc(kind, renderer=pydoc.plaintext))
    assert shown.count(inspect.getdoc(kind.__init__)) == 1


def test_the_command_has_a_flag_for_every_option_once():
    wanted = {*keywords(VideoLoader), *keywords(Dataset)} - NO_FLAG
    assert sorted(names_in(command_groups())) == sorted(
        [*wanted, "model", "ray", "decode", "validation", "save_findings", "json", "html", "help"]
    )


def test_the_command_groups_the_loaders_options_as_its_docstring_does():
    theirs = {name: title for title, names in command_groups() for name in names}
    ours = {name: title for title, names in docstring_groups(VideoLoader) for name in names}
    shared = ours.keys() - NO_FLAG - {"refresh"}  # the command has it with the index's options
    assert {name: theirs[name] for name in shared} == {name: ours[name] for name in shared}
