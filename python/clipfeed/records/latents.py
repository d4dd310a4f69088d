"""Which tensors of a file are the latent and its text embeddings, and what their axes mean."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from clipfeed.errors import ClipfeedError

if TYPE_CHECKING:
    from clipfeed.formats.tensors import Described, StoredTensor

LATENT_SUFFIXES = frozenset({".pt", ".pth", ".npy", ".safetensors"})

#: Those that LTX writes beside `latents/` and `conditions/`, for audio, masks and references.
LTX_FOLDERS = re.compile(r"\w+_(latents|masks)")

_LATENT_NAMES = ("", "latent", "latents", "video", "video_latent", "video_latents")
# The name in a sample: the number of its axes, counting the batch's, and its names in files.
EMBEDDINGS = {
    "prompt_embed": (3, ("prompt_embed", "prompt_embeds")),
    "prompt_attention_mask": (2, ("prompt_attention_mask", "attention_mask")),
    "pooled_prompt_embed": (2, ("pooled_prompt_embed", "pooled_prompt_embeds")),
}
# What LTX-2 and musubi-tuner call them, in a file of their own.
_TRAINERS_NAMES = {
    "prompt_embed": ("video_prompt_embeds", "t5", "t5_vec", "llm", "llm_embed", "llama_vec", "vl_embed",
                     "ctx_vec", "text_embeds", "i4_llm_features"),
    "prompt_attention_mask": ("llm_mask", "llama_attention_mask"),
    "pooled_prompt_embed": ("clipL", "clip_l_pooler", "pooled_embed"),
}  # fmt: skip
_MUSUBI_NAME = re.compile(
    r"(?:varlen_)?(.+?)(?:_\d+(?:x\d+){1,2})?_(?:b?float\d+(?:_e\dm\d\w*)?|u?int\d+|bool)"
)
_MUSUBI_LATENT = re.compile(r"latents_(?:\d+x)?(\d+)x(\d+)_\w+")


def plain_name(name: str) -> str:
    """Without what musubi-tuner adds, as in `latents_image_5x6x8_float32` and `varlen_t5_bfloat16`."""
    return match[1] if (match := _MUSUBI_NAME.fullmatch(name)) else name


def find_latent(tensors: "Described", file: str) -> "StoredTensor":
    names = [name for name in _LATENT_NAMES if name in tensors][:1]
    names = names or list(filter(_MUSUBI_LATENT.fullmatch, tensors))
    names = names or [name for name, tensor in tensors.items() if len(tensor.shape) >= 4]
    if len(names) != 1:
        raise ClipfeedError(f"{file}: cannot tell a latent among {_listing(tensors)}; name it `latent`")
    latent = _with_four_axes(names[0], _readable(tensors[names[0]], file), tensors.numbers)
    shape = tuple(latent.shape)
    if len(shape) < 4 or shape[:-4] not in ((), (1,)) or 0 in shape:
        raise ClipfeedError(
            f"{file}: a latent is [C,T,H,W] or [T,C,H,W], or a batch of one, not {list(shape)}"
        )
    return latent


def _with_four_axes(name: str, tensor: "StoredTensor", numbers: Mapping[str, float]) -> "StoredTensor":
    """musubi-tuner stores an image as [C,H,W], and LTX once stored a video as [T*H*W,C]."""
    shape, strides = tensor.shape, tensor.strides
    if (match := _MUSUBI_LATENT.fullmatch(name)) and shape[1:] == (int(match[1]), int(match[2])):
        return tensor._replace(shape=(shape[0], 1, *shape[1:]), strides=(strides[0], 0, *strides[1:]))
    t, h, w = extents = [numbers.get(name, 0) for name in ("num_frames", "height", "width")]
    if len(shape) == 2 and all(type(x) is int and x > 0 for x in extents) and t * h * w == shape[0]:
        steps = (int(x) * strides[0] for x in (h * w, w, 1))
        return tensor._replace(shape=(shape[1], *map(int, extents)), strides=(strides[1], *steps))
    return tensor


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
    if alone and "prompt_embed" not in found:
        plain = {plain_name(name): tensor for name, tensor in tensors.items()}
        theirs = ((name, x) for name, spellings in _TRAINERS_NAMES.items() for x in spellings if x in plain)
        found = {name: plain[spelling] for name, spelling in theirs} | found
        found = {name: found[name] for name in EMBEDDINGS if name in found}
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
    return ", ".join([*described[:8], "..."] if len(described) > 8 else described) or "no tensors"
