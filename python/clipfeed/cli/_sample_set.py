"""A small dataset for `clipfeed bench` to run on when it is given none."""

from pathlib import Path

import av
import numpy as np

SIZES = [(320, 192), (192, 320), (256, 256)]
_SHAPES = {"wide": (480, 270), "tall": (270, 480), "square": (360, 360)}
_COLOURS = {"red": (230, 60, 50), "green": (60, 190, 90), "blue": (60, 110, 235), "yellow": (240, 210, 60)}


def write_sample_set(folder: Path) -> None:
    for shape, (width, height) in _SHAPES.items():
        for name, colour in _COLOURS.items():
            _write_video(folder / f"{shape}-{name}.mp4", width, height, colour)
            (folder / f"{shape}-{name}.txt").write_text(f"a {name} square crosses a {shape} frame", "utf-8")


def _write_video(path: Path, width: int, height: int, colour: tuple[int, int, int], frames: int = 48) -> None:
    sky = np.linspace((20, 30, 60), (150, 170, 200), height).astype(np.uint8)[:, None].repeat(width, 1)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=24, options={"preset": "veryfast", "g": "24"})
        assert isinstance(stream, av.VideoStream)
        stream.codec_context.width, stream.codec_context.height = width, height
        for frame in range(frames):
            picture = sky.copy()
            x, y = (width - 80) * frame // frames, (height - 80) * frame // frames
            picture[y : y + 80, x : x + 80] = colour
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode())
