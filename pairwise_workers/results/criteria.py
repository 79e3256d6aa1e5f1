"""What people are asked when they label, and which comparators their labels then check."""

from collections.abc import Sequence
from typing import NamedTuple

from ..model.errors import InputError
from ..model.labels import folded
from ..model.outcome import Decider
from ..model.provenance import ComparatorInfo
from ..model.text import sample
from .facts import RunFacts
from .table import Table

GENERAL = "Which response is better?"


class Criterion(NamedTuple):
    keys: tuple[str, ...]
    """The comparators that ask it. Two judges with the same text share their labels."""
    text: str | None = None
    """None for a comparator that is no judge, and in a result that does not record it."""
    is_asked: bool = True
    """Whether people are asked about it unless someone chooses. Beside a judge, a rule such as `shorter` is not."""
    is_general: bool = False
    """It has no text and there is no other to ask, so people only say which answer is better."""

    @property
    def key(self) -> str | None:
        return self.keys[0] if self.keys else None

    @property
    def name(self) -> str | None:
        """What a label records."""
        return None if self.is_general else self.text or self.key

    @property
    def shown(self) -> str:
        return self.text or (GENERAL if self.is_general else f"{GENERAL} Judge by: {self.key}")


def criteria_of(table: Table, facts: RunFacts) -> list[Criterion]:
    infos = {key: info_of(facts, key) for key in table.keys if key not in table.label_keys}
    asked = [key for key in infos if is_judge(table, facts, key)]
    asked = asked or [key for key, info in infos.items() if info.ref or not info.measures]
    if not asked:
        return [Criterion(tuple(infos), is_general=True)]
    groups: dict[tuple[str, str], list[str]] = {}
    for key, info in infos.items():
        text = folded(info.criterion or info.prompt)
        groups.setdefault((text, "" if text else key), []).append(key)
    texts = {tuple(keys): infos[keys[0]].criterion or infos[keys[0]].prompt for keys in groups.values()}
    return [Criterion(keys, text, keys[0] in asked, not text and asked == [*keys]) for keys, text in texts.items()]


def info_of(facts: RunFacts, key: str) -> ComparatorInfo:
    return facts.inputs.provenance.comparators.get(key, ComparatorInfo())


def is_judge(table: Table, facts: RunFacts, key: str) -> bool:
    return bool(info_of(facts, key).model) or any(way.by is Decider.JUDGE for way in table.counts[key].judgings)


def criteria_to_ask(criteria: Sequence[Criterion], name: str | None = None) -> list[Criterion]:
    """The one that a user named, or else all that are worth asking."""
    if name is None:
        return [criterion for criterion in criteria if criterion.is_asked]
    if found := _named(name, criteria):
        return [found]
    keys = [key for criterion in criteria for key in criterion.keys]
    raise InputError(f"The result has no criterion {name!r:.80}. Name one by its comparator's key: {sample(keys, 20)}.")


def has_one_criterion(table: Table, facts: RunFacts) -> bool:
    return len(criteria_to_ask(criteria_of(table, facts))) == 1


def criterion_of(criteria: Sequence[Criterion], asked: str | None, called: str | None = None) -> Criterion | None:
    """The one that labels belong to: by what people were `asked`, or else by what someone `called` it.

    Where nobody knows what they were asked, they belong to a run's only judge, and to none of several.
    """
    if found := _named(asked, criteria) or _named(called, criteria):
        return found
    candidates = criteria_to_ask(criteria)
    return candidates[0] if asked is None and len(candidates) == 1 else None


def criteria_of_labels(table: Table, facts: RunFacts) -> dict[str, Criterion | None]:
    """By key of people's labels."""
    infos = {key: info_of(facts, key) for key in table.keys if key in table.label_keys}
    criteria = criteria_of(table, facts) if infos else []
    return {key: criterion_of(criteria, info.criterion, info.checks) for key, info in infos.items()}


def label_keys_of(table: Table, facts: RunFacts) -> dict[str, list[str]]:
    """By comparator, the keys of the labels that check it."""
    found: dict[str, list[str]] = {}
    for labels, criterion in criteria_of_labels(table, facts).items():
        for key in criterion.keys if criterion else ():
            found.setdefault(key, []).append(labels)
    return found


def unplaced_label_keys(table: Table, facts: RunFacts) -> list[str]:
    """Those that check no comparator, although the run has some."""
    has_comparators = len(table.label_keys) < len(table.keys)
    return [key for key, criterion in criteria_of_labels(table, facts).items() if has_comparators and not criterion]


def person_of(facts: RunFacts, key: str) -> str:
    """Whose labels are under a key."""
    return info_of(facts, key).person or key


def _named(name: str | None, criteria: Sequence[Criterion]) -> Criterion | None:
    if not (plain := folded(name)):
        return None
    by_text = (criterion for criterion in criteria if folded(criterion.text) == plain)
    by_key = (criterion for criterion in criteria if name in criterion.keys)
    by_loose_key = (criterion for criterion in criteria if plain in map(folded, criterion.keys))
    return next(by_text, None) or next(by_key, None) or next(by_loose_key, None)
