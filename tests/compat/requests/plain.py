"""Request datasets in plain Python: what the native code must equal, and the baseline of its benchmarks."""

import json
import os
import random
from dataclasses import dataclass


@dataclass
class FakeTokenizer:
    vocab_size: int
    eos: list
    eos_token: str | None = "<eos>"

    def encode(self, text, add_special_tokens=True):
        assert text == self.eos_token and not add_special_tokens
        return list(self.eos)


def draw_tokens(lengths, vocab_size, eos, seed):
    """The requests, and the generator that drew them."""
    generator, vocabulary, requests = random.Random(seed), range(vocab_size), []
    for length in lengths:
        draw = generator.sample if length < vocab_size else generator.choices
        ids = draw(vocabulary, k=length)
        if set(ids) >= set(eos):
            ids = [(token + 1) % vocab_size if token == eos[0] else token for token in ids]
        requests.append(ids)
    return requests, generator


def lines(requests, output_lengths, lora_ids=None, lora_dir="loras"):
    for number, ids in enumerate(requests):
        record = {"task_id": number, "input_ids": ids, "output_tokens": output_lengths[number]}
        if lora_ids and (lora := lora_ids[number]) != -1:
            path = os.path.join(lora_dir, str(lora))  # noqa: PTH118
            record["lora_request"] = {"lora_name": f"lora_{lora}", "lora_int_id": lora, "lora_path": path}
        yield json.dumps(record, ensure_ascii=False, separators=(",", ":"))


def file_bytes(*args):
    return "".join(f"{line}\n" for line in lines(*args)).encode()
