"""The same loader under Lightning, on two CPU processes.

torchrun --nproc-per-node 2 examples/train_lightning.py
"""

import lightning
import torch
from toy import BUCKETS, Denoiser, arguments, record, sample_videos

from clipfeed import VideoLoader

args = arguments("lightning")
# It may be made before Lightning starts the ranks. Lightning adds no sampler to it, and checkpoints it.
loader = VideoLoader(args.data or sample_videos(args.output), **BUCKETS, layout="CTHW", dtype=torch.float32)


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.denoiser = Denoiser()

    def training_step(self, batch):
        loss = self.denoiser(batch["video"]).mean()
        record(args.output, self.global_rank, loader.epoch, self.global_step + 1, batch, loss)
        return loss

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=1e-2)


trainer = lightning.Trainer(
    accelerator="cpu",
    devices=2,
    strategy="ddp",
    max_epochs=args.epochs,
    default_root_dir=args.output,
    logger=False,
)
trainer.fit(Model(), loader)
