"""What becomes of stored states when the planner gains an option."""

from dataclasses import dataclass

import pytest

from clipfeed import build_index
from clipfeed.index.view import IndexView
from clipfeed.options import option
from clipfeed.plan import state as stored_state
from clipfeed.plan.mixing import Mixture
from clipfeed.plan.options import PlanOptions
from clipfeed.plan.planner import Planner


def test_a_new_option_is_stored_only_when_it_is_used(data, monkeypatch):
    @dataclass(kw_only=True)
    class Later(PlanOptions):
        novelty: int = option(3, "")

    def states(options):
        view = IndexView(build_index(data))
        return stored_state.States(Mixture([Planner(view.shapes(), options)]), [view])

    old = states(PlanOptions()).write(stored_state.Position(2))
    monkeypatch.setattr(stored_state, "PlanOptions", Later)
    assert states(Later()).read(old, True, lambda: 0).epoch == 2
    with pytest.raises(ValueError, match="novelty is 4 here but the default in the state"):
        states(Later(novelty=4)).read(old, True, lambda: 0)
    with pytest.raises(ValueError, match="novelty is the default here but 4 in the state"):
        states(Later()).read(states(Later(novelty=4)).write(stored_state.Position()), True, lambda: 0)
