"""The private names that these tests need, to see or cause what no user can."""

from clipfeed.loader.fetch_ahead import bytes_of
from clipfeed.streams import audio, video


def forbid_sound_in_python(patch):
    patch.setattr(audio, "read_sound", None)


def forbid_video_in_python(patch):
    patch.setattr(video, "open_video", None)


def use_no_native_jobs(patch):
    patch.setattr(video.VideoReader, "job", lambda *_: None)


def read_ahead_between_epochs(loader):
    """Once they are read: the number of samples, the bytes fetched, and the rest of `prefetch_bytes`."""
    feed = loader._pipeline._between._feed
    tasks = feed._tasks()
    assert all(task.done.wait(30) for task in tasks)
    return len(tasks), bytes_of(task.remote for task in tasks), feed.room
