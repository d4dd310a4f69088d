"""The caches that other trainers write, where a latent's text embeddings have a file of their own."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from clipfeed.errors import StorageError
from clipfeed.records.latents import LATENT_SUFFIXES, LTX_FOLDERS
from clipfeed.sources.suffixes import is_sample
from clipfeed.sources.tree import Tree
from clipfeed.storage.locations import Entry
from clipfeed.storage.paths import suffix
from clipfeed.storage.urls import join

# musubi-tuner: NAME, a video's first frame and length, the original size, and the architecture.
_MUSUBI = re.compile(r"(.+?)(_\d{5,}-\d{3,}(?:-\d+)?)?_\d{4,}x\d{4,}_([a-z0-9]+)\.safetensors")
_MUSUBI_TEXT = re.compile(r".+_[a-z0-9]+_te\.safetensors")


class TrainerFiles:
    """Which files of a folder belong to a latent, and so are no samples themselves."""

    def __init__(self, files: Mapping[str, Entry]) -> None:
        self._files = files
        self._wanted: dict[str, str] = {}  # each latent's text file, whether or not it is there
        self.parts: set[str] = set()
        for pairs, parts in (_musubi(files), *_ltx(files)):
            if any(text in files for text in pairs.values()):  # or else only the latents were cached
                self._wanted |= pairs
                self.parts |= parts

    def embeddings(self, latent: str) -> Entry | None:
        return self._files.get(self._wanted.get(latent, ""))

    def lacks(self, latent: str) -> str | None:
        """The text file that it should have, as others do."""
        text = self._wanted.get(latent)
        return None if text in self._files else text


def precomputed(folder: str, files: Mapping[str, Entry], latents: bool, tree: Tree) -> str | None:
    """LTX's hidden folder, where `latents` are asked for or there is nothing else."""
    if not any(suffix(name) in LATENT_SUFFIXES if latents else is_sample(name) for name in files):
        with suppress(StorageError):
            if tree.is_folder(hidden := join(folder, ".precomputed")):
                return hidden
    return None


def _musubi(files: Mapping[str, Entry]) -> tuple[dict[str, str], set[str]]:
    pairs, names = {}, [name for name in files if name.endswith(".safetensors")]
    for match in filter(None, map(_MUSUBI.fullmatch, names)):
        stem, window, model = match.groups("")
        image = f"{stem}{window}_{model}_te.safetensors"  # whose name may look like a window
        pairs[match[0]] = image if image in files else f"{stem}_{model}_te.safetensors"
    texts = set(filter(_MUSUBI_TEXT.fullmatch, names))
    return {name: text for name, text in pairs.items() if name not in texts}, texts


def _ltx(files: Mapping[str, Entry]) -> Iterator[tuple[dict[str, str], set[str]]]:
    """`latents/` and `conditions/` hold the same names, as do any folders for audio, masks or references."""
    names = [name for name in files if name.endswith(".pt")]
    for root in {match[1] for name in names if (match := re.match(r"(.*?/|)conditions/", name))}:
        inside = [name.removeprefix(root) for name in names if name.startswith(root)]
        pairs = {}
        for name in (name.removeprefix("latents/") for name in inside if name.startswith("latents/")):
            older = f"{root}conditions/condition_{name.rpartition('/')[2].removeprefix('latent_')}"
            text = f"{root}conditions/{name}"
            pairs[f"{root}latents/{name}"] = older if text not in files and older in files else text
        folders = ((name, name.partition("/")[0]) for name in inside)
        yield pairs, {root + name for name, at in folders if at == "conditions" or LTX_FOLDERS.fullmatch(at)}
