"""What a leaderboard does and does not show, in words. All of it is plain text."""

from collections.abc import Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import combinations, islice, pairwise

Records = Mapping[tuple[str, str], str | None]
"""For each two variants that have a decided case, in both orders: the better one, if that is known."""

_MOST_LISTED = 6
_MOST_GROUPS = 8


def what_stands_apart(order: Sequence[str], records: Records) -> tuple[str, ...]:
    """`order` has every variant, the best first."""
    close = {both for both in combinations(order, 2) if both in records and records[both] is None}
    strangers = [both for both in combinations(order, 2) if both not in records]
    found = [
        f"{name} is better than every other variant."
        for name in order
        if all(records.get((name, other)) == name for other in order if other != name)
    ]
    if len(groups := list(islice(_groups(order, close), _MOST_GROUPS + 1))) <= _MOST_GROUPS:
        found += (f"{listed(group)} cannot be told apart." for group in groups)
    else:
        if rivals := [name for name in order if (order[0], name) in close]:
            found.append(f"{order[0]} comes first, but cannot be told apart from {_some(rivals)}.")
        met = len(records) // 2
        found.append(f"In {len(close):,} of {met:,} meetings, the two cannot be told apart. See the win matrix.")
    if not close and records and len(order) > 2:
        found.append(f"Every two variants{' that met' * bool(strangers)} can be told apart.")
    if strangers:
        pairs = "; ".join(map(listed, strangers[:_MOST_LISTED]))
        more = f"; and {len(strangers) - _MOST_LISTED:,} more pairs" if len(strangers) > _MOST_LISTED else ""
        found.append(f"No decided case compares these directly: {pairs}{more}.")
    if circle := _circle(records):
        beats = listed([f"{winner} beats {loser}" for winner, loser in pairwise(circle)])
        found.append(f"Preferences go round in a circle: {beats}. No order fits that, so go by the win matrix.")
    return tuple(found)


def _groups(order: Sequence[str], close: set[tuple[str, str]]) -> Iterator[list[str]]:
    """No two of a group can be told apart, and each two of which that is true are in some group."""
    unsaid = set(close)
    for both in combinations(order, 2):
        if both in unsaid:
            group = set(both)
            for name in order:
                if all((name, other) in close or (other, name) in close for other in group):
                    group.add(name)
            yield (names := [name for name in order if name in group])
            unsaid -= set(combinations(names, 2))


def _circle(records: Records) -> list[str]:
    """Each beats the next, and the last is the first again."""
    sorter = TopologicalSorter[str]()
    for (name, other), better in records.items():
        if better == other:
            sorter.add(name, other)
    try:
        sorter.prepare()
    except CycleError as error:
        return list(error.args[1])
    return []


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_LISTED
    return listed([*names[:_MOST_LISTED], f"{more:,} more"] if more > 1 else names)


def listed(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"
