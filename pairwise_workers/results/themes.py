"""The themes that a model found in a judge's reasons, as a result keeps them.

No count is kept. Each is the number of cases under its theme, so it cannot differ from the list that it links to.
"""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal, NamedTuple

from pydantic import model_validator

from ..model.frozen import Frozen
from ..model.outcome import Side
from ..model.usage import Spend

Kind = Literal["named", "other", "no-reason", "failed", "unread"]
"""A theme that the model named, or one of the four ways in which a case can have none."""

UNNAMED: dict[Kind, str] = {
    "other": "Fits no theme",
    "no-reason": "No reason from the judge",
    "failed": "The model failed on the reason",
    "unread": "Not read yet",
}
SIDES: tuple[Side, Side] = ("b", "a")
DEFAULT_SIZE = 300
"""Wins of each side. A share in a sample of so many is within six points of the true one, 95 times in 100."""


class Group(Frozen):
    kind: Kind
    name: str = ""
    description: str = ""
    """Both are the model's words, and so untrusted. Only a named theme has them."""
    cases: dict[int, str]
    """By the pair's position, a digest of the case as it was when it was drawn."""


class SideThemes(Frozen):
    wins: int
    """The tasks that this side had won when the themes were made."""
    drawn: int
    """How many of them were drawn. Each was put in one group."""
    groups: tuple[Group, ...]

    @property
    def covered(self) -> int:
        """Fewer than were drawn, if the run has changed since."""
        return sum(len(group.cases) for group in self.groups)


class Explanation(Frozen):
    """One judge's themes."""

    model: str
    """The one that found them, as provider/model."""
    created_at: str
    size: int
    """The most wins of each side that were to be drawn."""
    cause: str | None = None
    """Why some reasons are unread or failed."""
    usage: Spend = Spend()
    """Of every `explain` for this judge so far. It is no part of the run's usage."""
    a: SideThemes
    b: SideThemes

    def side(self, side: Side) -> SideThemes:
        return self.a if side == "a" else self.b

    def count(self, *kinds: Kind) -> int:
        return sum(len(group.cases) for group in (*self.a.groups, *self.b.groups) if group.kind in kinds)

    @property
    def placed(self) -> int:
        """The reasons that the model has dealt with."""
        return self.count("named", "other")

    @model_validator(mode="after")
    def _has_each_case_once(self) -> "Explanation":
        groups = [(side, group) for side in SIDES for group in self.side(side).groups]
        positions = Counter(position for _, group in groups for position in group.cases)
        unnamed = Counter((side, group.kind) for side, group in groups if group.kind != "named")
        if any(times > 1 for times in (*positions.values(), *unnamed.values())):
            raise ValueError("a case or a group is there twice, as if the file had been edited")
        return self


class Theme(NamedTuple):
    """A group as reports show it and filter by it."""

    id: str
    """Unique in the result, such as "judge:b1" or "judge:a-other"."""
    key: str
    side: Side
    kind: Kind
    name: str
    description: str
    positions: tuple[int, ...]
    """Of its pairs. Each is of another task, and inside the verdict."""

    @property
    def size(self) -> int:
        return len(self.positions)


class Themes(Frozen):
    format_version: Literal[1] = 1
    by_key: dict[str, Explanation] = {}

    @model_validator(mode="before")
    @classmethod
    def _is_not_later(cls, given: Any) -> Any:
        version = given.get("format_version") if isinstance(given, dict) else None
        if isinstance(version, int) and version > 1:
            raise ValueError("they were written by a later release. Upgrade pairwise-workers.")
        return given

    def __bool__(self) -> bool:
        return bool(self.by_key)

    def moved(self, positions: Mapping[int, int]) -> "Themes":
        """For the same cases at other positions."""
        fields = self.model_dump()
        for explanation in fields["by_key"].values():
            for group in (group for side in SIDES for group in explanation[side]["groups"]):
                group["cases"] = {positions[at]: seen for at, seen in group["cases"].items() if at in positions}
        return Themes.model_validate(fields)

    @cached_property
    def listed(self) -> tuple[Theme, ...]:
        """Those with any case: by key, B's before A's, the named ones first and the largest of them first."""
        return tuple(theme for key in self.by_key for side in SIDES for theme in self.of_side(key, side))

    def of_side(self, key: str, side: Side) -> list[Theme]:
        themes = []
        for number, group in enumerate(self.by_key[key].side(side).groups, start=1):
            name, suffix = (group.name, number) if group.kind == "named" else (UNNAMED[group.kind], f"-{group.kind}")
            positions = tuple(sorted(group.cases))
            themes.append(Theme(f"{key}:{side}{suffix}", key, side, group.kind, name, group.description, positions))
        order = ["named", *UNNAMED]
        return sorted((theme for theme in themes if theme.size), key=lambda one: (order.index(one.kind), -one.size))

    def find(self, theme_id: str) -> Theme | None:
        return next((theme for theme in self.listed if theme.id == theme_id), None)

    def at(self, position: int) -> tuple[Theme, ...]:
        """The themes of one pair: at most one for each key."""
        return self._by_position.get(position, ())

    @cached_property
    def _by_position(self) -> dict[int, tuple[Theme, ...]]:
        found: dict[int, tuple[Theme, ...]] = {}
        for theme in self.listed:
            for position in theme.positions:
                found[position] = (*found.get(position, ()), theme)
        return found
