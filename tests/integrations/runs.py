"""Runs that stop and resume under each framework. `runs.py DATA FOLDER NAME...` logs what each rank saw."""

import contextlib
import json
import os
import sys
from functools import partial
from pathlib import Path

import torch
from torch.utils.data import DataLoader

import clipfeed

EPOCHS, ACCUMULATED = 3, 2


def make_loader(data, **options):
    """Its epochs draw their buckets, and its ranks' batches differ in size."""
    buckets = {"sizes": [(16, 16), (32, 32)], "frames": 1, "bucket_weights": [1, 1], "batch_size": [3, 1]}
    return clipfeed.VideoLoader(data, **buckets | options, num_workers=1, dtype=torch.float32)


def seen(batch, optimizer):
    keys = [key for key, repeat in zip(batch["key"], batch["repeat"], strict=True) if not repeat]
    return [keys, batch["frame_indices"].tolist(), round(optimizer.param_groups[0]["lr"], 9)]


def forget_accelerate():
    """Its state is the whole process's."""
    if state := sys.modules.get("accelerate.state"):
        state.GradientState._reset_state()
        state.AcceleratorState._reset_state(reset_partial_state=True)


def stops_of(length):
    """In steps: in mid-epoch, on an epoch's last step, and twice over."""
    return [[], [length + 1], [length], [length, length + 2], [1, 2 * length]]


def with_accelerate(data, folder, stop, resume):
    """It counts as the scripts of diffusers do."""
    from accelerate import Accelerator

    accelerator, log = Accelerator(cpu=True, gradient_accumulation_steps=ACCUMULATED), []
    loader, ranks = clipfeed.for_accelerate(make_loader(data), accelerator), accelerator.num_processes
    updates = -(-len(loader) // ranks // ACCUMULATED)
    model = torch.nn.Linear(1, 1)
    optimizer = torch.optim.SGD(model.parameters(), 1)
    scheduler = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda x: max(0, 1 - x / (EPOCHS * updates * ranks))
    )
    model, optimizer, loader, scheduler = accelerator.prepare(model, optimizer, loader, scheduler)
    assert -(-len(loader) // ACCUMULATED) == updates
    if step := resume:
        accelerator.load_state(folder / str(resume))
    for epoch in range(step // updates, EPOCHS):
        skips = epoch == step // updates and epoch % 2
        for batch in (
            accelerator.skip_first_batches(loader, step % updates * ACCUMULATED) if skips else loader
        ):
            with accelerator.accumulate(model):
                log.append(seen(batch, optimizer))
                accelerator.backward(model(torch.ones(1)).sum())
                optimizer.step(), scheduler.step(), optimizer.zero_grad()
            step += accelerator.sync_gradients
            if step == stop:
                accelerator.save_state(folder / str(stop))
                accelerator.wait_for_everyone()
                return log, updates
    return log, updates


def trainer_of(data, folder, log, **arguments):
    import transformers

    class VideoTrainer(clipfeed.TrainerMixin, transformers.Trainer):
        def compute_loss(self, model, batch, **_):
            if model.training:
                log.append(seen(batch, self.optimizer))
            return model(torch.ones(1)).sum() * 0 + batch["frame_indices"].float().mean()

    options = {"num_train_epochs": EPOCHS, "gradient_accumulation_steps": ACCUMULATED, "disable_tqdm": True}
    settings = transformers.TrainingArguments(str(folder), use_cpu=True, **options | arguments)
    return VideoTrainer(
        torch.nn.Linear(1, 1), settings, train_dataset=make_loader(data), eval_dataset=make_loader(data)
    )


def with_trainer(data, folder, stop, resume):
    import transformers

    class Stop(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            if state.global_step == stop:
                control.should_save = control.should_training_stop = True

    trainer = trainer_of(data, folder, log := [], save_strategy="no", eval_strategy="steps", eval_steps=2)
    trainer.add_callback(Stop)
    trainer.train(f"{folder}/checkpoint-{resume}" if resume else None)
    trainer.accelerator.wait_for_everyone()
    return log, -(-len(trainer.train_dataset) // ACCUMULATED)


def with_lightning(data, folder, stop, resume, workers=None):
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.zeros(()))

        def training_step(self, batch):
            log.append(seen(batch, self.optimizers()))
            return self.weight * 1

        def validation_step(self, batch):
            pass

        def on_train_batch_end(self, *_):
            if self.global_step == stop:
                self.trainer.save_checkpoint(folder / f"{stop}.ckpt")
                raise Stopped

        def configure_optimizers(self):
            optimizer = torch.optim.SGD(self.parameters(), 1)
            schedulers = [torch.optim.lr_scheduler.ExponentialLR(optimizer, x) for x in (0.9, 0.5)]
            return [optimizer], [{"scheduler": schedulers[0], "interval": "step"}, schedulers[1]]

    log, ranks, loader = [], int(os.environ.get("WORLD_SIZE", 1)), make_loader(data)
    given = loader
    if workers is not None:
        parts = {"batch_sampler": loader.batch_sampler, "collate_fn": loader.collate_fn}
        given = DataLoader(loader.dataset, **parts, num_workers=workers)
    trainer = lightning.Trainer(
        accelerator="cpu", devices=ranks, strategy="ddp" if ranks > 1 else "auto", max_epochs=EPOCHS,
        logger=False, enable_checkpointing=False, enable_progress_bar=False, enable_model_summary=False,
        use_distributed_sampler=False,
    )  # fmt: skip
    with contextlib.suppress(Stopped):
        trainer.fit(
            Model(), given, make_loader(data), ckpt_path=folder / f"{resume}.ckpt" if resume else None
        )
    return log, len(loader)


class Stopped(Exception):
    pass


def metrics(data, folder):
    """Under Accelerate and the Trainer. Each rank has batches of its own size, and some are padded."""
    from accelerate import Accelerator

    accelerator, keys, frames = Accelerator(cpu=True), [], []
    for batch in accelerator.prepare(
        clipfeed.for_accelerate(make_loader(data, last_batch="pad"), accelerator)
    ):
        keys += accelerator.gather_for_metrics(batch["key"])
        frames += accelerator.gather_for_metrics({"x": batch["frame_indices"]})["x"].flatten().tolist()
    try:
        refusal = len(list(make_loader(data)))
    except ValueError as error:
        refusal = str(error)
    trainer = trainer_of(data, folder, [])
    return {
        "keys": keys,
        "frames": frames,
        "refusal": refusal,
        "losses": [trainer.evaluate()["eval_loss"] for _ in "ab"],
    }


FRAMEWORKS = {
    "accelerate": with_accelerate,
    "trainer": with_trainer,
    "lightning": with_lightning,
    "lightning with a DataLoader": partial(with_lightning, workers=1),
}


def all_runs(run, data, folder):
    whole, length = run(data, folder, -1, 0)
    logs = [whole]
    for number, stops in enumerate(stops_of(length)[1:]):
        pairs = zip([*stops, -1], [0, *stops], strict=True)
        logs.append([step for pair in pairs for step in run(data, folder / str(number), *pair)[0]])
    return logs


if __name__ == "__main__":
    data, folder, found = sys.argv[1], Path(sys.argv[2]), {}
    for name in sys.argv[3:]:
        found[name] = (
            metrics(data, folder) if name == "metrics" else all_runs(FRAMEWORKS[name], data, folder / name)
        )
    (folder / f"rank{os.environ['RANK']}.json").write_text(json.dumps(found))
