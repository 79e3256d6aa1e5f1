"""A run's limits and budgets. They are not part of its identity: a run can resume with other ones."""

import difflib
from collections.abc import Collection
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from .errors import InputError
from .question import Question, Rule, check_margin, read_rules

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Price(BaseModel):
    """US dollars per million tokens."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    input: float = Field(ge=0)
    output: float = Field(ge=0)


class RunOptions(BaseModel):
    """Limits and budgets of one run."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    timeout: Positive | None = 600.0
    """Seconds for one case or one trace. Waiting for quota or in a backoff does not count."""
    max_attempts: int = Field(6, ge=1)
    """Tries in all, where an error is transient."""
    rpm: Positive | dict[str, Positive] | None = None
    """Requests a minute over the whole fleet, for each model or by model name."""
    tpm: Positive | dict[str, Positive] | None = None
    """Tokens a minute, likewise."""
    max_tokens: int | None = Field(None, gt=0)
    """End as `budget_exhausted` once the run has used this many tokens."""
    max_cost: Positive | None = None
    """The same in US dollars."""
    prices: dict[str, Price] = {}
    """By model name. These override the price table."""
    cache: bool = True
    """Reuse and keep judge replies."""
    stop_early: bool = False
    """End as `stopped_early` once the gate is settled. Without a gate, once every comparator's answer is certain."""
    gate: Rule | dict[str, Rule] | None = None
    """The rule "better" or "not-worse", or one for each key. The outcome is the result's `last_gate`."""
    margin: float | None = None
    """A difference that does not matter: 0.05 is five points of win rate, and a gate's default."""
    gate_slices: bool = False
    """A slice on which B is worse fails the gate."""
    batch: bool = False
    """Send the calls of judges and of prompt variants through the provider's batch API, at half the price."""
    retry_failed: bool = False
    """If this `run_id` has ended with failures, redo them."""
    resume: bool = False
    """Vouch that the run's live objects are the ones that this `run_id` began with."""
    allow_changed_code: bool = False
    """The code behind a ref differs on purpose: from what this `run_id` began with, or from what workers loaded."""
    allow_missing: bool = False
    """B was run on a subset on purpose, so the gate and `stop_early` leave out the tasks that it lacks."""

    def __init__(self, **options: Any) -> None:
        try:
            super().__init__(**options)
        except ValidationError as error:
            raise explain(error, "RunOptions", type(self).model_fields) from None

    @field_validator("gate", mode="before")
    @classmethod
    def _read_gate(cls, gate: object) -> object:
        return gate if gate is None or gate in ("better", "not-worse") else read_rules(gate)

    @field_validator("margin")
    @classmethod
    def _check_margin(cls, margin: float | None) -> float | None:
        return margin if margin is None else check_margin(margin)

    @property
    def question(self) -> Question:
        rules = {} if self.gate is None else read_rules(self.gate)
        if not (rules or self.stop_early or self.margin is not None):
            return Question()
        slices = self.gate_slices and bool(rules)
        return Question(rules=rules, margin=self.margin, slices=slices, allow_missing=self.allow_missing)


def explain(error: ValidationError, where: str, known: Collection[str]) -> InputError:
    """pydantic's findings as one message. It never shows a value, which could be a secret."""
    problems: dict[object, str] = {}
    for finding in error.errors():
        path = [str(part) for part in finding["loc"] if not any(mark in str(part) for mark in "[-")]
        name = ".".join(path) or str(finding["loc"][-1] if finding["loc"] else "")
        if finding["type"] == "extra_forbidden":
            nearest = difflib.get_close_matches(str(finding["loc"][-1]).lower(), known, n=1, cutoff=0.5)
            problem = f"unknown key {name!r}" + (f" (did you mean {nearest[0]!r}?)" if nearest else "")
        else:
            problem = f"{name}: {finding['msg'].removeprefix('Value error, ')}".lstrip(": ")
        problems.setdefault(finding["loc"][:1], problem)
    return InputError(f"{where}: {'; '.join(problems.values())}")


def changed_by(own: RunOptions, given: RunOptions | None) -> RunOptions:
    """A run's own options, with those that were set in `given`."""
    return own.model_copy(update={name: getattr(given, name) for name in given.model_fields_set}) if given else own
