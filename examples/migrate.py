"""A script written for Pyramid-Flow's Bucketeer. Only the marked import has changed.

python examples/migrate.py
"""

import torch
from torch.utils.data import DataLoader

from clipfeed import Bucketeer  # was: from dataset.bucket_loader import Bucketeer

sizes = [(64, 64), (80, 48), (48, 80)]  # (width, height)
dataset = [{"video": torch.rand(3, h, w), "text": f"{w}x{h}"} for w, h in sizes * 8]
loader = DataLoader(dataset, batch_size=4, shuffle=True, collate_fn=list)

batches = Bucketeer(loader, sizes=sizes, is_infinite=True, epoch=0)
for _ in range(6):
    batch = next(batches)
    print(list(batch["video"].shape), *batch["text"])
