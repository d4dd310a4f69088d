"""Pre-trains on packs of clips at their own sizes, with variable-length attention, for a number of steps.

python examples/train_packed.py
"""

import torch
from toy import arguments, sample_videos

from clipfeed import VideoLoader, bucket_lengths

PATCH, WIDTH = 16, 32

args = arguments("packed")
loader = VideoLoader(
    args.data or sample_videos(args.output),
    max_pixels=64 * 64,
    frames=bucket_lengths(17),
    token_strides=(1, PATCH, PATCH),
    pack=True,
    max_tokens=512,
    dtype=torch.float32,
)


def patches(clip):
    """From [T, 3, H, W] to a row for each token."""
    return torch.nn.functional.unfold(clip, PATCH, stride=PATCH).transpose(1, 2).flatten(0, 1)


def attend(query, key, value, cu_seqlens):
    """On a GPU, give the same four to a kernel such as FlashAttention's `flash_attn_varlen_func`."""
    lengths = cu_seqlens.diff().tolist()
    clips = zip(query.split(lengths), key.split(lengths), value.split(lengths), strict=True)
    return torch.cat([torch.nn.functional.scaled_dot_product_attention(*clip) for clip in clips])


torch.manual_seed(0)
embed, unembed = torch.nn.Linear(3 * PATCH**2, 3 * WIDTH), torch.nn.Linear(WIDTH, 3 * PATCH**2)
optimizer = torch.optim.Adam([*embed.parameters(), *unembed.parameters()], lr=1e-3)


def model(clips, cu_seqlens):
    tokens = torch.cat([patches(clip) for clip in clips])
    return tokens, unembed(attend(*embed(tokens).chunk(3, 1), cu_seqlens))


for step, batch in enumerate(loader.steps(args.epochs * len(loader))):
    tokens, guess = model(batch["video"], batch["cu_seqlens"])
    loss = (guess - tokens).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step}: {len(batch['key'])} clips, {len(tokens)} tokens, loss {loss.item():.4f}")

# No clip attends to another: only a clip's own pixels have a gradient from its output.
batch = max(loader, key=lambda batch: len(batch["key"]))
clips = [clip.clone().requires_grad_() for clip in batch["video"]]
for i, output in enumerate(model(clips, batch["cu_seqlens"])[1].split(batch["cu_seqlens"].diff().tolist())):
    gradients = torch.autograd.grad(output.sum(), clips, retain_graph=True)
    assert [j for j, gradient in enumerate(gradients) if gradient.any()] == [i]
print(f"each of {len(clips)} clips sees only itself")
