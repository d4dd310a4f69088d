"""Refuses a source in which two columns could both be the caption."""

from clipfeed.errors import ClipfeedError
from clipfeed.index.index import Index
from clipfeed.records import extras
from clipfeed.sources.tables.columns import TEXT_COLUMNS, take_text


def refuse_rival_captions(index: Index) -> None:
    """The index has taken the first usual column as `text`, and has kept the others."""
    for name in (name for name in TEXT_COLUMNS if name in index.columns):
        cells = (x for piece in index._table.column(extras.PREFIX + name) for x in extras.values_of(piece))
        texts = (text for piece in index._table.column("text") for text in piece.to_pylist())
        for row, (cell, text) in enumerate(zip(cells, texts, strict=True)):
            first = cell[0] if isinstance(cell, list) and cell else cell
            if isinstance(first, str) and (other := take_text({name: first}, [name], "")) and other != text:
                raise ClipfeedError(
                    f"{index[row].key}: two columns could be its caption: {name!r} has {other!r:.60}, and an "
                    f"earlier one of {', '.join(TEXT_COLUMNS)} has {text!r:.60}. Give text_column, or draw "
                    "from both with Dataset(source, captions=[...])"
                )
