"""Trains a small policy on a LeRobot dataset: from two cameras and the state to the next actions.

python examples/train_policy.py
"""

import torch
from sample_episodes import write_episodes
from toy import arguments

from clipfeed import Dataset, Stream, VideoLoader

FPS, STEPS = 30, 10

args = arguments("policy")
episodes = Dataset(
    args.data or write_episodes(args.output / "episodes"),
    streams={
        "wrist": "observation.images.wrist",
        "state": "observation.state",
        "action": Stream("action", offsets=[step / FPS for step in range(STEPS)]),
    },
)
loader = VideoLoader(episodes, sizes=[(64, 48)], frames=1, start="every", batch_size=16, dtype=torch.float32)

torch.manual_seed(0)
example = next(iter(loader))
eyes = torch.nn.Sequential(torch.nn.Conv2d(6, 8, 8, stride=8), torch.nn.SiLU(), torch.nn.Flatten())
head = torch.nn.Linear(8 * 8 * 6 + example["state"].shape[-1], example["action"][0].numel())
optimizer = torch.optim.Adam([*eyes.parameters(), *head.parameters()], lr=3e-3)

for epoch in range(args.epochs):
    loader.set_epoch(epoch)
    losses = []
    for batch in loader:
        seen = eyes(torch.cat([batch["video"], batch["wrist"]], 2)[:, 0])
        guess = head(torch.cat([seen, batch["state"][:, 0]], 1)).view_as(
            batch["action"]
        )  # [B, STEPS, joints]
        # Steps past the end of an episode, and clips that fill the last batch, teach nothing.
        counts = ~batch["action_is_pad"] & ~batch["repeat"][:, None]
        loss = (guess - batch["action"]).square()[counts].mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    print(f"epoch {epoch}: {len(losses)} steps, mean loss {sum(losses) / len(losses):.4f}")
