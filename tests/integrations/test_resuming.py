"""A run that is stopped and resumed sees the samples and learning rates of one that never stopped."""

import json
import sys
from pathlib import Path

import pytest
import torch

from clipfeed import ClipfeedError, Dataset, TrainerMixin, for_accelerate
from tests.integrations import runs
from tests.launch import run

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX interface names"),
]


@pytest.fixture(scope="module")
def on_two_ranks(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    names = ["lightning", "lightning with a DataLoader", "accelerate", "trainer", "metrics"]
    run(Path(runs.__file__), data, folder, *names, ranks=2)
    return folder, [json.loads((folder / f"rank{rank}.json").read_text()) for rank in range(2)]


def keys_in(*logs):
    return sorted(key for log in logs for keys, *_ in log for key in keys)


@pytest.mark.parametrize("framework", runs.FRAMEWORKS)
def test_on_two_ranks(on_two_ranks, data, framework):
    logs = [rank[framework] for rank in on_two_ranks[1]]
    assert keys_in(*(whole for whole, *_ in logs)) == sorted([row.key for row in Dataset(data)] * runs.EPOCHS)
    for whole, *resumed in logs:
        assert resumed == [whole] * 4
        assert 0 < whole[-1][-1] < whole[0][-1] / 4


@pytest.mark.parametrize("framework", ["lightning", "lightning with a DataLoader"])
@pytest.mark.parametrize("at_the_end", [False, True])
def test_lightning_finishes_the_epoch_on_fewer_ranks(on_two_ranks, data, framework, at_the_end):
    folder, ranks = on_two_ranks
    length = len(ranks[0][framework][0]) // runs.EPOCHS
    stop = length + (not at_the_end)
    rest, _ = runs.FRAMEWORKS[framework](data, folder / framework / str(int(at_the_end)), -1, stop)
    begun = [rank[framework][0][:stop] for rank in ranks]
    assert keys_in(rest, *begun) == sorted([row.key for row in Dataset(data)] * runs.EPOCHS)
    assert rest[-1][-1] == pytest.approx(0.5 ** (runs.EPOCHS - 1) * 0.9 ** (stop + len(rest) - 1), 1e-4)


MORE_RANKS = """
import json, os, sys
from pathlib import Path

sys.path.insert(0, sys.argv[1])
import runs

data, folder, stop = sys.argv[2], Path(sys.argv[3]), int(sys.argv[4])
(folder / f"{os.environ['RANK']}.json").write_text(json.dumps(runs.with_lightning(data, folder, -1, stop)[0]))
"""


def test_lightning_finishes_the_epoch_on_more_ranks(data, tmp_path):
    begun, _ = runs.with_lightning(data, tmp_path, 6, 0)
    (tmp_path / "more.py").write_text(MORE_RANKS)
    run(tmp_path / "more.py", Path(runs.__file__).parent, data, tmp_path, 6, ranks=2)
    rest = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)]
    assert keys_in(begun, *rest) == sorted([row.key for row in Dataset(data)] * runs.EPOCHS)


def test_metrics_have_each_clip_once(on_two_ranks, data):
    batches = list(runs.make_loader(data))
    frames = {
        key: x.item()
        for batch in batches
        for key, x in zip(batch["key"], batch["frame_indices"], strict=True)
    }
    for found in (rank["metrics"] for rank in on_two_ranks[1]):
        assert sorted(zip(found["keys"], found["frames"], strict=True)) == sorted(frames.items())
        assert found["losses"] == pytest.approx([sum(frames.values()) / len(frames)] * 2)
        assert "clipfeed.for_accelerate(loader, accelerator)" in found["refusal"]


@pytest.fixture
def accelerator():
    from accelerate import Accelerator

    yield Accelerator(cpu=True)
    runs.forget_accelerate()


def test_what_cannot_be_right_says_what_to_write(data, accelerator):
    from accelerate import skip_first_batches

    wrapped = for_accelerate(runs.make_loader(data), accelerator)
    with pytest.raises(ClipfeedError, match=r"accelerator\.prepare"):
        next(iter(wrapped))
    for loader in (runs.make_loader(data), wrapped):
        with pytest.raises(ValueError, match=r"TrainerMixin.*accelerator\.skip_first_batches"):
            skip_first_batches(loader, 2)


def test_deepspeed_finds_a_batch_size(data, accelerator, monkeypatch):
    loader = runs.make_loader(data, batch_size=[3, 2])
    assert for_accelerate(loader, accelerator).batch_size == 2
    monkeypatch.delitem(sys.modules, "accelerate.state")
    assert loader.batch_sampler.batch_size == 2


def test_the_trainer_resumes_by_its_count_from_a_checkpoint_without_the_loader(data, tmp_path, accelerator):
    whole, length = runs.with_trainer(data, tmp_path, -1, 0)
    begun, _ = runs.with_trainer(data, tmp_path, stop := length + 1, 0)
    state = json.loads((path := tmp_path / f"checkpoint-{stop}/trainer_state.json").read_text())
    del state["stateful_callbacks"]["clipfeed"]
    path.write_text(json.dumps(state))
    assert begun + runs.with_trainer(data, tmp_path, -1, stop)[0] == whole


def test_the_trainers_own_loss_gets_what_the_model_takes(data, tmp_path, accelerator):
    from transformers import Trainer, TrainingArguments

    class Model(torch.nn.Linear):
        def forward(self, video, labels):
            logits = super().forward(video.mean((1, 3, 4)))
            return {"loss": torch.nn.functional.cross_entropy(logits, labels), "logits": logits}

    def labelled(sample, generator):
        return sample | {"labels": torch.tensor(int(sample["key"] < "05"))}

    loaders = {name: runs.make_loader(data, transform=labelled) for name in ("train_dataset", "eval_dataset")}
    trainer = type("VideoTrainer", (TrainerMixin, Trainer), {})(
        Model(3, 2),
        TrainingArguments(str(tmp_path), use_cpu=True, max_steps=2),
        **loaders,
        compute_metrics=lambda found: {"ones": found.label_ids.sum(), "rows": len(found.predictions)},
    )
    trainer.train()
    assert (
        trainer.evaluate()["eval_ones"],
        trainer.predict(loaders["eval_dataset"]).metrics["test_rows"],
    ) == (5, 14)
