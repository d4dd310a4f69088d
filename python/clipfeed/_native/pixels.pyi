from collections.abc import Sequence
from typing import Any

class Axis:
    def __init__(self, source: int, scaled: int, offset: int, count: int, reversed: bool) -> None: ...

class YuvMatrix: ...

def yuv_matrix(code: int, full_range: bool) -> YuvMatrix | None: ...

class Resizer:
    def __init__(self, horizontal: Axis, vertical: Axis, out: Any, levels: Any | None) -> None: ...
    def resize(
        self,
        planes: Sequence[tuple[Any, int]],
        matrix: YuvMatrix | None,
        chroma_row_shift: int,
        slot: int,
    ) -> None: ...
