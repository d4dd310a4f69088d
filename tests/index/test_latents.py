import json
import os

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from clipfeed import ClipfeedError, build_index
from tests.index.common import build, rows, stored_column, write_tar
from tests.index.seams import read_latent


def noise(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(dtype)


def assert_same(sample, expected):
    assert list(sample) == list(expected) and sample.pop("text") == expected["text"]
    torch.testing.assert_close(sample, {name: expected[name] for name in sample}, rtol=0, atol=0)


EMBEDDINGS = {
    "prompt_embed": noise(1, 6, 8, dtype=torch.bfloat16),
    "prompt_attention_mask": torch.ones(1, 6, dtype=torch.int64),
    "pooled_prompt_embed": noise(1, 8, dtype=torch.bfloat16),
}


def test_a_manifest_of_videos_latents_and_embeddings(lay_out):
    lines = [
        {"video": "a.mp4", "text": "x", "latent": "a.pt", "text_fea": name} for name in ("t.pt", "no.pt", "")
    ]
    data = lay_out({"a.mp4": 5, "m.jsonl": "\n".join(map(json.dumps, lines))})
    latent = noise(1, 9, 4, 3, 5).transpose(1, 2)
    torch.save(latent, data / "a.pt")
    torch.save(EMBEDDINGS, data / "t.pt")
    assert stored_column(build_index(data / "m.jsonl"), "layout") == [""] * 3
    index = build(data / "m.jsonl", latents=True)
    assert stored_column(index, "layout") == ["CTHW"] and rows(index) == [("a.pt", "x", 9)]
    assert "no.pt" in index.rejected[0].reason and "line 3: names no embeddings" in index.rejected[1].reason
    shape = {"num_frames": 9, "width": 5, "height": 3, "fps": 0, "duration": 0, "aspect": 5 / 3}
    assert {name: index[0][name] for name in shape} == shape
    assert_same(read_latent(index, 0, 2, 6), {"video": latent[:, :, 2:8], "text": "x", **EMBEDDINGS})
    with pytest.raises(IndexError, match="dimension of 9"):
        read_latent(index, 0, 4, 6)
    torch.save(noise(1, 4, 9, 3, 6), data / "a.pt")
    with pytest.raises(ClipfeedError, match="has changed"):
        read_latent(index, 0, 0, 1)


def test_the_tempofunk_layout(lay_out):
    metadata = {"id": "x", "description": "é", "categories": ["a"], "duration": 1.5}
    data = lay_out({"data/id_list.json": '["v1", "v2"]', "data/metadata/v1.json": json.dumps(metadata)})
    latent, prompt = noise(7, 4, 3, 5, dtype=torch.float16), noise(1, 6, 8)
    for folder, tensor in (("videos", latent), ("prompts", prompt)):
        (data / "data" / folder).mkdir()
        np.save(data / "data" / folder / "v1.npy", tensor.numpy())
    for source in (data, data / "data", data / "data/id_list.json"):
        index = build(source)
        assert (len(index), index[0].num_frames, index[0].categories) == (1, 7, ["a"])
        assert ["v2.npy" in reason for _, reason in index.rejected] == [True]
        window = latent[1:4].transpose(0, 1)[None]
        assert_same(read_latent(index, 0, 1, 3), {"video": window, "text": "é", "prompt_embed": prompt})


def test_a_folder_or_a_shard_of_latents(lay_out, tmp_path):
    data = lay_out({"a.txt": "caption"})
    a, b, c = noise(4, 2, 3, 5), noise(1, 4, 6, 3, 5), noise(4, 7, 3, 5, dtype=torch.bfloat16)
    np.save(data / "a.npy", a.numpy())
    torch.save({"latents": b, "fps": 8}, data / "b.pt")
    save_file({"z": c, **{name: x[0] for name, x in EMBEDDINGS.items()}}, data / "c.safetensors")
    shard = write_tar(tmp_path / "s.tar", [(path.name, path) for path in sorted(data.iterdir())])
    for index in (build_index(data), build_index(shard)):
        assert_same(read_latent(index, 0, 0, 2), {"video": a[None], "text": "caption"})
        assert_same(read_latent(index, 1, 5, 1), {"video": b[:, :, 5:], "text": ""})
        assert_same(read_latent(index, 2, 1, 3), {"video": c[None, :, 1:4], "text": "", **EMBEDDINGS})


def test_a_wrong_layout_is_noticed(tmp_path):
    for name, frames in (("a", 5), ("b", 5), ("c", 9)):
        torch.save(noise(frames, 4, 3, 5), tmp_path / f"{name}.pt")
    [(key, reason)] = build(tmp_path).rejected
    assert key == "c.pt" and "latent_layout" in reason
    assert [row.num_frames for row in build_index(tmp_path, latent_layout="TCHW")] == [5, 5, 9]
    (tmp_path / "a.pt").unlink(), (tmp_path / "b.pt").unlink()
    assert rows(build_index(tmp_path)) == [("c.pt", "", 4)]
    with pytest.raises(ValueError, match="latent_layout"):
        build_index(tmp_path, latent_layout="THWC")


def test_files_that_are_not_latents_are_rejected_and_run_no_code(tmp_path):
    class Code:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save(Code(), tmp_path / "code.pt")
    np.save(tmp_path / "objects.npy", np.array([Code()]))
    torch.save(noise(2, 4, 5, 3, 5), tmp_path / "batch.pt")
    torch.save({"mean": noise(4, 5, 3, 5), "std": noise(4, 5, 3, 5)}, tmp_path / "two.pt")
    np.save(tmp_path / "cut.npy", np.zeros((4, 5, 3, 5)))
    os.truncate(tmp_path / "cut.npy", 200)
    torch.save(torch.full((4, 5, 3, 5), torch.nan), tmp_path / "nan.pt")
    index = build(tmp_path)
    assert [row.key for row in index] == ["nan.pt"] and all(key in why for key, why in index.rejected)
    assert len(index.rejected) == 5 and not (tmp_path / "ran").exists()
    assert "NaN" in dict(build(tmp_path, verify=True).rejected)["nan.pt"]


def test_latents_and_videos_do_not_mix(lay_out):
    data = lay_out({"a.mp4": 5, "m.csv": "path\na.mp4\na.pt\n"})
    torch.save(noise(4, 2, 3, 5), data / "a.pt")
    assert [build_index(data, latents=latents)[0].key for latents in (False, True)] == ["a.mp4", "a.pt"]
    with pytest.raises(ClipfeedError, match=r"both latents \(a\.pt\) and videos"):
        build_index(data / "m.csv")


def test_attributes_and_unknown_neighbours_do_not_hide_a_latent(tmp_path):
    latent = noise(4, 2, 3, 5)
    noted = latent.clone()
    noted.note = {"fps": 8}
    torch.save({"latent": noted}, tmp_path / "a.pt")
    for name, unknown in (("b", "scale"), ("c", "latent")):
        save_file({"latent": latent, "scale": torch.ones(2)}, path := tmp_path / f"{name}.safetensors")
        path.write_bytes(
            path.read_bytes().replace(
                f'"{unknown}":{{"dtype":"F32'.encode(), f'"{unknown}":{{"dtype":"F4X'.encode()
            )
        )
    index = build(tmp_path)
    assert all(torch.equal(read_latent(index, i, 0, 2)["video"][0], latent) for i in (0, 1))
    assert len(index) == 2 and "c.safetensors: latent has elements of type F4X" in index.rejected[0].reason
