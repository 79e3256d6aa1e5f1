"""Choosing A and B in a file that holds the records of several variants."""

from collections import Counter

from ..model.disk_list import DiskList
from ..model.disk_sort import agreed
from ..model.errors import InputError
from .index import Index
from .reading import Reading, listing

_SIDES = ({"a", "baseline", "control", "before", "old"}, {"b", "candidate", "treatment", "after", "new"})


def variant_names(index: Index) -> list[str]:
    """In the order of the file, unless the names say which is A."""

    def place(name: str) -> tuple[int, int]:
        return (name.casefold() in _SIDES[1]) - (name.casefold() in _SIDES[0]), index.variant_ranks[name]

    return sorted((name for name in index.variants if name is not None), key=place)


def find_variant(index: Index, wanted: str, reading: Reading) -> str:
    names = variant_names(index)
    numbered = {f"#{number}": name for number, name in enumerate(names, 1)}
    alike = [name for name in names if name.casefold() == wanted.casefold()]
    found = wanted if wanted in names else alike[0] if len(alike) == 1 else numbered.get(wanted)
    if found is None:
        cure = (
            f"It has {listing(names)}." if names else "Name the field that tells variants apart with --variant-field."
        )
        raise InputError(f"{reading.label} has no variant {wanted!r}. {cure}")
    return found


def choose_two(index: Index, reading: Reading) -> tuple[str, str]:
    names = variant_names(index)
    if len(names) < 2:
        raise InputError(
            f"{reading.label} holds only one variant. Give a second file, or say where the two are: "
            "--a-field and --b-field for two columns, or --variant-field for a column that names them."
        )
    a, b = (
        value and find_variant(index, value, reading) for value in (reading.options.a_value, reading.options.b_value)
    )
    if len(names) > 2 and not (a and b):
        raise InputError(
            f"{reading.label} holds {len(names)} variants: {listing(names)}. "
            "Choose two with --a-value and --b-value, by name or as '#1' and '#2'."
        )
    a = a or next(name for name in names if name != b)
    b = b or next(name for name in names if name != a)
    if a == b:
        raise InputError(f"--a-value and --b-value both mean {a!r}. Choose two of {listing(names)}.")
    reading.note(f"A is {a!r} and B is {b!r}. To choose otherwise, use --a-value and --b-value.")
    if None in index.variants:
        reading.note(f"{len(rows_of(index, None))} records name no variant, and are left out.")
    return a, b


def rows_of(index: Index, variant: str | None) -> DiskList[int]:
    wanted = index.variants[variant]
    return DiskList(row for row, number in enumerate(index.variant_numbers) if number == wanted)


def refuse_a_mixture(index: Index, reading: Reading) -> None:
    """A source in which several variants answer the same tasks is not one side of a comparison.

    Several names alone are fine: a router sends tasks to different models, and a retry may go to a fallback.
    """
    if len(variant_names(index)) < 2:
        return
    records = zip(index.ids, index.inputs, index.variant_numbers, strict=True)
    tasks = (((i, 0) if i else ("", question), number) for i, question, number in records if i or question)
    is_shared = Counter(number is None for _, number in agreed(tasks))
    if is_shared[True] > is_shared[False]:
        raise InputError(
            f"{reading.label} holds several variants' answers to the same tasks: {listing(variant_names(index))}. "
            "Choose with --a-value and --b-value (`variant=` in Python), or give it alone to compare two of them."
        )
