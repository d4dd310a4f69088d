from clipfeed.storage.source import ByteSource

def list_members(source: ByteSource, cheap_gap: int) -> tuple[list[tuple[bytes, int, int]], bool]:
    """Each file's name, offset and size, and whether the archive is truncated."""
