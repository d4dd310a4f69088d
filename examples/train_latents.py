"""Trains on stored VAE latents, conditioned on their text embeddings.

python examples/train_latents.py
"""

import torch
from toy import Denoiser, arguments, record

from clipfeed import VideoLoader

CHANNELS, TEXT_WIDTH = 4, 16


def sample_latents(output):
    """Twenty files of two sizes and several lengths, each with its latent and its prompt's embedding."""
    folder = output / "latents"
    folder.mkdir(exist_ok=True)
    for i in range(20):
        tensors = {
            "latent": torch.full((CHANNELS, 3 + i % 7, *[(6, 10), (10, 6)][i % 2]), i / 20).half(),
            "prompt_embed": torch.full((8, TEXT_WIDTH), i / 20).bfloat16(),
            "prompt_attention_mask": torch.arange(8) <= i % 8,
        }
        torch.save(tensors, folder / f"{i:02}.pt")
    return folder


args = arguments("latents")
# Latents keep their own size. Of each file, only the first 3 or 5 frames are read: with a causal VAE, a
# window from the middle would not be the latent of any video.
loader = VideoLoader(args.data or sample_latents(args.output), frames=[3, 5], batch_size=2)
model, project = Denoiser(CHANNELS), torch.nn.Linear(TEXT_WIDTH, CHANNELS)
optimizer = torch.optim.Adam([*model.parameters(), *project.parameters()], lr=1e-2)

step = 0
for epoch in range(args.epochs):
    for batch in loader:
        embeds, mask = batch["text"]["prompt_embeds"], batch["text"]["prompt_attention_mask"][..., None]
        prompt = (embeds.float() * mask).sum(1) / mask.sum(1)
        loss = model(batch["video"].float(), project(prompt)[..., None, None, None]).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        step += 1
        record(args.output, 0, epoch, step, batch, loss)
    print(f"epoch {epoch}: latents {list(batch['video'].shape)}, text {list(embeds.shape)}, loss {loss:.4f}")
