"""Trains on video, a control video, a mask and sound, all cut to the same window.

python examples/train_streams.py
"""

import av
import numpy as np
import torch
from toy import BUCKETS, Denoiser, arguments, record

from clipfeed import Audio, Dataset, Stream, VideoLoader

FPS, RATE = 24, 16_000


def sample_data(folder):
    """In `0.mp4` a square falls to a tone. `0.edges.mp4` is half its size; `0_mask.mkv` marks the square."""
    folder.mkdir(exist_ok=True)
    for i in range(12):
        inside = np.zeros((10 + i, 64, 96), np.uint8)
        for frame, picture in enumerate(inside):
            picture[2 * frame : 2 * frame + 20, 4 * i : 4 * i + 24] = 255
        small = inside[:, ::2, ::2]
        tone = 0.5 * np.sin(2 * np.pi * (200 + 40 * i) * np.arange(len(inside) * RATE // FPS) / RATE)
        if not (caption := folder / f"{i}.txt").exists():
            write(folder / f"{i}.mp4", "libx264", inside // 2 + 40, tone if i % 4 else None)
            write(folder / f"{i}.edges.mp4", "libx264", small ^ np.roll(small, (1, 1), (1, 2)))
            write(folder / f"{i}_mask.mkv", "ffv1", inside)
            caption.write_text(f"a square falls, take {i}")
    return folder


def write(path, codec, pictures, sound=None):
    with av.open(str(path), "w") as container:
        video = container.add_stream(codec, rate=FPS, width=pictures.shape[2], height=pictures.shape[1])
        if sound is not None:
            track = container.add_stream("aac", rate=RATE, layout="mono")
            samples = av.AudioFrame.from_ndarray(sound[None].astype(np.float32), format="fltp", layout="mono")
            samples.sample_rate, samples.pts = RATE, 0
            container.mux([*track.encode(samples), *track.encode()])
        for picture in pictures:
            container.mux(video.encode(av.VideoFrame.from_ndarray(picture.copy(), format="gray")))
        container.mux(video.encode())


args = arguments("streams")
clips = Dataset(
    args.data or sample_data(args.output / "videos"),
    streams={"control": "{stem}.edges.mp4", "mask": Stream("{stem}_mask.*", kind="mask")},
)
loader = VideoLoader(
    clips,
    **BUCKETS,
    fps=FPS,
    audio=Audio(RATE),
    random_crop=True,
    random_flip=True,
    layout="CTHW",
    dtype=torch.float32,
)

torch.manual_seed(0)
model = torch.nn.ModuleDict(
    {"denoiser": Denoiser(), "pictures": torch.nn.Conv3d(4, 3, 1), "sound": torch.nn.Conv1d(1, 3, 1)}
)
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)

step = 0
for epoch in range(args.epochs):
    for batch in loader:
        video, audio = batch["video"], batch["audio"]  # [B, 3, T, H, W] and [B, 1, samples]
        loudness = torch.nn.functional.adaptive_avg_pool1d(audio.abs(), video.shape[2])  # of each frame
        heard = model["sound"](loudness) * batch["has_audio"][:, None, None]
        seen = model["pictures"](torch.cat([batch["control"], batch["mask"]], 1))
        loss = (model["denoiser"](video, seen + heard[..., None, None]) * ~batch["repeat"]).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

        step += 1
        record(args.output, 0, epoch, step, batch, loss)
    shapes = ", ".join(f"{name} {list(batch[name].shape)}" for name in ("video", "control", "mask", "audio"))
    print(f"epoch {epoch}: {shapes}, loss {loss:.3f}")
