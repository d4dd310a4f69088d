import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clipfeed import generate_multimodal_dataset, generate_text_dataset, write_dataset_to_file
from tests.compat.requests import plain


def test_every_short_id_prints_right(isa):
    ids = np.random.default_rng(0).permutation(1_000_000).tolist()
    edges = [10**power + step for power in range(6) for step in (-1, 0)]
    requests = [
        ids,
        [id_ for a in edges for b in edges for id_ in (a, b)],
        [*ids[:21], 10**6, -(2**31), *ids[:9]],
    ]
    same = list(generate_text_dataset(requests, [1, 2, 3])) == list(plain.lines(requests, [1, 2, 3]))
    assert same  # kept apart because pytest would take minutes to show the difference


@given(
    st.lists(st.integers(0, 200_000), max_size=40)
    | st.lists(st.integers() | st.integers(-(2**31) - 2, 2**31 + 2) | st.booleans() | st.floats())
    | st.tuples(st.integers()),
    st.integers(-1, 3),
    st.text(),
)
def test_lines_are_the_json_modules(ids, lora_id, lora_dir):
    got = generate_text_dataset([ids], [5], [lora_id], {"lora_dir": lora_dir})
    assert list(got) == list(plain.lines([ids], [5], [lora_id], lora_dir))


@pytest.mark.parametrize("config", [{}, {"lora_dir": None}, {"lora_dir": Path("loras")}])
def test_default_lora_dir(config):
    assert list(generate_text_dataset([[1]], [2], [3], config)) == list(plain.lines([[1]], [2], [3]))


@pytest.mark.parametrize(("task_ids", "config"), [([3], None), (None, {})])
def test_lora_needs_both_ids_and_config(task_ids, config):
    assert list(generate_text_dataset([[1]], [2], task_ids, config)) == list(plain.lines([[1]], [2]))


def test_numpy_values_and_iterators():
    requests = iter([np.array([1, 2], np.int32), [np.int64(3)]])
    got = generate_text_dataset(requests, np.array([4, 5]), np.array([-1, 6]), {})
    assert list(got) == list(plain.lines([[1, 2], [3]], [4, 5], [-1, 6]))


def test_multimodal_file_is_utf8_with_one_line_each(tmp_path):
    path = tmp_path / "new" / "requests.jsonl"
    write_dataset_to_file(generate_multimodal_dataset(['猫\n"', ""], [[Path("a.png")], []], [1, 2]), path)
    first, second, end = path.read_bytes().decode().split("\n")
    assert first == r'{"task_id":0,"prompt":"猫\n\"","media_paths":["a.png"],"output_tokens":1}'
    assert json.loads(second)["task_id"] == 1 and end == ""


@pytest.mark.parametrize(
    ("generate", "args", "message"),
    [
        (generate_text_dataset, ([[1]], [1, 2]), "input_ids has 1, output_lens has 2"),
        (generate_text_dataset, ([[1]], [1], [], {}), "task_ids has 0"),
        (generate_text_dataset, ([[1]], [1], [1, 2]), "task_ids has 2"),
        (generate_text_dataset, ([[1]], [-1]), "negative"),
        (generate_multimodal_dataset, (["a", "b"], [[]], [1, 2]), "multimodal_image_paths has 1"),
    ],
)
def test_bad_lists_raise_at_once(generate, args, message):
    with pytest.raises(ValueError, match=message):
        generate(*args)


def test_a_failure_midway_leaves_the_old_file(tmp_path):
    path = tmp_path / "requests.jsonl"
    path.write_text("old")
    with pytest.raises(ValueError, match="longer"):
        write_dataset_to_file(generate_text_dataset(iter([[1]]), [1, 2]), path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]
