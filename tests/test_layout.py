"""The package's shape: imports point one way, and the public names stay."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import clipfeed

LAYERS = [
    "cli", "compat", "findings", "integrations", "cache", "loader", "dataset", "streams", "plan", "index",
    "sources", "records", "media", "formats", "executors", "storage",
    "collate", "buffers", "options", "arguments", "distributed", "daemons", "literals", "properties",
    "system", "errors", "secrets", "_native",
]  # fmt: skip

RELEASED = """
    Bucketeer ClipfeedError FunkLoaderStream Index StorageError TemporalLengthBucketeer TrainProgress
    VideoError VideoInfo VideoLoader WebVidDataset bucket_lengths bucket_sizes build_index gen_random_tokens
    generate_multimodal_dataset generate_text_dataset get_exponential_dist_delays get_list_of_delays
    get_norm_dist_lengths get_unif_dist_lengths my_collate_fn probe read_clip sample_tokens
    select_video_extract write_dataset_to_file
"""
ADDED = ["Audio", "Dataset", "LatentCache", "RayExecutor", "Stream", "TrainerMixin", "for_accelerate"]


def imported_layers(code, package):
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.ImportFrom | ast.Import):
            prefix = ""
            if isinstance(node, ast.ImportFrom):
                prefix = resolve_name("." * node.level + (node.module or ""), package) + "."
            names = [(prefix + alias.name).split(".") for alias in node.names]
            yield from (".".join(name[1:2]) for name in names if name[0] == "clipfeed")


@pytest.mark.parametrize(
    "code",
    ["import clipfeed.cli.plan", "from clipfeed import cli", "from ..cli import plan", "from .. import cli"],
)
def test_every_form_of_import_is_seen(code):
    assert list(imported_layers(code, "clipfeed.media")) == ["cli"]


def test_no_modules_import_each_other_in_a_cycle():
    """Imports inside functions count, and those for types alone do not."""
    root, graph = Path(clipfeed.__file__).parent, {}
    for path in root.rglob("*.py"):
        module = ".".join(path.relative_to(root.parent).with_suffix("").parts).removesuffix(".__init__")
        code = re.sub(
            r"(?m)^if TYPE_CHECKING:\n(    .*\n)+", "if False:\n    pass\n", path.read_text("utf-8")
        )
        graph[module] = [
            (x.module, y.name)
            for x in ast.walk(ast.parse(code))
            if isinstance(x, ast.ImportFrom)
            for y in x.names
        ]
    edges = {
        module: {f"{x}.{y}" if f"{x}.{y}" in graph else x for x, y in names}
        for module, names in graph.items()
    }
    assert len(list(TopologicalSorter(edges).static_order())) >= len(graph)


def test_imports_point_down():
    root = Path(clipfeed.__file__).parent
    for path in set(root.rglob("*.py")) - {root / "__init__.py"}:
        *package, _ = parts = path.relative_to(root).parts
        imported = imported_layers(path.read_text("utf-8"), ".".join(["clipfeed", *package]))
        assert set(imported) <= set(LAYERS[LAYERS.index(parts[0].removesuffix(".py")) :]), path


IMPORT_EVERYTHING = """
import atexit, importlib, os, pkgutil, sys
from multiprocessing.reduction import ForkingPickler

calls = []
for owner, name in [(atexit, "register"), (os, "register_at_fork"), (ForkingPickler, "register")]:
    def watch(*arguments, real=getattr(owner, name, None), **options):
        calls.append(sys._getframe(1).f_globals["__name__"])
        return real(*arguments, **options)
    if hasattr(owner, name):
        setattr(owner, name, watch)

import clipfeed
for module in pkgutil.walk_packages(clipfeed.__path__, "clipfeed."):
    importlib.import_module(module.name)
assert calls and not [name for name in calls if name.startswith("clipfeed")], calls
"""


def test_importing_registers_nothing_with_the_process():
    subprocess.run([sys.executable, "-c", IMPORT_EVERYTHING], check=True)


def test_the_public_names_are_deliberate():
    assert clipfeed.__all__ == sorted([*RELEASED.split(), *ADDED])
    assert [getattr(clipfeed, name).__name__ for name in clipfeed.__all__] == clipfeed.__all__
