"""Keeps a run's figures in benchmarks/results.json, and draws the README's chart from them.

    python -m benchmarks.publish build/benchmarks.json

Given several runs of a benchmark, it keeps each figure's median. With no argument it only draws.
"""

import json
import statistics
import sys
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path

import matplotlib.pyplot as plt

RESULTS = Path(__file__).with_name("results.json")
CHART = Path(__file__).parents[1] / "docs" / "speed.svg"
PACKAGES = (
    "clipfeed",
    "torch",
    "av",
    "decord",
    "torchcodec",
    "spdl",
    "video-reader-rs",
    "torchvision",
    "numpy",
)
BARS = {
    "pyav": 'clipfeed, decoder="pyav"',
    "decord": "clipfeed",
    "torchcodec": "torchcodec",
    "plain PyAV": "PyAV",
    "plain decord": "decord",
    "SPDL": "SPDL",
    "video-reader-rs": "video-reader-rs",
}


def keep(runs):
    """Benchmarks that the runs left out keep their figures."""
    machine, measured = runs[0]["machine_info"], defaultdict(list)
    for benchmark in (benchmark for run in runs for benchmark in run["benchmarks"]):
        measured[benchmark["fullname"].removeprefix("benchmarks/")].append(benchmark["extra_info"])
    figures = json.loads(RESULTS.read_text())["figures"] if RESULTS.exists() else {}
    for test, repeats in measured.items():
        figures[test] = {
            name: f"{statistics.median(x[name]['value'] for x in repeats):.4g} {figure['unit']}".strip()
            for name, figure in repeats[0].items()
        }
    results = {
        "machine": f"{machine['cpu']['brand_raw']}, {machine['cpu']['count']} cores, {machine['system']}",
        "versions": {"python": machine["python_version"]} | {name: version(name) for name in PACKAGES},
        "figures": dict(sorted(figures.items())),
    }
    RESULTS.write_text(json.dumps(results, indent=1) + "\n")


def draw(figures):
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "clipfeed", "font.size": 11})
    chart, panels = plt.subplots(1, 2, figsize=(9, 2.9), sharey=True, layout="constrained")
    chart.suptitle("One random 17-frame clip at 256x256 on one core (shorter is better)", fontsize=12)
    for panel, (name, title) in zip(panels, {"sd": "336p to 640p", "hd": "720p"}.items(), strict=True):
        row = {
            key: float(text.split()[0])
            for key, text in figures[f"test_clips.py::test_one_clip[{name}-17x256x256]"].items()
        }
        times = [row["decord"] * (1 if key == "decord" else row[key]) for key in BARS]
        colours = ["#2a78d6" if label.startswith("clipfeed") else "#a9adb4" for label in BARS.values()]
        panel.bar_label(panel.barh(list(BARS.values()), times, color=colours), fmt="%.0f ms", padding=3)
        panel.set(title=title, xticks=[], xlim=(0, 1.22 * max(times)), ylim=(len(BARS) - 0.5, -0.5))
        panel.tick_params(length=0)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    chart.savefig(CHART, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    if paths := sys.argv[1:]:
        keep([json.loads(Path(path).read_text()) for path in paths])
    draw(json.loads(RESULTS.read_text())["figures"])
