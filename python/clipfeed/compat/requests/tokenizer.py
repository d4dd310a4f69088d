"""What the samplers need to know about a Hugging Face tokenizer."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from clipfeed.errors import ClipfeedError


class Tokenizer(Protocol):
    @property
    def vocab_size(self) -> int: ...

    @property
    def eos_token(self) -> str | None: ...

    def encode(self, text: str, /, *, add_special_tokens: bool) -> Sequence[int]: ...


def eos_ids(tokenizer: Tokenizer) -> list[int]:
    """The ids that spell the end-of-sequence token. Some tokenizers need several."""
    eos_token = getattr(tokenizer, "eos_token", None)
    ids = [] if eos_token is None else list(tokenizer.encode(eos_token, add_special_tokens=False))
    if not ids:
        raise ValueError("the tokenizer has no EOS token")
    return ids


def special_ids(tokenizer: Any) -> set[int]:
    """Every special id. `all_special_ids` alone misses reserved and chat tokens that have no named role."""
    added = getattr(tokenizer, "added_tokens_decoder", {})
    return {*tokenizer.all_special_ids, *(number for number, token in added.items() if token.special)}


def load_tokenizer(name: str) -> Tokenizer:
    """The tokenizer in a folder, or of a model on the Hugging Face Hub. Runs no code that comes with it."""
    if (name.startswith(".") or Path(name).is_absolute()) and not Path(name).is_dir():
        raise ClipfeedError(f"cannot load the tokenizer {name!r}: there is no such folder")
    try:
        from transformers import AutoTokenizer
    except ImportError as error:
        raise ClipfeedError(
            f"loading a tokenizer needs transformers: pip install 'clipfeed[tokenizers]' ({error})"
        ) from error
    try:
        tokenizer: Tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except Exception as error:  # a damaged file raises anything, down to the bare Exception of its parser
        raise ClipfeedError(f"cannot load the tokenizer {name!r}: {' '.join(str(error).split())}") from error
    return tokenizer
