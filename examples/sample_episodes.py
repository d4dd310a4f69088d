"""Sample data in LeRobot's version 2.1. Two cameras watch a square that moves to the middle."""

import json

import av
import numpy as np
import pyarrow as pa
from pyarrow import parquet

FPS, EPISODES, TASK = 30, 8, "move to the middle"
CAMERAS = ("observation.images.top", "observation.images.wrist")


def write_episodes(root):
    if (root / "meta/info.json").exists():
        return root
    for folder in ("meta", "data", *CAMERAS):
        (root / folder).mkdir(parents=True, exist_ok=True)
    episodes = [{"episode_index": i, "length": 20 + i, "tasks": [TASK]} for i in range(EPISODES)]
    for i, episode in enumerate(episodes):
        path = np.random.default_rng(i).uniform(-1, 1, 2) * 0.9 ** np.arange(episode["length"] + 1)[:, None]
        columns = {"observation.state": path[:-1].tolist(), "action": path[1:].tolist()}
        parquet.write_table(
            pa.table(columns | {"episode_index": [i] * (len(path) - 1)}), root / f"data/{i}.parquet"
        )
        for camera, places in zip(CAMERAS, (path[:-1], -path[:-1]), strict=True):
            film(root / f"{camera}/{i}.mp4", places)
    features = {camera: {"dtype": "video", "shape": [48, 64, 3]} for camera in CAMERAS}
    features |= {name: {"dtype": "float32", "shape": [2]} for name in ("observation.state", "action")}
    info = {"codebase_version": "v2.1", "fps": FPS, "features": features}
    info |= {"data_path": "data/{episode_index}.parquet", "video_path": "{video_key}/{episode_index}.mp4"}
    (root / "meta/episodes.jsonl").write_text("".join(json.dumps(episode) + "\n" for episode in episodes))
    (root / "meta/info.json").write_text(json.dumps(info))
    return root


def film(path, places):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=FPS, width=64, height=48)
        for x, y in (places * (24, 16) + (28, 20)).astype(int):
            picture = np.full((48, 64), 40, np.uint8)
            picture[y : y + 8, x : x + 8] = 220
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="gray")))
        container.mux(stream.encode())
