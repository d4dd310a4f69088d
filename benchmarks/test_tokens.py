"""Request datasets against plain Python and NumPy: 1,000 requests of 2,048 tokens, on one core."""

import os
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

import clipfeed
from clipfeed.compat.requests.distributions import normal_lengths
from clipfeed.compat.requests.stream import RequestStream
from clipfeed.storage.atomic import atomic_write
from tests.compat.requests import plain

COUNT, LENGTH, OUTPUT_LENGTH, SEED = 1000, 2048, 128, 420
LENGTHS = [LENGTH] * COUNT
VOCABULARIES = {"llama2": (32000, [2]), "gpt2": (50257, [50256]), "qwen2": (151643, [151645])}


@pytest.mark.parametrize("vocabulary", VOCABULARIES)
@pytest.mark.parametrize("timed", ["call", "call_and_free"])
def test_gen_random_tokens(race, one_core, vocabulary, timed):
    tokenizer, results = plain.FakeTokenizer(*VOCABULARIES[vocabulary]), []
    take = results.append if timed == "call" else len

    def ours():
        return clipfeed.gen_random_tokens(LENGTHS, tokenizer, SEED)

    def python():
        return plain.draw_tokens(LENGTHS, *VOCABULARIES[vocabulary], SEED)[0]

    assert ours() == python()
    contenders = {"gen_random_tokens": lambda: take(ours()), "plain Python": lambda: take(python())}
    if timed == "call":
        contenders["(freeing both results)"] = results.clear
    race(contenders, rounds=5)


def write_streamed(path):
    lengths = partial(normal_lengths, LENGTH, 0), partial(normal_lengths, OUTPUT_LENGTH, 0)
    with atomic_write(path, durable=False) as file:
        RequestStream(COUNT, *lengths, SEED, *VOCABULARIES["gpt2"]).write(file)


def write_through_lists(path):
    requests = clipfeed.gen_random_tokens(LENGTHS, plain.FakeTokenizer(*VOCABULARIES["gpt2"]), SEED)
    clipfeed.write_dataset_to_file(clipfeed.generate_text_dataset(requests, [OUTPUT_LENGTH] * COUNT), path)


def write_plainly(path):
    requests, _ = plain.draw_tokens(LENGTHS, *VOCABULARIES["gpt2"], SEED)
    with path.open("w") as file:
        file.writelines(f"{line}\n" for line in plain.lines(requests, [OUTPUT_LENGTH] * COUNT))


@pytest.mark.parametrize("write", [write_streamed, write_through_lists])
def test_lengths_to_file(race, one_core, tmp_path, write):
    mine, theirs = tmp_path / "ours.jsonl", tmp_path / "plain.jsonl"

    def afresh(writer, path):
        path.unlink(missing_ok=True)
        writer(path)

    race({"clipfeed": lambda: afresh(write, mine), "plain Python": lambda: afresh(write_plainly, theirs)})
    assert mine.read_bytes() == theirs.read_bytes()


@pytest.mark.parametrize("exclude", [[50256], [0, 1, 2, 777, 50256]], ids=["last", "scattered"])
def test_sample_tokens(race, one_core, exclude):
    def numpy(dtype):
        return lambda: np.random.default_rng(SEED).integers(50256, size=COUNT * LENGTH, dtype=dtype)

    contenders = {
        "sample_tokens": lambda: clipfeed.sample_tokens(LENGTHS, 50257, exclude=exclude, seed=SEED),
        "Generator.integers, int32": numpy(np.int32),
        "Generator.integers, int64": numpy(np.int64),
    }
    race(contenders, rounds=21)


# getrusage would also count the memory of the process that started the command.
PEAK_OF_COMMAND = """
from clipfeed.cli import main
main(standalone_mode=False)
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


@pytest.mark.parametrize("length", [2048, 64])
def test_peak_memory(benchmark, report, length):
    def peak_mb(tokens):
        flags = (
            f"requests --vocab-size 50257 --eos-id 50256 --output {os.devnull} token-norm-dist"
            f" --num-requests {tokens // length} --input-mean {length} --input-stdev 0"
            " --output-mean 128 --output-stdev 0"
        )
        return int(subprocess.check_output([sys.executable, "-c", PEAK_OF_COMMAND, *flags.split()])) / 1024

    small, large = peak_mb(5_000_000), benchmark.pedantic(lambda: peak_mb(500_000_000), rounds=1)
    report("5 million tokens", small, "MB")
    report("500 million tokens", large, "MB")
    assert large - small < 100
