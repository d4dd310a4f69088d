"""The private names that these tests need, to see or cause what no user can. The planner's are not here."""

from clipfeed._native import cpu
from clipfeed.index import progress
from clipfeed.loader import tasks
from clipfeed.loader.device import slot_bytes
from clipfeed.loader.options import LoaderOptions
from clipfeed.loader.read_ahead import ReadAhead
from clipfeed.loader.spec_maker import SpecMaker
from clipfeed.media import clip, containers
from clipfeed.streams import fetching, video
from clipfeed.streams.renditions import base, frame_cache, proxies

FETCHED_WHOLE = fetching._SMALL  #: a remote file of up to so many bytes


def _before(patch, owner, name, call):
    real = getattr(owner, name)

    def watch(*arguments):
        call(*arguments)
        return real(*arguments)

    patch.setattr(owner, name, watch)


def before_pass(patch, call):
    """Calls it with a video's key and its number of windows, for each pass over that video."""
    _before(patch, video.VideoReader, "job", lambda _, record, shape, draws: call(record.key, len(draws)))


def before_sample(patch, call):
    """Calls it with the epoch of each sample that is started. A transform would wait for that epoch."""
    _before(patch, SpecMaker, "begin", lambda _, requests, *rest: call(requests[0].epoch))


def before_decoding_an_entry(patch, call):
    """Calls it before a stretch is decoded, for which the frame cache has made a draft by then."""
    _before(patch, base, "decode_into", lambda *_: call())


def set_stretch_frames(patch, count):
    """As if every video were long."""
    for module in (frame_cache, proxies):
        patch.setattr(module, "WHOLE_FRAMES", count)
        patch.setattr(module, "_STRETCH_FRAMES", count)


def count_allocations(patch):
    """A list that gains the bytes of each tensor that is allocated for clips."""
    sizes, real = [], clip.PixelOptions.empty

    def counting(*arguments):
        tensor = real(*arguments)
        sizes.append(tensor.nbytes)
        return tensor

    patch.setattr(clip.PixelOptions, "empty", counting)
    return sizes


def watch_room(patch):
    """A list that gains, after each look ahead, the bytes left and the batches fetched early."""
    rooms, real = [], ReadAhead._admit

    def noting(self, *arguments):
        real(self, *arguments)
        rooms.append((self._feed.room, len(self._feed._fetching.fetched)))

    patch.setattr(ReadAhead, "_admit", noting)
    return rooms


def errors_read_ahead(batches):
    """A function that waits for the samples that this pass has started, and gives their errors or None."""
    feed = batches.gi_yieldfrom.gi_frame.f_locals["ahead"]._feed

    def errors():
        assert all(task.done.wait(60) for task in feed._tasks())
        return [task.error for task in feed._tasks()]

    return errors


def bytes_of_batch(clips, shapes, **options):
    """What it counts against `prefetch_bytes`."""
    return slot_bytes(LoaderOptions(**options), clips, shapes)


def set_decoder_bytes(patch, nbytes):
    """As if every video were so large that its decoder took that many."""
    patch.setattr(tasks, "decoder_bytes", lambda record: nbytes)


def set_progress_delay(patch, seconds):
    patch.setattr(progress, "DELAY_SECONDS", seconds)


def forbid_scans(patch):
    patch.setattr(containers, "open_demuxed", None)


def open_in_python(patch):
    for module in (video, clip):
        patch.setattr(module, "job_decoders", lambda *_: None)


def use_portable_code():
    """The `isa` fixture puts the choice back."""
    cpu.set_active_isa(cpu.supported_isas()[0])
