import io
import tarfile
import warnings

from clipfeed import build_index


def build(source, **options):
    """`build_index` without its warning about rejected samples."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* samples were left out")
        return build_index(source, **options)


def rows(index):
    return [(row.key, row.text, row.num_frames) for row in index]


def write_tar(path, members, mode="w", format=tarfile.PAX_FORMAT):
    """`members` are pairs of a name and text, bytes or a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, mode, format=format) as archive:
        for name, content in members:
            data = content.encode() if isinstance(content, str) else content
            data = data if isinstance(data, bytes) else data.read_bytes()
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return path
