"""Rewrites boxes of an MP4 whose index comes last, so that no packet moves."""

import struct

_CONTAINERS = {b"moov", b"trak", b"mdia", b"minf", b"stbl", b"edts"}


def box(kind, body):
    return struct.pack(">I", 8 + len(body)) + kind + body


def rewrite(data, kind, change):
    """`change(body)` returns a new body, or a new kind and body."""
    result, position = b"", 0
    while position < len(data):
        size, found = struct.unpack_from(">I4s", data, position)
        body = data[position + 8 : position + size]
        if found == kind:
            body = change(body)
            found, body = body if isinstance(body, tuple) else (found, body)
        elif found in _CONTAINERS:
            body = rewrite(body, kind, change)
        result += box(found, body)
        position += size
    return result


def patch(path, kind, change):
    path.write_bytes(rewrite(path.read_bytes(), kind, change))
    return path


def set_matrix(path, a, b, c, d):
    matrix = struct.pack(">9i", a << 16, b << 16, 0, c << 16, d << 16, 0, 0, 0, 1 << 30)
    return patch(path, b"tkhd", lambda body: body[:40] + matrix + body[76:])


def set_edits(path, *edits):
    """Each edit is a first frame (None for a pause) and a number of frames, at 25 a second."""
    entries = (
        struct.pack(">IiI", 40 * count, -1 if first is None else 1024 + 512 * first, 1 << 16)
        for first, count in edits
    )
    return patch(path, b"elst", lambda _: struct.pack(">II", 0, len(edits)) + b"".join(entries))


def widen_offsets(path):
    def widen(body):
        offsets = struct.unpack_from(f">{len(body) // 4 - 2}I", body, 8)
        return b"co64", body[:8] + struct.pack(f">{len(offsets)}Q", *offsets)

    return patch(path, b"stco", widen)
