"""Choosing A and B in a file that holds the records of several variants."""

from collections import Counter
from collections.abc import Iterable
from difflib import get_close_matches

from ..model.disk_list import DiskList
from ..model.disk_sort import agreed
from ..model.errors import InputError
from .index import Index
from .reading import Reading, listing

_A_NAMES, _B_NAMES = {"a", "baseline", "control", "before", "old"}, {"b", "candidate", "treatment", "after", "new"}


def in_order(names: Iterable[str]) -> list[str]:
    """As they come, unless the names say which is A."""
    return sorted(dict.fromkeys(names), key=lambda name: (name.casefold() in _B_NAMES) - (name.casefold() in _A_NAMES))


def variant_names(index: Index) -> list[str]:
    return in_order(sorted((name for name in index.variants if name is not None), key=index.variant_ranks.__getitem__))


def find_variant(names: list[str], wanted: str, label: str) -> str:
    numbered = {f"#{number}": name for number, name in enumerate(names, 1)}
    alike = [name for name in names if name.casefold() == wanted.strip().casefold()]
    found = wanted if wanted in names else alike[0] if len(alike) == 1 else numbered.get(wanted)
    if found is None:
        near = "".join(f"Did you mean {name!r}? " for name in get_close_matches(wanted, names, n=1) if len(names) > 5)
        cure = (
            f"It has {listing(names)}." if names else "Name the field that tells variants apart with --variant-field."
        )
        raise InputError(f"{label} has no variant {wanted!r}. {near}{cure}")
    return found


def choose_two(names: list[str], values: tuple[str | None, str | None], label: str) -> tuple[str, str]:
    """`values` are those of `--a-value` and `--b-value`."""
    if len(names) < 2:
        raise InputError(
            f"{label} holds only one variant. Give a second file, or say where the two are: "
            "--a-field and --b-field for two columns, or --variant-field for a column that names them."
        )
    a, b = (None if value is None else find_variant(names, value, label) for value in values)
    if len(names) > 2 and not (a and b):
        raise InputError(
            f"{label} holds {len(names)} variants: {listing(names)}. Choose two with --a-value and --b-value, "
            "by name or as '#1' and '#2'; or put them all in order with `pairwise rank`."
        )
    a = a or next(name for name in names if name != b)
    b = b or next(name for name in names if name != a)
    if a == b:
        raise InputError(f"--a-value and --b-value both mean {a!r}. Choose two of {listing(names)}.")
    return a, b


def rows_of(index: Index, variant: str | None) -> DiskList[int]:
    wanted = index.variants[variant]
    return DiskList(row for row, number in enumerate(index.variant_numbers) if number == wanted)


def is_mixture(index: Index) -> bool:
    """A source in which several variants answer the same tasks is not one side of a comparison.

    Several names alone are fine: a router sends tasks to different models, and a retry may go to a fallback.
    """
    if len(variant_names(index)) < 2:
        return False
    records = zip(index.ids, index.inputs, index.variant_numbers, strict=True)
    tasks = (((i, 0) if i else ("", question), number) for i, question, number in records if i or question)
    is_shared = Counter(number is None for _, number in agreed(tasks))
    return is_shared[True] > is_shared[False]


def refuse_a_mixture(index: Index, reading: Reading) -> None:
    if is_mixture(index):
        raise InputError(
            f"{reading.label} holds several variants' answers to the same tasks: {listing(variant_names(index))}. "
            "Choose with --a-value and --b-value (`variant=` in Python), or give it alone to compare two of them."
        )
