"""Nested, abandoned and resumed passes, in any order, against a model of where training stands."""

import json
from dataclasses import dataclass
from functools import cache

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from clipfeed import build_index
from tests.loader.common import loader_of, plain, worker_threads


@dataclass
class Pass:
    batches: object
    epoch: int
    step: int


@pytest.mark.filterwarnings("ignore:.*discards the")
@pytest.mark.parametrize("num_workers", [0, 2])
def test_the_position_follows_the_pass_that_last_handed_out_a_batch(data, num_workers):
    index = build_index([data / f"0{i}.mp4" for i in (1, 3, 4, 6, 7)])

    def make(num_workers=0):
        return loader_of(index, sizes=[(4, 4)], frames=2, num_workers=num_workers)

    @cache
    def expected(epoch):
        loader = make()
        loader.set_epoch(epoch)
        return plain(loader)

    class Trainer(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.loader, self.passes, self.saved = make(num_workers), [], []
            self.at, self.chosen = (0, 0), None  # as (epoch, step)

        @rule()
        def begin(self):
            epoch, step = self.chosen or (self.at[0] + (self.at[1] == 3), 0)
            self.chosen = None
            self.passes.append(Pass(iter(self.loader), epoch, step))
            self.advance(-1)

        @precondition(lambda self: self.passes)
        @rule(which=st.integers(-2, 0))
        def advance(self, which):
            current = self.passes[which % len(self.passes)]
            if current.step == 3:
                assert next(current.batches, None) is None
                self.passes.remove(current)
                self.at = self.chosen or (current.epoch + 1, 0)
            else:
                assert plain([next(current.batches)]) == [expected(current.epoch)[current.step]]
                current.step += 1
                self.at = current.epoch, current.step

        @precondition(lambda self: self.passes)
        @rule(which=st.integers(-2, 0))
        def abandon(self, which):
            self.passes.pop(which % len(self.passes)).batches.close()

        @rule(epoch=st.integers(0, 2))
        def set_epoch(self, epoch):
            self.loader.set_epoch(epoch)
            if self.chosen and self.chosen[0] == epoch:
                self.at = self.at if self.at[0] == epoch else self.chosen
            elif self.chosen or self.at[0] != epoch or self.at[1] == 3:
                self.at = self.chosen = epoch, 0

        @rule()
        def save(self):
            self.saved.append((json.dumps(self.loader.state_dict()), self.at))

        @precondition(lambda self: self.saved)
        @rule(which=st.integers(-2, 0), anew=st.booleans())
        def resume(self, which, anew):
            state, self.at = self.saved[which % len(self.saved)]
            if anew:
                self.teardown()
                self.loader = make(num_workers)
            self.loader.load_state_dict(json.loads(state))
            self.chosen = self.at

        @invariant()
        def the_state_is_the_position(self):
            state = self.loader.state_dict()
            assert (state["epoch"], sum(steps for _, steps in state["segments"])) == self.at
            assert self.loader.epoch == self.at[0]

        def teardown(self):
            while self.passes:
                self.abandon(0)

    run_state_machine_as_test(Trainer, settings=settings(max_examples=40, stateful_step_count=30))
    assert not worker_threads()
