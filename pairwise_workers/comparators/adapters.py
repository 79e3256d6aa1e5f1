"""Comparators that are not ours, behind our interface: the user's own, and AG2's."""

from typing import Any

import ag2.eval.scorers
from ag2.eval import PairwiseComparator, PairwiseOutcome

from ..model.component import Metering, PairCheck
from ..model.outcome import Judging
from ..model.provenance import ComparatorInfo
from ..model.secrets import redact
from ..model.text import shorten
from .comparator import Comparator, EachPair


class Adapter(Comparator):
    """Any object with a `key` and a `compare`."""

    def __init__(self, wrapped: PairwiseComparator) -> None:
        self.key = wrapped.key
        self._wrapped = wrapped

    def info(self) -> ComparatorInfo:
        return info_of_class(type(self._wrapped))

    def pair_checks(self) -> list[PairCheck]:
        check = getattr(self._wrapped, "check_pair", None)
        return [EachPair(check)] if check else []

    def compare(self, **arguments: Any) -> Any:
        return self._wrapped.compare(**arguments)


class Ag2Adapter(Adapter):
    """AG2's judge and its comparators that ask people say how they decided only in the outcome's detail."""

    def judging_of(self, outcome: PairwiseOutcome) -> Judging:
        return Judging.from_detail(outcome.detail)


class Ag2JudgeAdapter(Ag2Adapter):
    metering = Metering.UNMETERED
    unmetered_reason = (
        "AG2's own pairwise_judge makes calls that are neither counted, cached nor limited. "
        "Import pairwise_judge from pairwise_workers, which takes the same arguments."
    )


# AG2's classes are private, so they are known by the module of the public function that makes them.
_BY_MODULE: dict[str, type[Adapter]] = {
    ag2.eval.scorers.pairwise_judge.__module__: Ag2JudgeAdapter,
    ag2.eval.scorers.human_labels.__module__: Ag2Adapter,
    ag2.eval.scorers.human_pairwise.__module__: Ag2Adapter,
}


def adapted(comparator: PairwiseComparator) -> Comparator:
    if isinstance(comparator, Comparator):
        return comparator
    return _BY_MODULE.get(type(comparator).__module__, Adapter)(comparator)


def info_of_class(kind: type) -> ComparatorInfo:
    """All that is known of a user's comparator: its class's name, and the first line of its docstring."""
    summary = (kind.__doc__ or "").strip().partition("\n")[0]
    name = f"{kind.__module__}.{kind.__qualname__}"
    return ComparatorInfo(measures=shorten(redact(f"{name}: {summary}" if summary else name), 300))
