import itertools
import math
import os

import pytest
import torch

from clipfeed import TrainProgress
from clipfeed.compat import progress


@pytest.fixture(autouse=True)
def no_launcher_and_a_steady_clock(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(progress, "perf_counter", itertools.count(step=2).__next__)


def make(**options):
    defaults = {"rank": 0, "world_size": 1, "enabled": True, "show_all_ranks": False, "smooth_window": 2}
    return TrainProgress(max_steps=100, start_step=10, description="Train", **defaults | options)


@pytest.fixture
def screen(capsys):
    """What a bar shows now; writing a line makes it redraw."""

    def show(bar):
        capsys.readouterr()
        bar.write("")
        return capsys.readouterr().err

    return show


def test_the_text_of_the_bar(screen):
    with make(world_size=4) as bar:
        bar.update(20)
        bar.update(15)
        bar.log(step=20, epoch=1, epoch_step=20, epoch_total=80, metrics={"loss": 4}, global_batch_size=8)
        text = screen(bar)
        assert "Train [rank 1/4]:" in text and " 20/100 " in text
        assert "epoch=1, epoch_step=20/80, epoch%=25.0%, it/s=5.00, samples/s=40.0, loss=4.0000]" in text
        bar.log(step=20, epoch=2, metrics={})
        assert ", epoch=2]" in screen(bar)


@pytest.mark.parametrize(
    "name,value,text",
    [
        ("LR", 0.01, "1.00e-02"),
        ("x", 0, "0.0000"),
        ("x", 0.001, "0.0010"),
        ("x", -0.0009, "-9.00e-04"),
        ("x", 999.5, "999.5000"),
        ("x", -1000, "-1.00e+03"),
    ],
)
def test_formats(screen, name, value, text):
    with make() as bar:
        bar.log(step=11, epoch=0, metrics={name: value})
        assert f"{name}={text}]" in screen(bar)


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_bad_value_shows_once_and_stays_out_of_the_window(screen, bad):
    with make() as bar:
        for loss, text in [(4, "4.0000"), (bad, str(bad)), (2, "3.0000"), (1, "1.5000")]:
            bar.log(step=11, epoch=0, metrics={"loss": loss})
            assert f"loss={text}]" in screen(bar)


@pytest.mark.filterwarnings("error")
def test_scalar_tensors(screen):
    with make() as bar:
        step, loss = torch.tensor(30), torch.ones((), requires_grad=True) / 4
        bar.update(step)
        bar.log(step=step, epoch=0, metrics={"loss": loss, "norm": torch.tensor([2.0]).bfloat16()})
        assert " 30/100 " in screen(bar) and "loss=0.2500, norm=2.0000]" in screen(bar)


@pytest.mark.parametrize("options", [{"enabled": False}, {"rank": 1, "world_size": 2}])
def test_a_hidden_bar_still_writes(capsys, options):
    with make(**options) as bar:
        bar.update(50)
        bar.log(step=50, epoch=0, metrics={"loss": 1})
        bar.write("saved")
    assert tuple(capsys.readouterr()) == ("saved\n", "")


@pytest.mark.parametrize(
    "environment,line",
    [
        ({}, 9),
        ({"LOCAL_RANK": "1", "SLURM_LOCALID": "0"}, 1),
        ({"LOCAL_RANK": "-1", "SLURM_LOCALID": "2"}, 2),
    ],
)
def test_bars_are_placed_by_local_rank(capsys, environment, line):
    os.environ.update(environment)
    with make(rank=9, world_size=16, show_all_ranks=True):
        assert capsys.readouterr().err.startswith("\n" * line + "\rTrain [rank 10/16]")


def test_leaving_the_context_closes_the_bar_and_lets_errors_through(screen):
    with pytest.raises(KeyError), make() as bar:
        assert "Train" in screen(bar)
        raise KeyError
    assert "Train" not in screen(bar)
