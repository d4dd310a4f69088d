"""The same loader under the Trainer of transformers, with evaluation.

python examples/train_trainer.py
"""

import torch
from toy import BUCKETS, Denoiser, arguments, record, sample_videos
from transformers import Trainer, TrainingArguments

from clipfeed import Dataset, TrainerMixin, VideoLoader

args = arguments("trainer")
training, validation = (
    VideoLoader(part, **BUCKETS, layout="CTHW", dtype=torch.float32)
    for part in Dataset(args.data or sample_videos(args.output)).split(0.2)
)


class VideoTrainer(TrainerMixin, Trainer):
    def compute_loss(self, model, batch, **_):
        loss = model(batch["video"]).mean()
        if model.training:
            record(
                args.output, self.args.process_index, training.epoch, self.state.global_step + 1, batch, loss
            )
        return loss


settings = TrainingArguments(
    str(args.output), num_train_epochs=args.epochs, learning_rate=1e-2, eval_strategy="epoch", use_cpu=True
)
VideoTrainer(Denoiser(), settings, train_dataset=training, eval_dataset=validation).train()
