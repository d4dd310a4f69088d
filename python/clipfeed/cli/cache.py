"""`clipfeed cache`."""

from collections import defaultdict

import click
import numpy as np
from tqdm import tqdm

from clipfeed.cache.contents import Contents, EntryTable
from clipfeed.cache.folder import Folder
from clipfeed.cache.notes import reason_at
from clipfeed.cache.upkeep import damaged_entries
from clipfeed.cli._output import echo_lines, fact_lines, reason_lines, size_text

_MOST_LISTED = 10


@click.command()
@click.argument("folder")
@click.option("--verify", is_flag=True, help="Read every entry, and have the damaged ones encoded again.")
def command(folder: str, verify: bool) -> None:
    """Say what a latent cache holds.

    FOLDER is a path or a URL.
    """
    contents = Contents(Folder.at(folder))
    if not contents.listing:
        raise click.ClickException(f"{contents.folder.name}: no latent cache, or an empty one")
    echo_lines(_summary(contents))
    damage = list(contents.unusable.values())
    if verify:
        damage += _verify(contents)
        echo_lines([] if damage else ["Every entry is intact"])
    if damage:
        echo_lines(["Damaged:", *reason_lines(damage, _MOST_LISTED, f"{len(damage):,} in all")])
        raise click.ClickException(
            "the cache is damaged; fill it again where it can be written, and delete any damaged file"
        )


def _summary(contents: Contents) -> list[str]:
    packs = [pack for table in contents.tables.values() for pack in table.packs]
    facts = {"Folder": contents.folder.name}
    for kind, table in (("Clips", contents.clips), ("Captions", contents.captions)):
        facts[kind] = f"{len(table):,}"
        if table.packs:
            facts[kind] += f" in {size_text(sum(pack.size for pack in table.packs))}, by {table.encoder}"
            facts[f"{kind[:-1]} tensors"] = ", ".join(_tensors(table))
    facts["Files"] = f"{len(packs):,} of {size_text(sum(pack.size for pack in packs))} in all"
    bad = np.flatnonzero(contents.clips.find(contents.verdicts.keys) < 0)
    facts["Bad clips"] = f"{len(bad):,}"
    reasons = list(dict.fromkeys(reason_at(contents, position) for position in bad[: _MOST_LISTED + 1]))
    return fact_lines(facts) + reason_lines(reasons, _MOST_LISTED, "and more")


def _tensors(table: EntryTable) -> list[str]:
    """As in `embeds bfloat16 [3-77, 4096]`."""
    shapes = defaultdict(list)
    for field in (field for form in table.forms for field in form):
        shapes[f"{field.name} {str(field.dtype).removeprefix('torch.')}", len(field.shape)].append(
            field.shape
        )
    return [
        f"{name} [{', '.join('-'.join(map(str, sorted({min(x), max(x)}))) for x in zip(*seen, strict=True))}]"
        for (name, _), seen in sorted(shapes.items())
    ]


def _verify(contents: Contents) -> list[str]:
    total = sum(pack.size for table in contents.tables.values() for pack in table.packs)
    keys = defaultdict(list)
    with tqdm(desc="Verifying", total=total, unit="B", unit_scale=True, disable=None, leave=False) as bar:
        for place in damaged_entries(contents, bar.update):
            keys[place.pack.name].append(place.key)
    contents.folder.mark_damaged(keys)  # which also lists the packs that were copied in by hand
    return [f"{name}: entry {key.hex()}" for name, damaged in keys.items() for key in damaged]
