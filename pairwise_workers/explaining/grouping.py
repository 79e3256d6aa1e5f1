"""One judge's themes while they are being made: what is known of each reason, and what is left to ask."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import accumulate

from ag2.config import ModelConfig

from ..llm.endpoint import endpoint_of
from ..model.outcome import Side
from ..model.usage import Spend
from ..results.themes import UNNAMED, Explanation, Group, Kind, SideThemes
from .prompts import Name, Naming, Sorting
from .reasons import Draw, Reason

# A theme of one win in twenty is missed by 100 reasons less than once in a hundred times.
_NAMING_REASONS = 100
_SORTING_REASONS = 20
_PROMPT_CHARACTERS = 16_000  # So that a prompt and its reply fit a context of 8,000 tokens.


class SideGrouping:
    """`earlier` is what the same model made of this side before. Its names and its placements are kept."""

    def __init__(self, criterion: str | None, draw: Draw, earlier: SideThemes | None) -> None:
        self._criterion = criterion
        self._draw = draw
        self.names: list[Name] | None = None
        self.placed: dict[int, int] = {}
        """By position, a theme's number from 1, or 0 for none."""
        self.failed: set[int] = set()
        if earlier is None or self._has_outgrown(earlier):
            return
        named = [group for group in earlier.groups if group.kind == "named"]
        others = [group for group in earlier.groups if group.kind == "other"]
        if named or any(group.cases for group in others):
            self.names = [Name(group.name, group.description) for group in named]
            for number, group in (*enumerate(named, 1), *((0, group) for group in others)):
                self.placed |= dict.fromkeys(group.cases, number)

    def _has_outgrown(self, earlier: SideThemes) -> bool:
        """Names that came from a handful of reasons would leave most of a far larger sample with no theme."""
        return 2 * earlier.drawn < min(len(self._draw.reasons), _NAMING_REASONS)

    @property
    def left(self) -> list[Reason]:
        """The reasons that the model has yet to place."""
        return [reason for reason in self._draw.reasons if reason.text and reason.position not in self.placed]

    def naming(self) -> Naming | None:
        if self.names is not None or not (left := self.left):
            return None
        return Naming(self._criterion, _first(left, _NAMING_REASONS))

    def take_names(self, names: list[Name]) -> None:
        self.names = names

    def sortings(self, names: Sequence[Name]) -> list[Sorting]:
        prompts, left, start = [], self.left if names else [], 0
        while batch := _first(left[start : start + _SORTING_REASONS], _SORTING_REASONS):
            prompts.append(Sorting(self._criterion, batch, names))
            start += len(batch)
        return prompts

    def stored(self) -> SideThemes:
        names = self.names or []
        cases: dict[int | Kind, dict[int, str]] = {place: {} for place in (*range(1, len(names) + 1), *UNNAMED)}
        for reason in sorted(self._draw.reasons):
            cases[self._place(reason)][reason.position] = reason.digest
        named = (Group(kind="named", **name._asdict(), cases=cases[n]) for n, name in enumerate(names, 1))
        unnamed = (Group(kind=kind, cases=cases[kind]) for kind in UNNAMED if cases[kind])
        return SideThemes(wins=self._draw.wins, drawn=len(self._draw.reasons), groups=(*named, *unnamed))

    def _place(self, reason: Reason) -> int | Kind:
        if not reason.text:
            return "no-reason"
        if reason.position in self.placed or self.names == []:
            return self.placed.get(reason.position) or "other"
        return "failed" if reason.position in self.failed else "unread"


def _first(reasons: Sequence[Reason], most: int) -> Sequence[Reason]:
    lengths = accumulate(len(reason.text) for reason in reasons[:most])
    return reasons[: sum(length <= _PROMPT_CHARACTERS for length in lengths)]


@dataclass
class Grouping:
    key: str
    config: ModelConfig
    size: int
    sides: Mapping[Side, SideGrouping]
    last_failure: str | None = None

    def stored(self, usage: Spend, stop_cause: str | None) -> Explanation:
        endpoint, a, b = endpoint_of(self.config), self.sides["a"].stored(), self.sides["b"].stored()
        kinds = {group.kind for group in (*a.groups, *b.groups)}
        causes = (stop_cause if "unread" in kinds else None, self.last_failure if "failed" in kinds else None)
        return Explanation(
            model=endpoint.name,
            created_at=datetime.now(UTC).isoformat(timespec="seconds"),
            size=self.size,
            cause=" ".join(filter(None, causes)) or None,
            usage=usage,
            a=a,
            b=b,
        )
