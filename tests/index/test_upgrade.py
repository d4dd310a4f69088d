"""Indexes and states of the first release, whose probing was wrong about some files."""

from pathlib import Path

import pytest

from clipfeed import Index, VideoLoader
from tests.index.common import build, stored_table, write_tar
from tests.index.test_stored import VERSION_1, write_version_1
from tests.loader.common import of_first_release


def downgrade(index, edit=lambda row: row):
    """Replace a cached index by the one that the first release would have stored."""
    stored = stored_table(index.path).to_pylist()
    rows = sorted((edit(row | {"extra": ""}) for row in stored), key=lambda row: bool(row["reason"]))
    columns = {name: [row[name] for row in rows] for name in VERSION_1}
    path = index.path.replace(".v3.", ".v1.")
    write_version_1(path, columns=columns, names=[])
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
    old = downgrade(right, lambda row: row | {"reason": "refused"} if "odd" in row["key"] else row)
    assert len(old) == 1
    new = build(data)
    assert (list(new), new.rejected, new.fingerprint) == (list(right), right.rejected, right.fingerprint)
    opened.clear()
    assert build(data).fingerprint == new.fingerprint and not opened


@pytest.mark.parametrize("wrong,steps", [({"duration": 9.0, "fps": 1.0}, 3), ({"num_frames": 3}, 4)])
def test_a_wrong_result_is_corrected_and_its_checkpoint_resumes(lay_out, wrong, steps):
    data = lay_out({f"{i}.mp4": 5 for i in range(4)})
    right = build(data)
    old = downgrade(right, lambda row: row | wrong if row["key"] == "2.mp4" else row)
    with pytest.warns(UserWarning, match="an earlier release indexed"):
        state = VideoLoader(old, frames=2, batch_size=1).state_dict() | {"segments": [[1, 1]]}
    state = of_first_release(state)
    for _ in range(2):
        loader = VideoLoader(data, frames=2, batch_size=1)
        with pytest.warns(UserWarning, match="reads some files more exactly"):
            loader.load_state_dict(state)
        assert list(loader.index) == list(right) and len(list(loader)) == steps
    with pytest.raises(ValueError, match="data is not the same"):
        VideoLoader(lay_out({"new.mp4": 5}), frames=2, batch_size=1).load_state_dict(state)
