"""Names that are one on macOS or Windows: they differ only in how an accent is stored, or in letter case."""

import unicodedata
from collections.abc import Callable, Collection, Iterable


def composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def folded(name: str) -> str:
    return name.lower() if name.isascii() else composed(unicodedata.normalize("NFD", name).casefold())


def respellings(
    wanted: Iterable[str], written: Collection[str], on_doubt: Callable[[str], None]
) -> dict[str, str]:
    """For each name that is not written as it is wanted, the one that is meant.

    A name that is wanted as it is written stands for no other, since ids such as YouTube's tell case apart.
    """
    forms = set(map(folded, written))
    close = {name for name in wanted if folded(name) in forms}
    lacking, spare = close.difference(written), set(written) - close
    found: dict[str, str] = {}
    for form in (composed, folded):
        offers = _grouped(spare.difference(found.values()), form)
        for key, names in _grouped(lacking - found.keys(), form).items():
            others = offers.get(key, [])
            if len(names) == len(others) == 1:
                found[names[0]] = others[0]
            elif others and form is folded:
                on_doubt(
                    f"the caption under {' or '.join(others)} is not used, as only letter case or accents "
                    f"tell whether it is that of {' or '.join(names)}; spell the names alike"
                )
    return found


def _grouped(names: Iterable[str], form: Callable[[str], str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name in sorted(names):
        groups.setdefault(form(name), []).append(name)
    return groups
