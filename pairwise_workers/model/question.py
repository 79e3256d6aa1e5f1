"""What a run is asked to settle: a gate, a margin, or both."""

import re
from collections.abc import Iterable, Mapping
from typing import Literal, get_args

from .errors import InputError, UnknownKeyError
from .frozen import Frozen

Rule = Literal["better", "not-worse"]
Rules = str | Mapping[str, str]
"""One rule for every comparator, or a rule for each key."""

OTHERS = "*"
"""The key that stands for every comparator that has no rule of its own."""
DEFAULT_MARGIN = 0.05

_BETWEEN_RULES = re.compile(r"(?:(?<=better)|(?<=worse))(?:\s*[,\n]\s*|\s+(?=\S+=))")


class Question(Frozen):
    """With neither rules nor a margin, it is only which variant is better."""

    rules: dict[str, Rule] = {}
    margin: float | None = None
    slices: bool = False
    allow_missing: bool = False

    @property
    def is_plain(self) -> bool:
        return not self.rules and self.margin is None

    @property
    def tolerance(self) -> float:
        """The margin that applies."""
        return DEFAULT_MARGIN if self.margin is None else self.margin

    def rules_for(self, keys: Iterable[str]) -> dict[str, Rule]:
        """The rule of each of these keys that has one."""
        return {key: rule for key in keys if (rule := self.rules.get(key) or self.rules.get(OTHERS))}

    def unknown_keys(self, keys: Iterable[str]) -> list[str]:
        return sorted(self.rules.keys() - {OTHERS, *keys})

    def check_keys(self, keys: tuple[str, ...]) -> None:
        if unknown := self.unknown_keys(keys):
            known = ", ".join(map(repr, keys))
            raise UnknownKeyError(
                f"The gate names no comparator: there is no key {unknown[0]!r}. The keys are {known}."
            )


def read_rules(gate: object, key: str | None = None) -> dict[str, Rule]:
    """From a mapping, or from "RULE" and "KEY=RULE" in a list or between commas. `key` narrows a lone rule."""
    if isinstance(gate, Mapping):
        named = list(gate.items())
    else:
        texts = gate if isinstance(gate, list | tuple) else [gate]
        split = (part.rpartition("=") for text in texts for part in _BETWEEN_RULES.split(str(text).strip()))
        named = [(name.strip() if equals else OTHERS, rule.strip()) for name, equals, rule in split]
    if not named:
        raise InputError("The gate has no rule. Give 'better' or 'not-worse', for all comparators or for each key.")
    rules: dict[str, Rule] = {}
    for name, rule in named:
        if rule not in get_args(Rule):
            raise InputError(f"There is no gate {rule!r:.60}. Use 'better' or 'not-worse', alone or as KEY=RULE.")
        if name != OTHERS and rules.get(str(name), rule) != rule:
            raise InputError(f"The gate has two rules for {name!r}. Keep one.")
        rules[str(name)] = rule
    if key is not None and rules.keys() != {OTHERS}:
        raise InputError("The gate's rules name their comparators already, so leave out --gate-key (key=).")
    return rules if key is None else {key: rules[OTHERS]}


def check_margin(margin: float) -> float:
    if not 0 <= margin < 0.5:
        raise InputError(f"A gate's margin is a share, at least 0 and below 0.5 (0.05 is five points), not {margin}.")
    return float(margin)
