"""The package's shape: imports point one way, and the public names stay."""

import ast
from pathlib import Path

import clipfeed

LAYERS = [
    "cli", "loader", "datasets", "requests", "bucketing", "plan", "index", "video", "storage",
    "progress", "buffers", "arguments", "system", "errors", "_native",
]  # fmt: skip

RELEASED = """
    Bucketeer ClipfeedError FunkLoaderStream Index StorageError TemporalLengthBucketeer TrainProgress
    VideoError VideoInfo VideoLoader WebVidDataset bucket_lengths bucket_sizes build_index gen_random_tokens
    generate_multimodal_dataset generate_text_dataset get_exponential_dist_delays get_list_of_delays
    get_norm_dist_lengths get_unif_dist_lengths my_collate_fn probe read_clip sample_tokens
    select_video_extract write_dataset_to_file
"""


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom | ast.Import):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = [(prefix + alias.name).split(".") for alias in node.names]
            yield from (name[1] for name in names if name[0] == "clipfeed")


def test_imports_point_down():
    root = Path(clipfeed.__file__).parent
    for path in set(root.rglob("*.py")) - {root / "__init__.py"}:
        layer = path.relative_to(root).parts[0].removesuffix(".py")
        assert set(imported_layers(path)) <= set(LAYERS[LAYERS.index(layer) :]), path


def test_the_public_names_are_deliberate():
    assert clipfeed.__all__ == RELEASED.split()
    assert [getattr(clipfeed, name).__name__ for name in clipfeed.__all__] == clipfeed.__all__
