"""What pixels show. Pictures are uint8 `[T, 3, H, W]`, and levels run from 0 to 255."""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Pictures = NDArray[np.uint8]
Box = tuple[int, int, int, int]  #: left, top, width and height

SIDE = 64  #: of the small pictures that are watched for motion
_BLACK = 20  # the level up to which a pixel is black, with room for noise
_STILL = 4  # the mean change in a block that compression alone may cause
_BLOCK = 4
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)[:, None, None]
_CUT_CHANGE, _CUT_RATIO, _CUT_LIKENESS = 8, 2.5, 0.8
_NEIGHBOURS = 4  # frames on each side, since animation may show each picture three or four times
_THINNEST_BARS = 0.02  # of the picture, together
_EDGE = 3  # pixels, which compression blurs
_EDGE_STEP = 12


class Motion(NamedTuple):
    """A value for each frame."""

    is_black: NDArray[np.bool_]
    drift: NDArray[np.float32]  #: from the first frame, in the block that has changed most
    change: NDArray[np.float32]  #: from the frame before, over the whole picture
    likeness: NDArray[np.float32]  #: the correlation with the frame before, which a change of light keeps

    @classmethod
    def of(cls, pictures: Pictures, first: Pictures, before: Pictures) -> "Motion":
        """The `first` picture of all, and the one `before` these, have no axis of time."""
        levels = np.concatenate([before[None], pictures]).astype(np.float32)
        count, blocks = len(pictures), SIDE // _BLOCK
        moved = abs(((levels[1:] - first) * _LUMA).sum(1))  # compression disturbs colour more
        drift = moved.reshape(count, blocks, _BLOCK, blocks, _BLOCK).mean((2, 4))
        centred = (levels - levels.mean((2, 3), keepdims=True)).reshape(count + 1, -1)
        centred /= np.linalg.norm(centred, axis=1, keepdims=True).clip(1)
        return cls(
            (pictures.max(1) > _BLACK).mean((1, 2)) < 0.005,
            drift.max((1, 2)),
            abs(np.diff(levels, axis=0)).mean((1, 2, 3)),
            (centred[1:] * centred[:-1]).sum(1),
        )

    @property
    def is_static(self) -> bool:
        return len(self.drift) > 1 and bool(self.drift.max() < _STILL)

    def cuts(self) -> NDArray[np.int64]:
        """The frames that begin a shot: they change far more than their neighbours, as no motion does."""
        around = sliding_window_view(np.pad(self.change, _NEIGHBOURS), 2 * _NEIGHBOURS + 1)
        usual = np.delete(around, _NEIGHBOURS, 1).max(1)
        is_sudden = (self.change > _CUT_CHANGE) & (self.change > _CUT_RATIO * usual)
        return np.flatnonzero(is_sudden & (self.likeness < _CUT_LIKENESS))


def box_within_bars(pictures: Pictures) -> Box | None:
    """None if there are no bars. A dark scene is told from them by its lack of a straight, sharp edge."""
    brightest = pictures.max((0, 1))
    height, width = brightest.shape
    columns = np.flatnonzero((brightest > _BLACK).mean(0) > 0.2)
    if not len(columns):
        return None
    top, bottom = _between_bars(brightest[:, columns[0] : columns[-1] + 1])
    left, right = _between_bars(brightest[top:bottom].T)
    box = left, top, right - left, bottom - top
    return None if box == (0, 0, width, height) else box


def _between_bars(lines: NDArray[Any]) -> tuple[int, int]:
    start, stop = _bar(lines), len(lines) - _bar(lines[::-1])
    return (start, stop) if stop - start <= (1 - _THINNEST_BARS) * len(lines) else (0, len(lines))


def _bar(lines: NDArray[Any]) -> int:
    """How many of the first lines are a bar. It may hold subtitles or a logo."""
    lit, level = (lines > _BLACK).mean(1), lines.mean(1)
    edge = int((lit > 0.6).argmax())
    if edge < 2 or np.median(lit[:edge]) > 0.02 or lit[:edge].mean() > 0.15:
        return 0
    outside, inside = max(0, edge - _EDGE), min(edge + _EDGE, len(lines) - 1)
    if lit[outside] > 0.15 or level[inside] - level[outside] < _EDGE_STEP:
        return 0
    # A line that is half dark belongs to the bar.
    return outside + int((level[outside : inside + 1] > (level[outside] + 3 * level[inside]) / 4).argmax())
