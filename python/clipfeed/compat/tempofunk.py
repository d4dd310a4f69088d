"""The TempoFunk layout of latents, as a builder for Hugging Face `datasets`."""

import hashlib
import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from clipfeed.errors import ClipfeedError, StorageError
from clipfeed.storage.urls import is_url

try:
    import datasets

    _Builder = datasets.GeneratorBasedBuilder
except ModuleNotFoundError as missing:
    if missing.name != "datasets":
        raise

    class _Builder:  # type: ignore[no-redef]
        """Raises only when it is used, so that `from clipfeed import *` works without the extra."""

        def __init__(self, *args: Any, **options: Any) -> None:
            raise ImportError("FunkLoaderStream needs the datasets package: pip install 'clipfeed[datasets]'")


_SPLIT_LENGTH = 20
_PROMPT_SHAPE, _FRAME_SHAPE = (1, 77, 768), (4, 64, 64)
_ID_LIST = "data/id_list.json"
_FILES = {"video": "data/videos/{}.npy", "prompt": "data/prompts/{}.npy", "metadata": "data/metadata/{}.json"}


class FunkLoaderStream(_Builder):  # type: ignore[misc,valid-type]
    """A Hugging Face `datasets` builder for latents in the TempoFunk layout. It needs the `datasets` extra.

    It takes the arguments of any builder. `base_path` is the dataset's folder or URL; URLs are fetched by
    `datasets`, with its `token` and `storage_options`. The ids in `data/id_list.json` are divided into the
    splits `split_0`, `split_1`, ... of 20 rows each. A row has:

    - `video`: float64 `[frames, 4, 64, 64]`, from `data/videos/ID.npy`.
    - `prompt`: float32 `[1, 77, 768]`, from `data/prompts/ID.npy`.
    - `id`, `description`, `videourl`, `categories` and `duration`, from `data/metadata/ID.json`. The duration
      is a float32 and the others are strings.
    - `full_metadata`: Python's `str()` of that whole JSON object.

    Prepared data is cached for each `base_path`. After changing the files, pass
    `download_mode="force_redownload"` to `download_and_prepare`.

    Raises:
        StorageError: A file is missing.
        ClipfeedError: An array has the wrong shape or a field is missing. While it prepares the data,
            `datasets` wraps this in its `DatasetGenerationError`.
    """

    DEFAULT_WRITER_BATCH_SIZE = 1  # a row can be tens of megabytes

    def __init__(self, *args: Any, **options: Any) -> None:
        if options.get("base_path") is not None:
            base = options["base_path"] = os.fspath(options["base_path"])
            # `datasets` does not key its cache by base_path, and would answer with another folder's rows.
            place = base if is_url(base) else os.path.realpath(base)
            options.setdefault("hash", hashlib.sha256(os.fsencode(place)).hexdigest()[:16])
        super().__init__(*args, **options)

    def _info(self) -> Any:
        features = {
            "id": datasets.Value("string"),
            "prompt": datasets.Array3D(_PROMPT_SHAPE, "float32"),
            "video": datasets.Sequence(datasets.Array3D(_FRAME_SHAPE, "float64")),
            **{name: datasets.Value("string") for name in ("description", "videourl", "categories")},
            "duration": datasets.Value("float32"),
            "full_metadata": datasets.Value("string"),
        }
        return datasets.DatasetInfo(description="TempoFunk Dataset", features=datasets.Features(features))

    def _split_generators(self, dl_manager: Any) -> list[Any]:
        with _blame(_ID_LIST):
            ids = json.loads(_read(dl_manager.download(_ID_LIST)))
            if not isinstance(ids, list) or not ids:
                raise ValueError("must be a list of at least one id")

        def locate(name: object) -> dict[str, Any]:
            entry = {"id": name}
            for kind, pattern in _FILES.items():
                with _blame_file(name, kind):
                    entry[kind] = dl_manager.download(pattern.format(name))
            return entry

        return [
            datasets.SplitGenerator(
                name=f"split_{number}",
                gen_kwargs={"entries": [locate(name) for name in ids[first : first + _SPLIT_LENGTH]]},
            )
            for number, first in enumerate(range(0, len(ids), _SPLIT_LENGTH))
        ]

    def _generate_examples(self, entries: list[dict[str, Any]]) -> Iterator[tuple[str, dict[str, Any]]]:
        for entry in entries:
            with _blame_file(entry["id"], "metadata"):
                row = _describe(json.loads(_read(entry["metadata"])))
            with _blame_file(entry["id"], "prompt"):
                prompt = _array(entry["prompt"], np.float32, _PROMPT_SHAPE)
            with _blame_file(entry["id"], "video"):
                video = _array(entry["video"], np.float64, (None, *_FRAME_SHAPE))
            yield row["id"], {"id": row["id"], "prompt": prompt, "video": video, **row}


def _read(location: str) -> bytes:
    # `datasets` replaces this module's `open` with one that reads URLs with the builder's credentials.
    with open(location, "rb") as file:  # noqa: PTH123
        return file.read()


def _array(location: str, dtype: type, shape: tuple[int | None, ...]) -> np.ndarray[Any, Any]:
    array = np.lib.format.read_array(io.BytesIO(_read(location)), allow_pickle=False)
    if array.ndim != len(shape) or any(
        want not in (None, got) for want, got in zip(shape, array.shape, strict=True)
    ):
        raise ValueError(f"has the shape {array.shape}, not {shape}".replace("None", "frames"))
    return np.ascontiguousarray(array, dtype)  # Arrow cannot join rows of different widths


def _describe(metadata: Any) -> dict[str, Any]:
    texts = ("id", "description", "videourl", "categories")
    if absent := [
        name for name in (*texts, "duration") if not isinstance(metadata, dict) or name not in metadata
    ]:
        raise ValueError(f"has no {', '.join(absent)}")
    row = {name: None if metadata[name] is None else str(metadata[name]) for name in texts}
    duration = None if metadata["duration"] is None else float(metadata["duration"])
    return {**row, "duration": duration, "full_metadata": str(metadata)}


def _blame_file(name: object, kind: str) -> Any:
    return _blame(f"id {name}: {_FILES[kind].format(name)}")


@contextmanager
def _blame(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = "No such file or directory" if isinstance(error, FileNotFoundError) else error
        raise StorageError(f"{what}: {cause}") from error
    except (ValueError, TypeError) as error:
        raise ClipfeedError(f"{what}: {error}") from error
