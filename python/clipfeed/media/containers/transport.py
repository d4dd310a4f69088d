"""Handles MPEG transport and program streams that were joined end to end."""

import numpy as np

from clipfeed.storage.source import ByteSource

_LONGEST_PAUSE = 10.0  # seconds, as for the ffmpeg command
_MOST_BYTES = 32 << 20


def close_clock_jumps(times: np.ndarray, duration: float) -> tuple[np.ndarray, float]:
    """The times and the duration, with an ordinary step in place of each jump."""
    steps = np.diff(times, prepend=0)
    if steps.max() <= _LONGEST_PAUSE:
        return times, duration
    usual = np.sort(steps[1:])[(len(steps) - 2) // 2]
    excess = np.cumsum(np.where(steps > max(_LONGEST_PAUSE, 2 * usual), steps - usual, 0))
    return times - excess, duration - float(excess[-1])


def locate_losses(source: ByteSource, marks: np.ndarray, positions: list[int | None]) -> None:
    """Correct FFmpeg's flags for lost data, which a new segment's continuity counter sets off too."""
    corrupt = marks["corrupt"]
    for index in np.flatnonzero(corrupt):
        keys = np.flatnonzero(marks["key"][index + 1 : index + 3]) + index + 1
        start = positions[index]
        for end in (positions[key] for key in keys):
            if start is not None and end is not None and 0 < end - start < _MOST_BYTES:
                corrupt[index] &= not _ends_a_segment(source.read(start, end - start + 8))
    corrupt[1:] |= corrupt[:-1].copy()  # a parser gives each picture the flags of the next


def _ends_a_segment(data: bytes) -> bool:
    """Whether the first packet's stream is whole up to a break at the last, of which this has the header."""
    for size, lead in ((188, 0), (192, 4), (192, 0), (204, 0)):
        if len(data) % size == 8 and not data[lead::size].strip(b"G"):
            break
    else:
        return False
    headers = [int.from_bytes(data[at : at + 4], "big") for at in range(lead, len(data), size)]
    stream_with_payload, has_error, has_stuffing = 0x1FFF10, 0x800000, 0x20
    own = [header for header in headers if not (header ^ headers[0]) & stream_with_payload]
    breaks = np.flatnonzero(np.diff(own) % 16 != 1).tolist()
    if breaks != [len(own) - 2] or any(header & has_error for header in own):
        return False
    # A picture's last packet is stuffed, unless it happens to be full. A new muxer counts from 0.
    return bool(own[-2] & has_stuffing) or own[-1] % 16 == 0
