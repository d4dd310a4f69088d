import json
import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import clipfeed
from clipfeed.cli import main
from tests.compat.requests import plain

VOCABULARY = "--vocab-size 5000 --eos-id 17"
NORMAL = (
    "token-norm-dist --num-requests 300 --input-mean 500 --input-stdev 400 --output-mean 9 --output-stdev 4"
)
UNIFORM = "token-unif-dist --num-requests 17000 --input-min 0 --input-max 9 --output-min 1 --output-max 99"
PROGRAM = [sys.executable, "-c", "from clipfeed.cli import main; main()", "requests"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs resource limits or a pseudo-terminal")


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(text, *more):
    return CliRunner().invoke(main, ["requests", *text.split(), *more], catch_exceptions=False)


def lengths_of(subcommand, seed=420):
    name, *flags = subcommand.split()
    count, *values = map(int, flags[1::2])
    draw = clipfeed.get_norm_dist_lengths if name == "token-norm-dist" else clipfeed.get_unif_dist_lengths
    return draw(*values[:2], count, seed), draw(*values[2:], count, seed)


def assert_same(got, expected):
    assert got.split(b"\n") == expected.split(b"\n")


@pytest.mark.parametrize("subcommand", [NORMAL, UNIFORM], ids=["normal", "uniform"])
def test_the_file_is_what_the_functions_give(subcommand):
    inputs, outputs = lengths_of(subcommand)
    state = random.getstate()
    result = run(f"{VOCABULARY} {subcommand}")
    assert (result.exit_code, result.output) == (0, "") and random.getstate() == state
    requests, _ = plain.draw_tokens(inputs, 5000, [17], 420)
    assert_same(Path("preprocessed_dataset.json").read_bytes(), plain.file_bytes(requests, outputs))


@pytest.mark.parametrize(
    ("flags", "ends"),
    [("--task-id 4", (4, 4)), ("--rand-task-id -1 5", (-1, 5)), ("--rand-task-id 2 2", (2, 2))],
)
@pytest.mark.parametrize("folder", ['./lö "ra"\\\n', "a/", ""])
def test_lora_ids_follow_the_tokens(flags, ends, folder):
    inputs, outputs = lengths_of(NORMAL, 7)
    requests, generator = plain.draw_tokens(inputs, 5000, [17], 7)
    lora_ids = [generator.randint(*ends) for _ in requests]
    result = run(f"{flags} --random-seed 7 {VOCABULARY} --stdout {NORMAL}", "--lora-dir", folder)
    assert_same(result.stdout_bytes, plain.file_bytes(requests, outputs, lora_ids, folder))
    assert not list(Path().iterdir())


def test_task_ids_without_a_folder_warn():
    result = run(f"{VOCABULARY} --stdout --task-id 1 {NORMAL}")
    assert "--lora-dir" in result.stderr and "lora" not in result.stdout and result.exit_code == 0


def test_options_may_follow_the_subcommand_and_then_win():
    flags = f"{VOCABULARY} --random-seed 1 --exclude-special --rand-task-id 0 3 --lora-dir d"
    run(f"{flags} --output new/a {NORMAL}")
    run(f"--random-seed 2 {NORMAL} {flags} --output new/b")
    assert_same(Path("new/a").read_bytes(), Path("new/b").read_bytes())


def test_exclude_special_is_the_array_sampler():
    inputs, outputs = lengths_of(NORMAL)
    ids, offsets = clipfeed.sample_tokens(inputs, 5000, exclude=[17], seed=420)
    requests = [request.tolist() for request in np.split(ids, offsets[1:-1])]
    generator = random.Random(420)
    lora_ids = [generator.randint(0, 3) for _ in requests]
    result = run(f"{VOCABULARY} --exclude-special --stdout --rand-task-id 0 3 --lora-dir d {NORMAL}")
    assert_same(result.stdout_bytes, plain.file_bytes(requests, outputs, lora_ids, "d"))


def save_tokenizer(**roles):
    """Fifty words, of which w9 is special without having a role."""
    transformers, tokenizers = pytest.importorskip("transformers"), pytest.importorskip("tokenizers")
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({f"w{i}": i for i in range(50)}, unk_token="w0"))
    words.add_special_tokens(["w9"])
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, **roles).save_pretrained("words")


