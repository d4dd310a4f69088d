import warnings
from collections import Counter

import pytest

from clipfeed import Dataset
from tests.dataset.common import FORMATS, clips_of, loader_of


def drawn(dataset, **options):
    loader = loader_of(dataset, frames=1, clips_per_video=600, batch_size=1, **options)
    return Counter(text for (text,) in clips_of(loader, "text"))


@pytest.mark.parametrize("form", FORMATS)
def test_columns_are_drawn_by_weight_and_items_evenly(listed, form):
    source = listed([{"path": "0.mp4", "caption": "usual", "Tags": ["a", "", "b"], "empty": ""}], f"m.{form}")
    dataset = Dataset(source, captions={"caption": 2, "tags": 1, "empty": 9})
    assert drawn(dataset, caption_dropout=0.25) == pytest.approx(
        {"usual": 300, "a": 75, "b": 75, "": 150}, abs=35
    )


def test_other_columns_need_no_usual_one_and_are_part_of_the_state(listed):
    def dataset(caption):
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            return Dataset(listed([{"path": "0.mp4", "dense": caption}, {"path": "1.mp4"}]), captions="dense")

    assert [row.text for row in dataset("one")] == ["one", ""]
    state = loader_of(dataset("one")).state_dict()
    with pytest.raises(ValueError, match=r"captions is .* from the same batch"):
        loader_of(dataset("two")).load_state_dict(state)
    with pytest.raises(ValueError, match="no column 'sparse'"):
        Dataset(dataset("one").index, captions=["sparse"])


def test_dropout_moves_no_window(listed):
    source = listed([{"path": f"{i}.mp4", "text": "x"} for i in range(6)])
    plain, dropped = (clips_of(loader_of(source, caption_dropout=x), "frame_indices", "text") for x in (0, 1))
    assert dropped == [(frames, "") for frames, _ in plain]
