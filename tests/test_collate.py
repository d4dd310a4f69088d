import pytest
import torch

from clipfeed import ClipfeedError, buffers
from clipfeed.collate import CONCATENATE, STACK, gather_embeddings


def collate_latents(samples, pin_memory=None):
    return gather_embeddings(CONCATENATE.collate(samples, pin_memory))


# Small batches are joined by torch, medium ones by the kernel, and large ones stream into pooled memory.
widths = pytest.mark.parametrize("width", [3, 1001, 40_001])
joins = pytest.mark.parametrize("collator,join", [(STACK, torch.stack), (CONCATENATE, torch.cat)])


class Tagged(torch.Tensor):
    pass


def embedded(width=8):
    return {
        "video": torch.rand(1, 2, 3, 4, width),
        "prompt_embed": torch.rand(1, 8, width).bfloat16(),
        "prompt_attention_mask": torch.randint(2, (1, 8)),
        "pooled_prompt_embed": torch.rand(1, 6).bfloat16(),
        "identifier": "video",
    }


@pytest.fixture
def allocations(monkeypatch):
    """The pin_memory argument of each torch.empty call, which then allocates ordinary memory."""
    calls, empty = [], torch.empty

    def record(*args, pin_memory=False, **options):
        calls.append((tensor := empty(*args, **options), pin_memory))
        return tensor

    monkeypatch.setattr(torch, "empty", record)
    return calls


@widths
@joins
@pytest.mark.parametrize("dtype", [torch.uint8, torch.bfloat16, torch.float32, torch.int64, torch.bool])
def test_tensors_of_any_layout_are_joined_as_torch_joins_them(isa, collator, join, width, dtype):
    def values(*shape):
        return torch.randint(3, shape).to(dtype)

    parts = [values(2, 3, width), values(2, 5, width)[:, 1:4], values(width, 3, 2).permute(2, 1, 0)]
    parts.append(values(1, 1, width).expand(2, 3, width))
    joined = collator.collate([{"x": part} for part in parts], None)["x"]
    assert joined.dtype == dtype and torch.equal(joined, join(parts))


@widths
@joins
@pytest.mark.parametrize("place", [0, 1])
@pytest.mark.parametrize(
    "unusual",
    [
        torch.Tensor.double,
        torch.Tensor.int,
        torch.Tensor.requires_grad_,
        torch._neg_view,
        lambda x: torch.complex(x, x).conj(),
        lambda x: x.as_subclass(Tagged),
    ],
)
def test_what_is_more_than_bytes_is_left_to_torch(collator, join, width, place, unusual):
    parts = [torch.rand(2, 3, width) * 9 for _ in range(2)]
    parts[place] = unusual(parts[place])
    got, want = collator.collate([{"x": part} for part in parts], None)["x"], join(parts)
    assert (type(got), got.dtype, got.requires_grad) == (type(want), want.dtype, want.requires_grad)
    assert torch.equal(got, want)


@joins
@pytest.mark.parametrize(
    "part",
    [torch.empty(0, 4), torch.eye(99).to_sparse(), torch.ones([3] * 9)],
    ids=["empty", "sparse", "nine axes"],
)
def test_tensors_that_the_kernel_cannot_describe(collator, join, part):
    got, want = collator.collate([{"x": part}] * 2, None)["x"], join([part] * 2)
    assert (got.shape, got.device, got.layout) == (want.shape, want.device, want.layout)


@widths
def test_concatenated_parts_may_differ_in_length(width):
    parts = [torch.rand(rows, 5, width) for rows in (2, 1, 3)]
    assert torch.equal(collate_latents([{"x": part} for part in parts])["x"], torch.cat(parts))


def test_embeddings_move_under_text():
    samples = [embedded(), dict(reversed(embedded().items()))]
    batch = collate_latents(samples)
    assert list(batch) == ["video", "identifier", "text"] and batch["identifier"] == ["video", "video"]
    assert list(batch["text"]) == ["prompt_embeds", "prompt_attention_mask", "pooled_prompt_embeds"]
    for name, tensor in batch["text"].items():
        assert torch.equal(tensor, torch.cat([sample[name.removesuffix("s")] for sample in samples]))


def test_embeddings_are_copied_once_into_pooled_memory():
    address = buffers.empty((2, 8, 20_000), torch.bfloat16).data_ptr()
    assert collate_latents([embedded(20_000)] * 2)["text"]["prompt_embeds"].data_ptr() == address


def test_an_incomplete_set_of_embeddings_is_named():
    sample = embedded()
    del sample["pooled_prompt_embed"]
    with pytest.raises(ClipfeedError, match="also need 'pooled_prompt_embed'"):
        collate_latents([sample])


@pytest.mark.parametrize("keys", [("ab", "a"), ("a", "ab"), ("ab", "ac")])
def test_mixed_keys_are_named(keys):
    with pytest.raises(ClipfeedError, match="only some samples of one batch have 'b'"):
        collate_latents([dict.fromkeys(names) for names in keys])


@widths
@joins
@pytest.mark.parametrize("other,seen", [(torch.zeros(1, 2, 7), r"shape \[1, 2, 7\]"), (None, "NoneType")])
def test_mixed_shapes_are_named(collator, join, width, other, seen):
    with pytest.raises(ClipfeedError, match=rf"'mask' .* shape \[1, 9, {width}\], {seen}"):
        collator.collate([{"mask": torch.zeros(1, 9, width)}, {"mask": other}], None)


def test_no_samples():
    with pytest.raises(ValueError, match="no samples"):
        collate_latents([])


@widths
@pytest.mark.parametrize("inputs,override", [(True, None), (False, None), (True, False), (False, True)])
def test_pinned_batches_are_asked_of_torchs_allocator(monkeypatch, allocations, width, inputs, override):
    monkeypatch.setattr(torch.Tensor, "is_pinned", lambda self: inputs)
    samples = [embedded(width), embedded(width)]
    batch = collate_latents(samples, pin_memory=override)
    tensors = [batch["video"], *batch["text"].values()]
    pinned = [id(tensor) for tensor, pin_memory in allocations if pin_memory]
    assert pinned == (list(map(id, tensors)) if (inputs if override is None else override) else [])
    assert torch.equal(batch["video"], torch.cat([sample["video"] for sample in samples]))


def test_promoted_batches_stay_pinned(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_pinned", lambda self: True)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda self: ("pinned", self.dtype))
    batch = collate_latents([{"x": torch.ones(1).half()}, {"x": torch.ones(1)}])
    assert batch == {"x": ("pinned", torch.float32)}
