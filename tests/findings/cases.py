"""Videos with a known fault, or with something that looks like one, made from any footage."""

import json

import numpy as np
from click.testing import CliRunner

from clipfeed.cli import main
from tests.media import write_video

DETECTORS = ("bars", "black", "static", "cut")
BAR = 24  # pixels


def cases(shot, later, other):
    """By name, the pictures and the finding that they should get.

    Each argument is `[T, H, W, 3]`. `later` is from the same video as `shot`, and `other` from another.
    """
    half, rng = len(shot) // 2, np.random.default_rng(0)
    ramp, flash = np.linspace(0.1, 1, len(shot))[:, None, None, None], np.zeros((len(shot), 1, 1, 1))
    flash[half] = 90
    letterbox = np.pad(shot, [(0, 0), (BAR, BAR), (0, 0), (0, 0)])
    subtitled = letterbox.copy()
    subtitled[:, -18:-8, shot.shape[2] // 3 : -shot.shape[2] // 3 : 2] = 255
    y, x = np.ogrid[-1 : 1 : shot.shape[1] * 1j, -1 : 1 : shot.shape[2] * 1j]
    return {
        "plain": (shot, None),
        "dark": (shot * 0.3, None),
        "fade": (shot * ramp, None),
        "flash": (shot + flash, None),
        "light switched on": (
            shot * np.where(np.arange(len(shot)) < half, 0.5, 1)[:, None, None, None],
            None,
        ),
        "vignette": (shot * (1 - x**2 - y**2).clip(0)[..., None], None),
        "on threes": (shot[np.arange(len(shot)) // 3 * 3], None),
        "letterbox": (letterbox, "bars"),
        "subtitled": (subtitled, "bars"),
        "pillarbox": (np.pad(shot, [(0, 0), (0, 0), (BAR, BAR), (0, 0)]), "bars"),
        "dark letterbox": (letterbox * 0.4, "bars"),
        "black": (rng.normal(4, 2, shot.shape), "black"),
        "still": (shot[:1].repeat(len(shot), 0), "static"),
        "still with grain": (shot[:1] + rng.normal(0, 4, shot.shape), "static"),
        "another video": (np.concatenate([shot[:half], other[:half]]), "cut"),
        "jump": (np.concatenate([shot[:half], later[:half]]), "cut"),
    }


def write_pictures(path, pictures):
    count, height, width, _ = pictures.shape
    return write_video(path, count, width, height, shown=pictures.clip(0, 255).astype(np.uint8))


def plan(*arguments):
    result = CliRunner().invoke(main, ["plan", "--json", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def found(*arguments):
    """The keys of each finding."""
    return {finding["name"]: finding["keys"] for finding in plan(*arguments)["findings"]}
