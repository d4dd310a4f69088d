"""Whether a demuxed file ends early. FFmpeg's demuxers just stop, so we ask the container's own framing."""

from clipfeed._native import media
from clipfeed.storage.source import Source
from clipfeed.video.containers.demuxer import Demuxer


def is_truncated(source: Source, demuxer: Demuxer) -> bool:
    match demuxer.format:
        case "avi":
            return _riff_end(source) > source.size
        case "matroska":
            return _segment_end(source) > source.size
        case "mpegts":
            return all(source.size % packet_size for packet_size in (188, 192, 204))
        case "gif":
            return b"\0;" not in source.read(max(0, source.size - 4096), 4096)[-64:]
        case "mov":
            return any(entry.pos + entry.size > source.size for entry in demuxer.stream.index_entries)
    return False


def promised_frames(demuxer: Demuxer) -> int:
    """The header's frame count, or what its duration implies."""
    seconds = (demuxer.container.duration or 0) / 1e6 if demuxer.format == "matroska" else 0
    count = demuxer.stream.frames or round(seconds * float(demuxer.stream.guessed_rate or 0))
    return min(count, media.MAX_FRAMES)


def _riff_end(source: Source) -> int:
    end = 0
    while (header := source.read(end + end % 2, 8)).startswith(b"RIFF"):  # large files chain several
        end += end % 2 + 8 + int.from_bytes(header[4:], "little")
        if header[4:] == b"\xff" * 4:
            return 0  # written to a pipe, with no size
    return end


def _segment_end(source: Source) -> int:
    head, end = source.read(0, 1024), 0
    for _ in ("EBML header", "segment"):
        size_field = head[end + 4 : end + 12]
        if not size_field or not size_field[0]:
            return 0
        length = 9 - size_field[0].bit_length()
        unknown = (1 << 7 * length) - 1
        size = int.from_bytes(size_field[:length], "big") & unknown
        if size == unknown:
            return 0  # a live recording
        end += 4 + length + size
    return end
