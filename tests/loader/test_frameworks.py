"""What training frameworks and launchers do to a loader. tests/test_examples.py has the real ranks."""

import pickle

import pytest
import torch
from torch.utils.data import DataLoader

from tests.loader.common import fresh_clips, loader_of, of_first_release, plain


def prepared(loader, process, processes):
    from accelerate.data_loader import prepare_data_loader

    adapter = DataLoader(loader.dataset, batch_sampler=loader.batch_sampler, collate_fn=loader.collate_fn)
    return prepare_data_loader(adapter, num_processes=processes, process_index=process)


def test_accelerate_may_not_shard_a_ranks_share_again(data):
    with pytest.raises(ValueError, match="already this rank's share"):
        prepared(loader_of(data, rank=0, world_size=2), 0, 2)


def test_accelerate_may_shard_a_loader_of_the_whole_dataset(data):
    shares = [fresh_clips(prepared(loader_of(data, rank=0, world_size=1), rank, 2)) for rank in range(2)]
    assert set(shares[0]) | set(shares[1]) == set(fresh_clips(loader_of(data))) != set(shares[0])


def test_a_wrapper_that_winds_a_restored_epoch_back_is_warned_of(data):
    loader, resumed = loader_of(data), loader_of(data)
    loader.set_epoch(3)
    batches = plain(loader)
    resumed.load_state_dict(loader.state_dict(consumed=2))
    with pytest.warns(UserWarning, match=r"set_epoch\(0\) discards the position restored in epoch 3"):
        next(iter(prepared(resumed, 0, 1)))

    resumed.load_state_dict(loader.state_dict(consumed=2))
    wrapper = prepared(resumed, 0, 1)
    wrapper.set_epoch(resumed.epoch)
    assert plain(wrapper) == batches[2:]


def test_a_loader_in_use_can_be_sent_to_a_spawned_rank(data):
    loader = loader_of(data)
    assert len(pickle.loads(pickle.dumps(loader))) == len(loader)
    batches = iter(loader)
    next(batches)
    copy = pickle.loads(pickle.dumps(loader))
    assert copy.state_dict() == loader.state_dict() and plain(copy) == plain(batches)


def fit(loader, folder, checkpoint=None, **options):
    """The batches that Lightning trains on."""
    import lightning

    trained = []

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.zeros(()))

        def train_dataloader(self):
            return loader

        def training_step(self, batch):
            trained.extend(plain([batch]))
            return self.weight * 1

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters())

    trainer = lightning.Trainer(accelerator="cpu", logger=False, default_root_dir=folder, **options)
    trainer.fit(Model(), ckpt_path=checkpoint)
    return trained


@pytest.mark.parametrize("stop", [3, "at the epoch's end"])
def test_lightning_resumes_from_its_own_checkpoint(data, tmp_path, stop):
    from lightning.pytorch.callbacks import ModelCheckpoint

    loader = loader_of(data)
    stop = stop if isinstance(stop, int) else len(loader)
    saver = ModelCheckpoint(tmp_path, every_n_train_steps=stop)
    trained = fit(loader_of(data), tmp_path, max_steps=stop, callbacks=[saver])
    trained += fit(loader_of(data), tmp_path, saver.best_model_path, max_epochs=2)
    assert trained == plain(loader) + plain(loader)


@pytest.mark.parametrize("workers", [None, 0, 2])
def test_lightning_resumes_from_the_checkpoint_that_it_writes_after_an_epoch(data, tmp_path, workers):
    def make():
        loader = loader_of(data)
        parts = {"batch_sampler": loader.batch_sampler, "collate_fn": loader.collate_fn}
        return loader if workers is None else DataLoader(loader.dataset, **parts, num_workers=workers)

    loader, trained, checkpoint = loader_of(data), [], None
    for epochs in (1, 2, 4):
        trained += fit(make(), tmp_path / str(epochs), checkpoint, max_epochs=epochs)
        (checkpoint,) = (tmp_path / f"{epochs}/checkpoints").iterdir()
    assert trained == [batch for _ in range(4) for batch in plain(loader)]


def test_lightning_trains_on_all_of_each_epoch_that_draws_its_buckets(data, tmp_path):
    loader, other = (loader_of(data, bucket_weights=[1] * 6) for _ in range(2))
    assert fit(loader, tmp_path, max_epochs=5) == [batch for _ in range(5) for batch in plain(other)]


def through_a_distributed_checkpoint(saved, resumed, folder, partial=False):
    import torch.distributed.checkpoint as dcp

    dcp.save({"loader": saved}, checkpoint_id=folder, no_dist=True)
    planner = dcp.DefaultLoadPlanner(allow_partial_load=partial)
    dcp.load({"loader": resumed}, checkpoint_id=folder, planner=planner, no_dist=True)
    return resumed


def test_a_distributed_checkpoint_restores_the_position(data, tmp_path):
    loader = loader_of(data)
    loader.set_epoch(2)
    batches = iter(loader)
    next(batches)
    assert plain(through_a_distributed_checkpoint(loader, loader_of(data), tmp_path)) == plain(batches)


def test_a_distributed_checkpoint_does_not_hide_an_option_that_is_no_longer_given(data, tmp_path):
    with pytest.raises(ValueError, match="saved with options that are not given here"):
        through_a_distributed_checkpoint(loader_of(data, caption_dropout=0.5), loader_of(data), tmp_path)


def test_a_distributed_checkpoint_of_the_first_release_loads_in_part(data, tmp_path):
    loader = loader_of(data)
    batches = iter(loader)
    next(batches)
    state = of_first_release(loader.state_dict())
    assert plain(through_a_distributed_checkpoint(state, loader_of(data), tmp_path, True)) == plain(batches)


def test_accelerate_syncs_accumulated_gradients_when_an_epoch_ends(data):
    from accelerate import Accelerator
    from accelerate.state import AcceleratorState, GradientState

    accelerator, loader, synced = Accelerator(cpu=True, gradient_accumulation_steps=3), loader_of(data), []
    try:
        held = iter(loader)
        for _ in range(len(loader)):  # a pass that is left at its last batch must not leave its mark
            next(held)
        for _ in (1, 2):
            for step, _ in enumerate(accelerator.prepare(loader), 1):
                with accelerator.accumulate():
                    synced += [step] * accelerator.sync_gradients
        assert len(loader) == 8 and synced == [3, 6, 8] * 2
    finally:
        held.close()
        GradientState._reset_state()
        AcceleratorState._reset_state(reset_partial_state=True)
