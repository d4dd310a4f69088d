"""The exceptions that clipfeed raises for bad data. Bad arguments raise Python's own."""


class ClipfeedError(Exception):
    """The base of every error about data. The message names the file and the cause."""


class VideoError(ClipfeedError):
    """A video's bytes cannot give the frames asked for."""


class StorageError(ClipfeedError, OSError):
    """Bytes could not be fetched. Unlike bad bytes, this may pass, or strike one machine alone."""
