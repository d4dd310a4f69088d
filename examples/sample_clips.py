"""Writes the tutorial's dataset: captioned clips of mixed shapes, lengths and frame rates, and a broken one.

python examples/sample_clips.py clips/
"""

import itertools
import sys
from pathlib import Path

import av
import numpy as np

COLOURS = {"red": (225, 60, 50), "white": (245, 245, 240), "yellow": (250, 205, 50), "pink": (240, 120, 200)}
SKIES = {"at noon": ((70, 140, 230), (200, 230, 250)), "at dusk": ((50, 40, 110), (250, 150, 90))}


def write_clip(path, width, height, frames, fps=24, colour="red", sky="at noon"):
    """A ball bounces from left to right."""
    y, x = np.mgrid[:height, :width]
    scene = np.linspace(*SKIES[sky], height).astype(np.uint8)[:, None].repeat(width, 1)
    scene[y > height * (0.8 + 0.03 * np.sin(x / 30))] = (50, 130, 70)
    radius = min(width, height) / 8
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", fps, {"preset": "veryfast"}, width=width, height=height)
        for frame in range(frames):
            across = width * (0.15 + 0.7 * frame / frames)
            down = height * (0.75 - 0.5 * abs(np.sin(3 * frame / fps)))
            picture = scene.copy()
            picture[(x - across) ** 2 + (y - down) ** 2 < radius**2] = COLOURS[colour]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode())


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    shapes = [(320, 180), (180, 320), (256, 192)]
    for i, (size, sky, colour) in enumerate(itertools.product(shapes, SKIES, COLOURS)):
        fps, seconds = [24, 30, 25][i % 3], [1.5, 2.5, 3, 1.25, 2.5][i % 5]
        write_clip(folder / f"{i:02}.mp4", *size, round(fps * seconds), fps, colour, sky)
        (folder / f"{i:02}.txt").write_text(f"a {colour} ball bounces {sky}")
    (folder / "broken.mp4").write_text("403 Forbidden")
