"""The kinds of findings, and what each says about the samples that have it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Kind(NamedTuple):
    title: str
    advice: str
    needs_decoding: bool = False


#: By name, the gravest first. `found_NAME` is its column.
KINDS = {
    "leak": Kind("Also in the validation data", "Leave them out, or validation will flatter the model"),
    "damaged": Kind("Damaged", "Leave them out; the loader replaces each whenever it fails", True),
    "black": Kind("Black", "Leave them out, or cut them with segments", True),
    "static": Kind("Static", "Leave them out, or train on them as stills", True),
    "cut": Kind("A cut inside a window", "Split them into shots with segments, or leave them out", True),
    "bars": Kind("Black bars", "Cut the bars off with crop='found_box'", True),
    "duplicate": Kind("Exact duplicates", "Leave the copies out; each trains as often as its original"),
    "no_caption": Kind("No caption", "Caption them, or leave them out"),
    "same_caption": Kind("Identical captions", "Check that these are no placeholders"),
    "heavy_crop": Kind("Heavily cropped", "Add a size nearer to their aspect ratio, or give max_pixels"),
    "upscaled": Kind("Upscaled", "Add a smaller size and give upscale=False"),
    "repeated_frames": Kind("Repeated frames", "Lower fps or frames, or leave them out"),
    "hdr": Kind("HDR", "They are mapped to SDR unless as_coded is set; check that you like the look"),
    "interlaced": Kind("Interlaced", "They are deinterlaced unless as_coded is set, which softens them"),
    "untagged": Kind("HD with no colour matrix", "They are read as BT.601; most need untagged='bt709'"),
}


class Finding(NamedTuple):
    """Of one kind, in one dataset."""

    samples: NDArray[np.int64]  #: that have it
    severity: NDArray[Any]  #: of each of those
    detail: Callable[[int], str] = lambda _: ""  #: of a sample

    @classmethod
    def where(
        cls, found: NDArray[np.bool_], severity: Any = 0, detail: Callable[[int], str] = lambda _: ""
    ) -> "Finding":
        return cls(np.flatnonzero(found), np.broadcast_to(severity, found.shape)[found], detail)
