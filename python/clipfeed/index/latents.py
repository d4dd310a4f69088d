"""Which tensors of a file are the latent and its text embeddings, and what their axes mean."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from clipfeed.errors import ClipfeedError

if TYPE_CHECKING:
    from clipfeed.storage.tensors import StoredTensor

LATENT_SUFFIXES = frozenset({".pt", ".pth", ".npy", ".safetensors"})

_LATENT_NAMES = ("", "latent", "latents", "video", "video_latent", "video_latents")
# The name in a sample: the number of its axes, counting the batch's, and its names in files.
EMBEDDINGS = {
    "prompt_embed": (3, ("prompt_embed", "prompt_embeds")),
    "prompt_attention_mask": (2, ("prompt_attention_mask", "attention_mask")),
    "pooled_prompt_embed": (2, ("pooled_prompt_embed", "pooled_prompt_embeds")),
}


def find_latent(tensors: Mapping[str, "StoredTensor"], file: str) -> "StoredTensor":
    names = [name for name in _LATENT_NAMES if name in tensors][:1]
    names = names or [name for name, tensor in tensors.items() if len(tensor.shape) >= 4]
    if len(names) != 1:
        raise ClipfeedError(f"{file}: cannot tell a latent among {_listing(tensors)}; name it `latent`")
    shape = tuple(tensors[names[0]].shape)
    if len(shape) < 4 or shape[:-4] not in ((), (1,)) or 0 in shape:
        raise ClipfeedError(
            f"{file}: a latent is [C,T,H,W] or [T,C,H,W], or a batch of one, not {list(shape)}"
        )
    return _readable(tensors[names[0]], file)


def find_embeddings(
    tensors: Mapping[str, "StoredTensor"], file: str, *, alone: bool
) -> dict[str, "StoredTensor"]:
    """The embeddings beside a latent, or `alone` in a file, which must then have them."""
    found = {
        name: tensors[spelling]
        for name, (_, spellings) in EMBEDDINGS.items()
        for spelling in reversed(spellings)
        if spelling in tensors
    }
    if alone and not found and len(tensors) == 1:
        (found["prompt_embed"],) = tensors.values()
    if "prompt_embed" not in found:
        if alone:
            raise ClipfeedError(f"{file}: no `prompt_embed` among {_listing(tensors)}")
        return {}
    for name, tensor in found.items():
        shape, axes = tuple(_readable(tensor, file).shape), EMBEDDINGS[name][0]
        if len(shape) != axes - 1 and (len(shape), shape[:1]) != (axes, (1,)):
            raise ClipfeedError(
                f"{file}: {name} is {list(shape)}; expected {axes} axes, the first of length 1"
            )
    return found


def _readable(tensor: "StoredTensor", file: str) -> "StoredTensor":
    if tensor.refusal:
        raise ClipfeedError(f"{file}: {tensor.refusal}")
    return tensor


def _listing(tensors: Mapping[str, "StoredTensor"]) -> str:
    described = [f"{name} {list(tensor.shape)}" for name, tensor in tensors.items()]
    return ", ".join(described[:8]) + ", ..." * (len(described) > 8) or "no tensors"
