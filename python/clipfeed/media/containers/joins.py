"""Which sound goes with which frames, where the container's clock jumps, overlaps or restarts."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from clipfeed.media.containers.sound import Anchor

LONGEST_STEP_BACK = 0.5  #: seconds; more than reordering or wobble explains
_WOBBLE = 0.045  # seconds by which sound may be off its picture or its last packet
_INTERLEAVING = 1.5  # seconds by which a muxer may store sound apart from its picture
_MOST_JOINS = 5000  # each takes a search of all packets

Heard = tuple[int, int, int]  #: a packet's timestamp, its position or -1, and its duration
Seen = tuple[int, int, bool]  #: a packet's timestamp and position, and whether it is a keyframe


class Join(NamedTuple):
    """One of the recordings that were joined."""

    anchors: list[Anchor]
    packets: range  #: of its sound


def anchors_of(times: np.ndarray, clock: np.ndarray) -> list[Anchor]:
    """From each frame's two times. They part where a jump of the clock was closed, or the clock restarts."""
    steps = np.diff(clock - times)
    anchors = [(0.0, float(clock[0]))]
    for frame in np.flatnonzero(abs(steps) > LONGEST_STEP_BACK) + 1:
        if steps[frame - 1] < 0:
            return [*anchors, (float(times[frame]), math.nan)]
        anchors.append((float(times[frame]), float(clock[frame])))
    return anchors


def find_joins(
    times: np.ndarray,
    clock: np.ndarray,
    keyframes: list[int],
    seen: list[Seen],
    heard: list[Heard],
    tick: float,
) -> list[Join]:
    """The recordings of an MPEG stream, whose tracks share one `tick`. Nothing if there is only one.

    Each has its own timestamps, so only the places in the file say which sound is whose.
    """
    stamped = np.flatnonzero(~np.isnan(clock))
    times, clock = times[stamped], clock[stamped]
    steps = np.diff(clock, prepend=-math.inf)
    back, restarts = steps <= 0, steps < -LONGEST_STEP_BACK
    in_order = not (back & ~restarts & ~np.isin(stamped, keyframes)).any()
    sound = _Sound(heard, tick)
    if not len(stamped) or not (back.any() or len(sound.restarts)):
        return []

    firsts = np.flatnonzero(back if in_order else restarts)
    if max(len(firsts), len(sound.restarts)) > _MOST_JOINS:
        unknown = float(times[firsts[0]]) if len(firsts) else 0.0
        return [Join([anchor], range(len(heard))) for anchor in ((0.0, float(clock[0])), (unknown, math.nan))]

    stamps, positions, is_key = np.array(seen).T
    shown = stamps * tick
    # By a recording's first frame, its first packet of sound. None if the sound goes on unbroken.
    cuts: dict[int, int | None] = {0: 0}
    for frame in firsts.tolist():
        cuts[frame] = sound.break_near(positions[_same_time(clock, frame, shown)])
    # The sound of one recording may outlast its pictures, which the next one's follow without a break.
    keys = np.flatnonzero(is_key)
    for packet in sorted(set(sound.restarts.tolist()) - set(cuts.values())) if len(keys) else ():
        key = int(keys[abs(positions[keys] - sound.positions[packet]).argmin()])
        if abs(shown[key] - heard[packet][0] * tick) < _INTERLEAVING:
            cuts.setdefault(_same_time(shown, key, clock), packet)

    frames = sorted(cuts)
    starts = list(itertools.accumulate((cuts[frame] or 0 for frame in frames), max))
    stops, stop = [], len(heard)
    for frame, start in zip(frames[::-1], starts[::-1], strict=True):
        stops.append(stop)
        stop = stop if cuts[frame] is None else start
    drift = _WOBBLE if in_order else LONGEST_STEP_BACK
    return [
        Join(_following(times[first:end], clock[first:end], drift), range(start, stop))
        for first, end, start, stop in zip(
            frames, [*frames[1:], len(times)], starts, stops[::-1], strict=True
        )
    ]


class _Sound:
    """Where the packets of a track do not follow each other in time."""

    def __init__(self, heard: list[Heard], tick: float) -> None:
        stamps, positions, durations = np.array(heard).T
        self.positions = np.maximum.accumulate(positions)
        self._elapsed = np.append(0, durations.cumsum()) * tick
        steps = np.append(0, np.diff(stamps) - durations[:-1]) * tick
        steps[positions < 0] = 0  # reading cannot start there
        self._breaks = np.flatnonzero(abs(steps) > _WOBBLE)
        self.restarts = np.flatnonzero(steps + np.roll(durations, 1) * tick < -LONGEST_STEP_BACK)

    def break_near(self, position: int) -> int | None:
        """The packet that starts the recording whose first picture lies there."""
        packet = int(self.positions.searchsorted(position))
        if packet in (0, len(self.positions)):
            return packet  # there is no sound on one side
        apart = abs(self._elapsed[self._breaks] - self._elapsed[packet])
        return int(self._breaks[apart.argmin()]) if (apart < _INTERLEAVING).any() else None


def _same_time(times: np.ndarray, at: int, others: np.ndarray) -> int:
    """A frame's packet or a packet's frame: of those with its time, the nearest to its place in the file."""
    apart = abs(others - times[at])
    same = np.flatnonzero(apart <= apart.min() + 1e-6)
    return int(same[abs(same / len(others) - at / len(times)).argmin()])


def _following(times: np.ndarray, clock: np.ndarray, drift: float) -> list[Anchor]:
    """Frames were given even times, so the sound is set right whenever their clock has drifted from those."""
    anchors = [(float(times[0]), float(clock[0]))]
    for time, stamp in zip(times.tolist(), clock.tolist(), strict=True):
        if abs(stamp - time - (anchors[-1][1] - anchors[-1][0])) > drift:
            anchors.append((time, stamp))
    return anchors
