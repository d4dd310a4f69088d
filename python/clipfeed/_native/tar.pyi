from clipfeed.storage.source import Source

def list_members(source: Source, cheap_gap: int) -> tuple[list[tuple[bytes, int, int]], bool]:
    """Each file's name, offset and size, and whether the archive is truncated."""
