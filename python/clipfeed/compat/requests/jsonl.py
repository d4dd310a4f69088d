"""Requests that are already in memory, as JSON lines."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clipfeed._native import tokens
from clipfeed.compat.requests.layout import check_not_negative
from clipfeed.storage.atomic import atomic_write


def generate_text_dataset(
    input_ids: Iterable[Sequence[int] | NDArray[np.integer[Any]]],
    output_lens: Sequence[int],
    task_ids: Sequence[int] | None = None,
    lora_config: Mapping[str, Any] | None = None,
) -> Iterator[str]:
    """One line of JSON for each request, without the newline.

    Given both `task_ids` and `lora_config`, each request whose task id is not -1 asks for the LoRA adapter
    of that number in `lora_config["lora_dir"]` (by default "loras").
    """
    columns: dict[str, Iterable[Any]] = {"input_ids": input_ids, "output_lens": _checked(output_lens)}
    if task_ids is not None:
        columns["task_ids"] = task_ids
    folder = lora_folder((lora_config or {}).get("lora_dir"))

    def line(number: int, ids: Any, output_len: int, lora_id: int = tokens.NO_LORA) -> str:
        rest: dict[str, object] = {"output_tokens": output_len}
        if lora_config is not None and lora_id != tokens.NO_LORA:
            rest["lora_request"] = {
                "lora_name": f"lora_{lora_id}",
                "lora_int_id": lora_id,
                "lora_path": f"{folder}{lora_id}",
            }
        array = tokens.format_ids(ids.tolist() if isinstance(ids, np.ndarray) else ids) or to_json(ids)
        return f'{{"task_id":{number},"input_ids":{array},{to_json(rest)[1:]}'

    return (line(number, *row) for number, row in enumerate(_rows(**columns)))


def generate_multimodal_dataset(
    multimodal_texts: Iterable[str],
    multimodal_image_paths: Iterable[Sequence[str]],
    output_lens: Sequence[int],
) -> Iterator[str]:
    """One line of JSON for each prompt with its media files, without the newline."""
    rows = _rows(
        multimodal_texts=multimodal_texts,
        multimodal_image_paths=multimodal_image_paths,
        output_lens=_checked(output_lens),
    )
    return (
        to_json({"task_id": number, "prompt": text, "media_paths": paths, "output_tokens": output_len})
        for number, (text, paths, output_len) in enumerate(rows)
    )


def write_dataset_to_file(dataset_generator: Iterable[str], output_file: str | os.PathLike[str]) -> None:
    """Write the lines as UTF-8. `output_file` is replaced only once all of them are written.

    It does not wait for the disk, so a power cut soon afterwards may lose the file.
    """
    with atomic_write(output_file, durable=False) as file:
        file.writelines((line + "\n").encode() for line in dataset_generator)


def lora_folder(lora_dir: str | os.PathLike[str] | None) -> str:
    """What comes before an adapter's id in its path."""
    return os.path.join("loras" if lora_dir is None else lora_dir, "")  # noqa: PTH118 (Path drops a "./")


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError(f"a request cannot hold a value of type {type(value).__name__}")


to_json = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, default=_plain).encode


def _checked(output_lens: Iterable[Any]) -> list[Any]:
    lengths = list(output_lens)
    for length in lengths:
        if isinstance(length, int | np.integer):
            check_not_negative(output_lens=int(length))
    return lengths


def _rows(**columns: Iterable[Any]) -> Iterator[tuple[Any, ...]]:
    """Unequal lists raise at once; an iterator of the wrong length raises when it ends."""
    sizes = {name: len(column) for name, column in columns.items() if isinstance(column, Sized)}
    if len(set(sizes.values())) > 1:
        found = ", ".join(f"{name} has {size}" for name, size in sizes.items())
        raise ValueError(f"the lists must be of equal length, but {found}")
    return zip(*columns.values(), strict=True)
