"""Indexes and states of the first release, whose probing was wrong about some files."""

import json
import zlib
from pathlib import Path

import pyarrow as pa
import pytest

from clipfeed import Index, VideoLoader
from clipfeed.index.stored import IndexTable
from tests.index.common import build, write_tar


def downgrade(index, edit=lambda record: record):
    """Replace a cached index by the one that the first release would have stored."""
    records = list(map(edit, index._table))
    table = IndexTable.pack([x for x in records if not x.reason], [x for x in records if x.reason], [])
    with (sink := pa.BufferOutputStream()):
        table.write(sink)
    old, about = pa.ipc.open_file(sink.getvalue()).read_all().select(range(19)), dict(table.about, version=1)
    about["checksum"] = zlib.crc32(json.dumps([about["samples"], [], about["fingerprint"]]).encode())
    for column in list(table.data.values())[:19]:
        for buffer in column.buffers(table.length):
            about["checksum"] = zlib.crc32(buffer, about["checksum"])
    old, path = (
        old.replace_schema_metadata({"clipfeed.index": json.dumps(about)}),
        index.path.replace(".v2.", ".v1."),
    )
    with pa.ipc.new_file(path, old.schema) as writer:
        writer.write_table(old)
    Path(index.path).unlink()
    return Index.open(path)


@pytest.mark.parametrize("packed", [False, True])
def test_verdicts_stay_and_wrong_refusals_go(lay_out, clip, tmp_path, opened, packed):
    damaged = bytearray(clip(30).read_bytes())
    start = damaged.index(b"mdat") + 900
    damaged[start : start + 600] = bytes(600)
    data = lay_out({"good.mp4": 5, "inside.mp4": bytes(damaged), "odd.mp4": 6})
    if packed:
        data = write_tar(tmp_path / "s.tar", [(path.name, path) for path in sorted(data.iterdir())])
    right = build(data, verify=True)
    old = downgrade(
        right, lambda record: record._replace(reason="refused") if "odd" in record.key else record
    )
    assert len(old) == 1
    new = build(data)
    assert (list(new), new.rejected, new.fingerprint) == (list(right), right.rejected, right.fingerprint)
    opened.clear()
    assert build(data).fingerprint == new.fingerprint and not opened


@pytest.mark.parametrize("wrong,steps", [({"duration": 9.0, "fps": 1.0}, 3), ({"num_frames": 3}, 4)])
def test_a_wrong_result_is_corrected_and_its_checkpoint_resumes(lay_out, wrong, steps):
    data = lay_out({f"{i}.mp4": 5 for i in range(4)})
    right = build(data)
    old = downgrade(right, lambda record: record._replace(**wrong) if record.key == "2.mp4" else record)
    with pytest.warns(UserWarning, match="an earlier release indexed"):
        state = VideoLoader(old, frames=2, batch_size=1).state_dict() | {"segments": [[1, 1]]}
    del state["digests"]
    for _ in range(2):
        loader = VideoLoader(data, frames=2, batch_size=1)
        with pytest.warns(UserWarning, match="reads some files more exactly"):
            loader.load_state_dict(state)
        assert list(loader.index) == list(right) and len(list(loader)) == steps
    with pytest.raises(ValueError, match="data is not the same"):
        VideoLoader(lay_out({"new.mp4": 5}), frames=2, batch_size=1).load_state_dict(state)