def test_tokenizer_folder():
    save_tokenizer(unk_token="w0", eos_token="w2")
    inputs, outputs = lengths_of(NORMAL)
    requests, _ = plain.draw_tokens(inputs, 50, [2], 420)
    assert_same(run(f"--tokenizer words --stdout {NORMAL}").stdout_bytes, plain.file_bytes(requests, outputs))
    lines = run(f"--tokenizer words --exclude-special --stdout {NORMAL}").stdout.splitlines()
    assert {id_ for line in lines for id_ in json.loads(line)["input_ids"]} == set(range(50)) - {0, 2, 9}


def assert_one_line(result, message):
    assert result.exit_code != 0
    (line,) = result.output.splitlines()
    assert line.startswith("Error: ") and message in line


def test_unusable_tokenizers(monkeypatch):
    save_tokenizer()
    assert_one_line(run(f"--tokenizer words {NORMAL}"), "no EOS")
    Path("words/tokenizer.json").write_text("{}")
    assert_one_line(run(f"--tokenizer words {NORMAL}"), "cannot load the tokenizer 'words'")
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert_one_line(run(f"--tokenizer words {NORMAL}"), "clipfeed[tokenizers]")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (NORMAL, "either --tokenizer"),
        (f"--tokenizer ./missing {NORMAL}", "no such folder"),
        (f"--vocab-size 9 {NORMAL}", "--eos-id"),
        (f"--tokenizer x {VOCABULARY} {NORMAL}", "either --tokenizer"),
        (f"--vocab-size 1 --eos-id 0 {NORMAL}", "--vocab-size"),
        (f"{VOCABULARY} token-norm-dist", "--num-requests"),
        (f"{VOCABULARY} {NORMAL} --num-requests 0", "--num-requests"),
        (f"{VOCABULARY} {NORMAL} --num-requests many", "--num-requests"),
        (f"{VOCABULARY} {NORMAL} --input-stdev -1", "--input-stdev"),
        (f"{VOCABULARY} {NORMAL} --output-mean nan", "finite"),
        (f"{VOCABULARY} {NORMAL} --random-seed {2**32}", "2**32"),
        (f"{VOCABULARY} {UNIFORM} --input-min 10", "--input-min 10 is greater"),
        (f"{VOCABULARY} {UNIFORM} --output-max 0", "--output-min 1 is greater"),
        (f"{VOCABULARY} {NORMAL} --rand-task-id 3 1", "MIN <= MAX"),
        (f"{VOCABULARY} {NORMAL} --rand-task-id 1 3 --task-id 2", "not both"),
        (f"{VOCABULARY} {NORMAL} --stdout --output a", "not both"),
        (f"{VOCABULARY} {NORMAL} --output .", "directory"),
        (f"{VOCABULARY} {NORMAL} --output=", "empty"),
    ],
)
def test_bad_values_get_one_line(text, message):
    assert_one_line(run(text), message)
    assert not list(Path().iterdir())


@posix_only
def test_running_out_of_room_leaves_the_old_file():
    Path("out").write_text("old")
    limited = ["sh", "-c", 'ulimit -f 100 && exec "$@"', "sh", *PROGRAM]
    result = subprocess.run([*limited, *f"{VOCABULARY} --output out {NORMAL}".split()], capture_output=True)
    (line,) = result.stderr.decode().splitlines()
    assert result.returncode == 1 and "too large" in line and "'out'" in line
    assert Path("out").read_text() == "old" and list(Path().iterdir()) == [Path("out")]


@posix_only
@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("length", [500, 50_000])
def test_standard_output_is_never_cut_silently(unbuffered, length, monkeypatch):
    monkeypatch.setenv("PYTHONUNBUFFERED", unbuffered)
    flags = f"{VOCABULARY} --stdout {NORMAL} --num-requests 1 --input-mean {length} --input-stdev 0"
    limited = ["sh", "-c", 'ulimit -f 1 && exec "$@" > out', "sh", *PROGRAM]
    result = subprocess.run([*limited, *flags.split()], capture_output=True)
    (line,) = result.stderr.decode().splitlines()
    assert result.returncode == 1 and "too large" in line


@posix_only
def test_a_terminal_shows_progress_and_torch_stays_out():
    import termios

    screen, terminal = os.openpty()
    if hasattr(termios, "tcsetwinsize"):
        termios.tcsetwinsize(terminal, (24, 80))
    Path("torch.py").write_text("raise SystemExit('torch was imported')")
    flags = f"{VOCABULARY} --rand-task-id 0 3 --lora-dir d {NORMAL}"
    with os.fdopen(screen, "rb", buffering=0) as shown, os.fdopen(terminal, "wb") as stderr:
        subprocess.run([*PROGRAM, *flags.split()], stderr=stderr, check=True)
        assert b"300/300" in shown.read(1 << 16)
