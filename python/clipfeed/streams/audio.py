"""The sound of a window, from its first frame on."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from clipfeed._native import FormatError, clip
from clipfeed.collate import Padding, Sample
from clipfeed.errors import VideoError
from clipfeed.index.ranges import count_frames
from clipfeed.index.view import IndexView
from clipfeed.media import libav
from clipfeed.media.audio import read_sound
from clipfeed.media.containers import open_video
from clipfeed.media.containers.demuxer import FORMATS
from clipfeed.media.containers.sound import Sound, revisions_of
from clipfeed.plan.options import Bucket
from clipfeed.plan.windows import Timeline, Window, WindowRandomness, real_frames
from clipfeed.records.arrow import characters, numbers
from clipfeed.records.probing import AUDIO, Probe
from clipfeed.records.record import Record
from clipfeed.storage.source import ByteSource
from clipfeed.streams.base import AttachedReader, NativeReader, OpenStream, Shapes, StreamOptions, Tensors
from clipfeed.streams.fetching import RemoteMedia, RemoteStretch, Shown, as_opened
from clipfeed.streams.kinds import Audio

_MOST_BYTES = 1 << 30  # of one clip


class AudioReader(AttachedReader, NativeReader):
    """Clips of one batch may differ in length, so their sound is collated and has no slot."""

    def __init__(self, view: IndexView, options: StreamOptions, name: str) -> None:
        super().__init__(view, options, name)
        self._audio: Audio = view.streams[name].stream
        self.shares_file = not view.streams[name].partners

    @classmethod
    def probe(cls, name: str) -> Probe:
        return AUDIO

    def record(self, view: IndexView, sample: int) -> Record:
        """It has the `fps` and the `num_frames` of what the windows are drawn from."""
        video, options = view.record(sample), self.options
        record = video if self.shares_file else super().record(view, sample)
        if not record.blob.size:  # its row names no file
            record = video
        frames = int(count_frames(video.num_frames, video.fps, view.extent(sample)))
        fps = options.fps if options.fps and options.sampling == "window" else video.fps / options.stride
        return record._replace(fps=fps, num_frames=frames)

    def shapes(self, view: IndexView, sample: int, bucket: Bucket) -> Shapes:
        return {}

    def loose_bytes(self, view: IndexView, sample: int, bucket: Bucket) -> int:
        return min(self._bytes(self.record(view, sample), bucket), _MOST_BYTES)

    def job(self, record: Record, shape: Bucket, draws: Sequence[WindowRandomness]) -> clip.StreamJob | None:
        if self._is_unknown(record) or self._bytes(record, shape) > _MOST_BYTES:
            return None
        track = None
        with suppress(FormatError):
            sound = Sound.unpack(record.sound) if record.sound else None
            if sound and len(sound.anchors) == 1 and np.isfinite(sound.anchors[0][1]):
                where = sound.at(0)
                track = (FORMATS, where, sound.anchors[0][1]) if where else None
        if record.sound and not track:
            return None
        return clip.SoundJob(
            libav.library(), record.blob.path or "", as_opened(record), track, self.shares_file,
            self._audio.channels, self._audio.sample_rate, self._samples(record, shape),
        )  # fmt: skip

    def remote(self, record: Record, shape: Bucket, windows: int, shown: Shown) -> RemoteMedia | None:
        if self.shares_file or record.blob.is_in_place or not record.sound:
            return None
        seconds = windows * self._samples(record, shape) / self._audio.sample_rate
        return RemoteStretch(record, (seconds + 2) / max(1, record.duration))

    def collect(self, job: clip.StreamJob, record: Record, slots: Sequence[Tensors]) -> list[Tensors]:
        assert isinstance(job, clip.SoundJob)
        return [slot | _tensors(job.sound(i), record.sound) for i, slot in enumerate(slots)]

    @contextmanager
    def open(self, record: Record, file: ByteSource | None = None) -> Iterator[OpenStream]:
        yield OpenStream(Timeline(np.empty(0), []), partial(self._read, record, file))

    def completed(self, record: Record, windows: Sequence[Window], slots: list[Tensors]) -> list[Tensors]:
        """Frames that are padding are silent, although the file may go on."""
        for window, slot in zip(windows, slots, strict=True):
            if (real := real_frames(self.options, window)) < window.shape.frames:
                slot["audio"][:, self._samples(record, window.shape._replace(frames=real)) :] = 0
        return slots

    def revisions(self, view: IndexView) -> NDArray[np.int64]:
        return view.of_sounds(lambda x: revisions_of(characters(x), numbers(x), self._audio.channels))

    def paddings(self, samples: Sequence[Sample]) -> dict[str, Padding]:
        sounds = [sample.get("audio") for sample in samples]  # a transform may have made anything of them
        are_tensors = all(isinstance(x, torch.Tensor) and x.ndim for x in sounds)
        return {"audio": Padding(axis=-1)} if are_tensors else {}

    def _read(
        self, record: Record, file: ByteSource | None, windows: Sequence[Window], slots: Sequence[Tensors]
    ) -> list[Tensors]:
        audio, shape, sound = self._audio, windows[0].shape, record.sound
        if self._bytes(record, shape) > _MOST_BYTES:
            raise VideoError(
                f"{record.key}: its clip's sound is past the limit of {_MOST_BYTES >> 30} GiB; give fps"
            )
        outs = [np.zeros((audio.channels, self._samples(record, shape)), np.float32) for _ in windows]
        if sound or self._is_unknown(record):
            with record.blob.open(file) as source:
                if not sound:
                    with open_video(source) as video:
                        sound = video.sound
                read_sound(source, sound, [float(x.times[0]) for x in windows], outs, audio.sample_rate)
        return [slot | _tensors(out, sound) for slot, out in zip(slots, outs, strict=True)]

    def _is_unknown(self, record: Record) -> bool:
        """Whether the index has not looked for it."""
        return not record.blob.header_size

    def _samples(self, record: Record, shape: Bucket) -> int:
        frames = record.num_frames if self.options.sampling == "even" else shape.frames
        return round(frames / record.fps * self._audio.sample_rate) if record.fps else 0

    def _bytes(self, record: Record, shape: Bucket) -> int:
        return 4 * self._audio.channels * self._samples(record, shape)


def _tensors(samples: np.ndarray, sound: bytes) -> Tensors:
    return {"audio": torch.from_numpy(samples), "has_audio": torch.from_numpy(np.array(bool(sound)))}
