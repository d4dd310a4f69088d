"""What stubtest cannot see: pybind11 tells a function's parameters only in its docstring."""

import ast
import re
from importlib.resources import files
from types import ModuleType

import pytest

from clipfeed import _native

TOPICS = [name for name, value in vars(_native).items() if isinstance(value, ModuleType)]


def stubbed(scope, prefix=""):
    """Each class, and each function's parameters and number of defaults, by dotted name."""
    found = {}
    for node in scope.body:
        if isinstance(node, ast.ClassDef):
            found |= {node.name: "class"} | stubbed(node, f"{node.name}.")
        elif isinstance(node, ast.FunctionDef) and not is_property(node):
            found[prefix + node.name] = parameters(node)
    return found


def is_property(function):
    return any(re.fullmatch(r"property|\w+\.setter", ast.unparse(mark)) for mark in function.decorator_list)


def parameters(function):
    given = function.args
    names = [one.arg for one in given.args + given.kwonlyargs if one.arg != "self"]
    unnamed = [f"arg{i}" for i in range(sum(one.arg != "self" for one in given.posonlyargs))]
    return unnamed + names, len(given.defaults) + sum(map(bool, given.kw_defaults))


def bound(scope, prefix=""):
    found = {}
    for name in vars(scope):
        value = getattr(scope, name)
        if isinstance(value, type) and not prefix:
            found |= {name: "class"} | bound(value, f"{name}.")
        elif callable(value) and (signature := re.match(rf"{name}\((.*)\) -> ", value.__doc__ or "")):
            names = [one for one in re.findall(r"(?:^|, )(\w+): ", signature[1]) if one != "self"]
            found[prefix + name] = names, signature[1].count(" = ")
    return found


@pytest.mark.parametrize("topic", TOPICS)
def test_the_stub_has_the_extensions_classes_and_parameters(topic):
    stub = files("clipfeed") / "_native" / f"{topic}.pyi"
    assert stubbed(ast.parse(stub.read_text(encoding="utf-8"))) == bound(getattr(_native, topic))


def test_the_package_is_marked_as_typed():
    assert (files("clipfeed") / "py.typed").is_file()
