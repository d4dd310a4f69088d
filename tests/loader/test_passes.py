"""Nested, abandoned and resumed passes, in any order, against a model of where training stands."""

import itertools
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
    first: int
    follows: str = ""  # the pass before it, if that was a look or still running
    closed: bool = False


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
            self.last, self.held, self.over = None, False, None

        @rule()
        def begin(self):
            epoch, step = self.upcoming()
            unfinished = not self.chosen and not self.held and self.last and self.last.step < 3
            follows = ""
            if unfinished and (not self.last.closed or self.last.step - self.last.first == 1):
                follows = "look" if self.last.closed else "running"
            self.passes.append(Pass(iter(self.loader), epoch, step, step, follows))
            self.chosen = self.over = None
            self.advance(-1)

        def upcoming(self):
            if self.chosen or not (last := self.last):
                return self.chosen or (0, 0)
            if last.closed:
                is_look = last.step - last.first == 1 and not last.follows
            else:
                is_look = last.follows != "running"
            return (
                (last.epoch, last.first) if last.step < 3 and (is_look or self.held) else (last.epoch + 1, 0)
            )

        @precondition(lambda self: self.passes)
        @rule(which=st.integers(-2, 0))
        def advance(self, which):
            current = self.passes[which % len(self.passes)]
            self.last, self.held = current, False
            if current.step == 3:
                current.closed = True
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
            left = self.passes.pop(which % len(self.passes))
            left.closed = True
            left.batches.close()

        @rule(epoch=st.integers(0, 2))
        def set_epoch(self, epoch):
            self.loader.set_epoch(epoch)
            if self.at[0] == self.upcoming()[0] == epoch:
                self.held = True
            elif self.chosen and epoch == self.over:
                self.at = self.chosen = epoch, 3
            elif self.chosen and self.chosen[0] == epoch:
                self.at = self.chosen
            else:
                self.at = self.chosen = epoch, 0
                self.over = None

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
            self.over = self.at[0] if self.at[1] == 3 else None
            self.chosen = self.at = (self.at[0] + 1, 0) if self.at[1] == 3 else self.at

        @invariant()
        def the_state_is_the_position(self):
            state = self.loader.state_dict()
            assert (state["epoch"], sum(steps for _, steps in state["segments"])) == self.at
            assert self.loader.epoch == self.at[0]

        def teardown(self):
            while self.passes:
                self.abandon(0)
            self.loader = None  # hypothesis keeps its last machine

    run_state_machine_as_test(Trainer, settings=settings(max_examples=40, stateful_step_count=30))
    assert not worker_threads()


def test_a_look_after_a_loop_that_was_left_uses_nothing_up(data):
    loader = loader_of(data)
    list(itertools.islice(loader, 2))
    first = next(iter(loader))
    assert plain([first]) == plain(loader)[:1] and loader.epoch == 2
