"""What video models ask of their clips."""

from collections.abc import Iterable
from typing import Any, NamedTuple


class Model(NamedTuple):
    name: str
    fps: int
    multiple: int  #: of the width and the height
    stride: int  #: a clip has `stride * k + 1` frames
    frames_per_token: int

    def whole(self, frames: int) -> int:
        """The longest valid length that is no longer."""
        return (frames - 1) // self.stride * self.stride + 1

    def defaults(self, given: dict[str, Any]) -> dict[str, Any]:
        """The loader's options that it stands for, beside those that are `given`."""
        has_rate = "stride" in given or given.get("sampling") == "even"
        strides = self.frames_per_token, self.multiple, self.multiple
        return {"token_strides": strides} | ({} if has_rate else {"fps": self.fps})

    def check(self, sizes: Iterable[tuple[int, int]] | None, lengths: Iterable[int] | None) -> None:
        for width, height in sizes or ():
            if width % self.multiple or height % self.multiple:
                raise ValueError(
                    f"{self.name} needs sizes in multiples of {self.multiple}, not {width}x{height}"
                )
        for length in lengths or ():
            if length != self.whole(length):
                raise ValueError(f"{self.name} needs lengths of {self.stride}k + 1 frames, not {length}")


MODELS = {
    model.name: model
    for model in [
        Model("wan", fps=16, multiple=16, stride=4, frames_per_token=4),
        Model("hunyuan_video", fps=24, multiple=16, stride=4, frames_per_token=4),
        Model("ltx", fps=25, multiple=32, stride=8, frames_per_token=8),
        Model("cogvideox", fps=8, multiple=16, stride=8, frames_per_token=4),
    ]
}


def model_named(name: object) -> Model:
    """In any letter case, and with or without a word's separator or the word "video"."""

    def bare(text: object) -> str:
        return "".join(filter(str.isalnum, str(text).lower())).removesuffix("video")

    for model in MODELS.values():
        if bare(model.name) == bare(name):
            return model
    raise ValueError(f"model must be one of {', '.join(map(repr, MODELS))}, not {name!r}")
