"""The parser of cells that are spelt as Python or JSON spell them."""

import json
from contextlib import suppress
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clipfeed import Dataset, literals
from tests.media import write_video

plain = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
values = st.recursive(
    plain, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=3)
)


@given(st.lists(values, max_size=5), st.sampled_from([repr, json.dumps]))
def test_it_reads_what_python_and_json_write(items, spell):
    text = spell(items)
    assert literals.parse(text) == items
    assert [literals.parse(text[a:b]) for a, b in pairwise(literals.item_starts(text))] == items


def test_and_what_numpy_writes():
    assert literals.parse(str(np.array([["a", "it's"], ["c", "d"]]))) == [["a", "it's"], ["c", "d"]]


@given(st.text("[](){},:'\"\\ 01.-xuNone"))
def test_any_text_is_a_value_or_a_value_error(text):
    with suppress(ValueError):
        assert isinstance(literals.parse(text), list | dict | str | int | float | None)


@pytest.mark.parametrize(
    "text", ["[...]", "[0x10]", "[None]", "[1]", "[music]", "[a] b [c]", "[" * 900 + "]" * 900]
)
def test_a_caption_in_brackets_stays_text(tmp_path, text):
    rows = [{"path": str(write_video(tmp_path / "a.mp4", 2)), "speech": x} for x in (text, "['a', None]")]
    assert [row.text for row in Dataset(rows, captions="speech")] == [text, "a"]
