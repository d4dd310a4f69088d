"""Which of a table's columns name the file, the caption and the embeddings. The others are the user's own."""

import posixpath
import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from clipfeed.errors import ClipfeedError
from clipfeed.records import extras
from clipfeed.records.arrow import TEXT, Columns, Numbers, array_of
from clipfeed.records.probing import is_latent
from clipfeed.sources.options import SourceOptions
from clipfeed.sources.suffixes import is_sample
from clipfeed.sources.tables.cells import SPACES
from clipfeed.sources.tables.columns import (
    EMBEDDING_COLUMNS,
    LATENT_COLUMNS,
    PATH_COLUMNS,
    RIVAL_COLUMNS,
    NotAManifest,
    column_name,
    take_text,
)
from clipfeed.sources.tables.table import Table
from clipfeed.storage.urls import is_url

_FIELD = re.compile(r"\{([^{}:]+)(?::([^{}]*))?\}")  # in a pattern such as videos/{id:05d}.mp4
_UNTIDY = re.compile(r"\\|//|/\.|^\.|/$")


def path_columns(options: SourceOptions) -> tuple[str, ...]:
    if given := options.path_column:
        return tuple(column_name(name) for name, _ in _FIELD.findall(given)) or (column_name(given),)
    return LATENT_COLUMNS + PATH_COLUMNS if options.latents else PATH_COLUMNS + LATENT_COLUMNS


class Roles:
    """Each `take` removes from the columns the cells that it has used."""

    def __init__(self, table: Table, options: SourceOptions) -> None:
        self._table, self._options = table, options
        if not table.length:
            raise NotAManifest(f"{table.name}: lists no samples")
        self._pattern = options.path_column if _FIELD.search(options.path_column or "") else None
        self.paths = self._choose(path_columns(options), "path_column", True)
        for name in path_columns(options) if self._pattern else ():
            self._choose((name,), "path_column", True)
        self._texts = self._choose(options.texts, "text_column", bool(options.text_column))
        given = options.embedding_column
        usual = (column_name(given),) if given else EMBEDDING_COLUMNS
        self._embeddings = self._choose(usual, "embedding_column", bool(given))
        others = table.names.keys() - {*self.paths, *self._embeddings, "label"}
        self.lacks_captions = not self._texts and bool(others)

    def take_paths(self, places: Numbers, columns: Columns) -> list[str]:
        if self._pattern:
            return [tidy_path(self._fill(place, row)) for place, row in _rows(places, columns, self.paths)]
        if len(self.paths) == 1:
            return list(map(tidy_path, extras.values_of(columns.pop(self.paths[0], pa.nulls(len(places))))))
        rows, paths = _rows(places, columns, self.paths), []
        for place, row in rows:
            # A column such as `video` may hold an id, while another holds the path.
            values = {name: path for name, cell in row.items() if (path := tidy_path(cell))}
            files = [name for name, path in values.items() if is_sample(path)]
            rivals = [name for name in files if name in RIVAL_COLUMNS]
            if other := next((name for name in rivals if values[name] != values[rivals[0]]), None):
                raise ClipfeedError(
                    f"{self.place(place)}: {rivals[0]!r} and {other!r} name different files; give path_column"
                )
            chosen = next(iter(files or values), "")
            paths.append(values.pop(chosen, ""))
            for used in row.keys() - values.keys():
                del row[used]
        _put_back(rows, columns, self.paths)
        return paths

    def take_embeddings(self, places: Numbers, columns: Columns, paths: list[str]) -> list[str | None]:
        """None where the table has none for any row, or the row is no latent."""
        if not (names := self._embeddings[:1]):
            return [None] * len(paths)
        rows = _rows(places, columns, names)
        found = [
            tidy_path(row.pop(names[0], None)) if is_latent(path) else None
            for (_, row), path in zip(rows, paths, strict=True)
        ]
        _put_back(rows, columns, names)
        return found

    def take_texts(self, places: Numbers, columns: Columns) -> Any:
        names = [name for name in self._texts if name in columns]
        if len(names) == 1 and columns[names[0]].type == TEXT:
            return pc.utf8_trim(columns.pop(names[0]), SPACES).fill_null("")
        rows, texts = _rows(places, columns, names), []
        for place, row in rows:
            texts.append(take_text(row, names, self.place(place)))
        _put_back(rows, columns, names)
        return array_of("text", texts)

    def place(self, number: int) -> str:
        return f"{self._table.name}, {self._table.unit} {number}"

    def _choose(self, usual: tuple[str, ...], option: str, required: bool) -> list[str]:
        present = self._table.names
        if required and not any(name in present for name in usual):
            raise (
                ClipfeedError if getattr(self._options, option) and option != "path_column" else NotAManifest
            )(
                f"{self._table.name}: no column is named {' or '.join(usual)}; "
                f"it has {', '.join(list(present)[:30])}. Give {option}"
            )
        return [name for name in dict.fromkeys(usual) if name in present]

    def _fill(self, place: int, row: dict[str, Any]) -> str:
        def spell(field: re.Match[str]) -> str:
            value, form = row[column_name(field[1])], field[2] or ""
            whole = (isinstance(value, float) and value.is_integer()) or form.endswith("d")
            try:
                return format(
                    int(value) if whole else float(value) if form.endswith("f") else value, form
                ).strip()
            except (ValueError, TypeError):
                raise ClipfeedError(f"{self.place(place)}: {value!r} does not fit {field[0]}") from None

        filled = all(row.get(name) not in (None, "") for name in self.paths)
        return _FIELD.sub(spell, self._pattern or "") if filled else ""


def tidy_path(value: Any) -> str:
    if type(value) is not str:
        if isinstance(value, dict):  # as the `datasets` library stores a video
            value = value.get("path")
        if isinstance(value, list) and len(value) == 1:
            (value,) = value
        if not isinstance(value, str):
            return ""
    path = value.strip()
    return posixpath.normpath(path.replace("\\", "/")) if _UNTIDY.search(path) and not is_url(path) else path


def _rows(places: Numbers, columns: Columns, names: list[str]) -> list[tuple[int, dict[str, Any]]]:
    cells = {name: extras.values_of(columns[name]) for name in names if name in columns}
    return [
        (place, {name: values[i] for name, values in cells.items()})
        for i, place in enumerate(places.tolist())
    ]


def _put_back(rows: list[tuple[int, dict[str, Any]]], columns: Columns, names: list[str]) -> None:
    for name in names:
        columns[name] = extras.typed([row.get(name) for _, row in rows])
        if columns[name].type == pa.null():
            del columns[name]
