"""LeRobot datasets, laid out as LeRobot's own writer does."""

import io
import itertools
import json

import numpy as np
import pyarrow as pa
from PIL import Image
from pyarrow import parquet

from tests.media import pictures, write_video

FPS, LENGTHS = 30, (13, 21, 17, 9)
TOP, WRIST = "observation.images.top", "observation.images.wrist"
#: In version 3, the episodes that share a video.
FILES = {TOP: [(0, 1, 2), (3,)], WRIST: [(0,), (1, 2, 3)]}


def actions(indices):
    return (np.asarray(indices)[:, None] + np.arange(6) / 10).astype(np.float32)


def write_episodes(root, version=3, dtype="video", lengths=LENGTHS, files=None, write=None):
    """Returns, for each camera, each frame's picture or else its video and its number in that.

    `write(path, lengths, seed)` writes a video, and may return its episodes' starts in seconds.
    """
    files, firsts = files or FILES, [0, *itertools.accumulate(lengths)]
    if version == 2:
        files = {camera: [(x,) for x in range(len(lengths))] for camera in files}
    episodes = [{"episode_index": i, "tasks": [f"task {i}"], "length": n} for i, n in enumerate(lengths)]
    info = _info(version, dtype, files, lengths)
    frames = {camera: [] for camera in files}
    for k, (camera, groups) in enumerate(files.items()):
        for file, group in enumerate(groups if dtype == "video" else ()):
            fields = {"episode_chunk": 0, "episode_index": file, "chunk_index": 0, "file_index": file}
            path = _made(root / info["video_path"].format(video_key=camera, **fields))
            own = [lengths[x] for x in group]
            starts = (write or _write_plain)(path, own, 10 * k + file) or np.cumsum([0, *own]) / FPS
            frames[camera] += [(path, number) for number in range(sum(own))]
            for number, start, length in zip(group, starts, own, strict=False) if version == 3 else ():
                place = {"chunk_index": 0, "file_index": file, "from_timestamp": float(start)}
                place["to_timestamp"] = start + (length - 1) / FPS
                episodes[number] |= {f"videos/{camera}/{name}": x for name, x in place.items()}
        if dtype == "image":
            frames[camera] = list(pictures(firsts[-1], 64, 48, k))
    tables = [
        _rows(i, range(*firsts[i : i + 2]), frames if dtype == "image" else {}) for i in range(len(lengths))
    ]
    tasks = [{"task_index": i, "task": f"task {i}"} for i in range(len(lengths))]
    if version == 2:
        for i, table in enumerate(tables):
            parquet.write_table(table, _made(root / f"data/chunk-000/episode_{i:06}.parquet"))
        for name, rows in {"episodes": episodes, "tasks": tasks}.items():
            _made(root / f"meta/{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        with parquet.ParquetWriter(_made(root / "data/chunk-000/file-000.parquet"), tables[0].schema) as file:
            for table in tables:
                file.write_table(table)
        for i, episode in enumerate(episodes):
            episode |= {"data/chunk_index": 0, "data/file_index": 0, "stats/action/min": [0.0] * 6}
            episode |= {"dataset_from_index": firsts[i], "dataset_to_index": firsts[i + 1]}
        parquet.write_table(
            pa.Table.from_pylist(episodes), _made(root / "meta/episodes/chunk-000/file-000.parquet")
        )
        table = pa.Table.from_pylist(tasks).rename_columns(["task_index", "__index_level_0__"])
        parquet.write_table(table, root / "meta/tasks.parquet")
    (root / "meta/info.json").write_text(json.dumps(info))
    return frames


def edit_info(root, edit):
    info = json.loads((root / "meta/info.json").read_text())
    edit(info)
    (root / "meta/info.json").write_text(json.dumps(info))


def _write_plain(path, lengths, seed):
    write_video(path, sum(lengths), fps=FPS, gop=4, seed=seed)


def _made(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _info(version, dtype, cameras, lengths):
    features = {camera: {"dtype": dtype, "shape": [48, 64, 3]} for camera in cameras}
    features |= {name: {"dtype": "float32", "shape": [6]} for name in ("action", "observation.state")}
    features |= {
        x: {"dtype": "int64", "shape": [1]} for x in ("frame_index", "episode_index", "index", "task_index")
    }
    features |= {"timestamp": {"dtype": "float32", "shape": [1]}}
    info = {"fps": FPS, "features": features, "chunks_size": 1000, "total_episodes": len(lengths)}
    info |= {"total_frames": sum(lengths), "total_tasks": len(lengths), "robot_type": None}
    if version == 2:
        return info | {
            "codebase_version": "v2.1",
            "data_path": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
            "video_path": "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
        }
    return info | {
        "codebase_version": "v3.0",
        "data_path": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
        "video_path": "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
    }


def _rows(episode, indices, images):
    def vectors(values):
        return pa.FixedSizeListArray.from_arrays(values.ravel(), 6)

    def png(picture):
        Image.fromarray(picture).save(file := io.BytesIO(), "png")
        return {"bytes": file.getvalue(), "path": "frame.png"}

    columns = {"action": vectors(actions(indices)), "observation.state": vectors(-actions(indices))}
    columns |= {camera: [png(frames[i]) for i in indices] for camera, frames in images.items()}
    numbers = np.arange(len(indices))
    columns |= {"timestamp": (numbers / FPS).astype(np.float32), "frame_index": numbers, "index": indices}
    return pa.table(columns | dict.fromkeys(("episode_index", "task_index"), [episode] * len(indices)))
