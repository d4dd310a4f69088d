import io
import multiprocessing
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader

from clipfeed._native import buckets
from clipfeed.buffers import copy_into, empty

LARGE = (4, 300, 301)
DTYPES = [torch.bool, torch.uint8, torch.bfloat16, torch.float16, torch.float32, torch.int64]


def large(value):
    return empty(LARGE, torch.float32).fill_(value)


@pytest.mark.parametrize("dtype", [*DTYPES, torch.complex64])
@pytest.mark.parametrize("shape", [(), (0, 5), (2, 3), LARGE])
def test_empty_gives_a_plain_tensor(shape, dtype):
    tensor = empty(shape, dtype)
    assert (tensor.shape, tensor.dtype, tensor.is_contiguous(), tensor._base) == (shape, dtype, True, None)
    assert tensor.untyped_storage().nbytes() == tensor.nbytes


@pytest.mark.parametrize("shape", [(2, 3), LARGE])
def test_empty_ignores_the_default_device(shape):
    with torch.device("meta"):
        assert empty(shape, torch.float32).is_cpu


@pytest.mark.parametrize(
    "refer",
    [lambda t: t, lambda t: t[1, ::2], torch.Tensor.detach, torch.Tensor.numpy, torch.Tensor.untyped_storage],
)
def test_memory_is_reused_only_when_nothing_refers_to_it(refer):
    tensor = large(1)
    address, reference = tensor.data_ptr(), refer(tensor)
    del tensor
    other = large(2)
    assert other.data_ptr() != address
    del reference
    assert large(3).data_ptr() == address


def test_the_pool_is_bounded():
    tensors = [empty((buckets.IDLE_LIMIT // 4,), torch.uint8) for _ in range(6)]
    tensors.clear()
    assert buckets.idle_bytes() == buckets.IDLE_LIMIT
    empty((buckets.IDLE_LIMIT + 1,), torch.uint8)
    assert buckets.idle_bytes() == buckets.IDLE_LIMIT


def test_pooled_tensors_can_be_saved_pickled_shared_and_trained():
    tensor, file = large(5), io.BytesIO()
    torch.save(tensor, file)
    copies = [torch.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(tensor))]
    copies.append(tensor.share_memory_())
    large(6)
    assert tensor.is_shared() and all(copy.shape == LARGE and copy.eq(5).all() for copy in copies)
    weight = large(2).mul_(2).detach_().requires_grad_()
    weight.square().sum().backward()
    assert weight.grad.eq(8).all()


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_forked_workers_use_the_pool_without_touching_the_parents_tensors():
    held, _ = large(-1), large(-2).sum()
    loader = DataLoader(range(8), None, collate_fn=large, num_workers=2, multiprocessing_context="fork")
    assert [tensor.unique().tolist() for tensor in list(loader)] == [[i] for i in range(8)]
    assert held.eq(-1).all()


def test_threads_never_share_a_buffer():
    def work(value):
        source, out = large(value), empty(LARGE, torch.float32)
        copy_into(out, source)
        return bool(out.eq(value).all())

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(work, range(60)))


def test_other_threads_run_during_a_copy():
    """The watcher can see a copy half done only if the copy does not hold the GIL."""
    source, out = torch.ones(32 << 20, dtype=torch.uint8), torch.zeros(32 << 20, dtype=torch.uint8)
    items, half_done = out.numpy(), threading.Event()

    def copy_until_seen():
        for value in range(1, 200):
            assert buckets.try_copy(out, source.fill_(value))
            if half_done.is_set():
                return

    with ThreadPoolExecutor(1) as thread:
        copying = thread.submit(copy_until_seen)
        while not copying.done():
            first, last = items[:: items.size - 1].tolist()
            if first != last:
                half_done.set()
    copying.result()
    assert half_done.is_set()


@st.composite
def strided(draw, shape, dtype):
    """A tensor of this shape with any order of axes and any steps, and the tensor that it is a view of."""
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.integers(1, 2)) for _ in shape]
    generator = torch.Generator().manual_seed(draw(st.integers(0, 99)))
    base = torch.randint(100, [shape[i] * steps[i] + 1 for i in order], generator=generator).to(dtype)

    def view(tensor):
        tensor = tensor.permute([order.index(i) for i in range(len(shape))])
        return tensor[tuple(slice(1, None, step) for step in steps)]

    return base, view


@given(st.data(), st.lists(st.integers(1, 5), max_size=5), st.sampled_from(DTYPES))
def test_the_kernel_copies_any_strides_and_writes_nothing_else(data, shape, dtype):
    (out, out_view), (source, source_view) = (data.draw(strided(shape, dtype)) for _ in range(2))
    expected = out.clone()
    out_view(expected).copy_(source_view(source))
    assert buckets.try_copy(out_view(out), source_view(source))
    assert torch.equal(out, expected)


@pytest.mark.parametrize("rows,run", [(1, 3_000_001), (130, 16_384 + 67), (2100, 1025), (3000, 777)])
def test_large_misaligned_copies(isa, rows, run):
    source = torch.randint(1, 256, (rows, run + 5), dtype=torch.uint8)[:, 5:]
    out = torch.zeros(rows, run + 4, dtype=torch.uint8)
    assert buckets.try_copy(out[:, 3:-1], source)
    assert torch.equal(out, torch.nn.functional.pad(source, (3, 1)))


@pytest.mark.parametrize(
    "source",
    [
        torch.rand(300, 200).T,
        torch.rand(1, 300).expand(200, 300),
        torch.rand(300),
        torch.rand(200, 300).double(),
        torch.randint(9, (200, 300), dtype=torch.int32),
        torch.rand(200, 300, dtype=torch.complex64).conj().imag,
        torch.rand(200, 300, requires_grad=True),
    ],
    ids=["transposed", "expanded", "broadcast", "wider", "integer", "negated", "autograd"],
)
def test_copy_into_means_what_copy_means(source):
    out = torch.zeros(200, 300)
    copy_into(out, source)
    assert torch.equal(out, torch.zeros(200, 300).copy_(source)) and out.requires_grad == source.requires_grad


def test_copy_into_refuses_what_torch_refuses():
    row = torch.arange(9.0)
    for out, source in [(row[1:], row[:-1]), (torch.zeros(8), row), (torch.zeros(1).expand(9), row)]:
        with pytest.raises(RuntimeError):
            copy_into(out, source)


def test_autograd_notices_a_copy_into_a_saved_tensor():
    saved = torch.ones(3)
    loss = (torch.ones(3, requires_grad=True) * saved).sum()
    copy_into(saved, torch.zeros(3))
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_copy_into_an_inference_tensor():
    with torch.inference_mode():
        out = empty(LARGE, torch.float32)
        copy_into(out, large(4))
    assert out.eq(4).all()


def test_releases_of_torch_without_the_dlpack_exchange_api():
    script = """
import torch
torch.Tensor.__dlpack_c_exchange_api__ = None
from clipfeed import Bucketeer
from clipfeed._native import buckets
source, out = torch.rand(3, 90, 80).bfloat16()[1:].mT, torch.zeros(2, 80, 90).bfloat16()
assert buckets.try_copy(out, source) and torch.equal(out, source)
assert not buckets.try_copy(out, source.to_sparse())
loader = torch.utils.data.DataLoader([{"video": source}] * 4, 4, collate_fn=list)
assert torch.equal(next(Bucketeer(loader, [(90, 80)]))["video"], torch.stack([source] * 4))
"""
    subprocess.run([sys.executable, "-c", script], check=True)
