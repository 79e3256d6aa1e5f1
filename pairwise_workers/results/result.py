"""The result of a run: AG2's, plus what a distributed, paid-for run must also say."""

import os
from collections.abc import Mapping
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

from ag2.eval import Agreement, PairwiseCase, PairwiseRunResult, WinRate

from ..model.errors import InputError, UnknownKeyError
from ..model.frozen import Frozen
from ..model.outcome import Failure
from ..model.spec import Inputs
from ..model.status import Status
from ..model.usage import Usage
from .files import write_json
from .gate import DEFAULT_MARGIN, GateResult, apply_gate
from .judging import verdicts_of
from .rows import PairInfo, arrange, hidden_failure, unmask
from .summary import plain_summary
from .verdict import Verdict

__all__ = ["FORMAT_VERSION", "PairInfo", "PairwiseResult", "RunFacts"]

FORMAT_VERSION = 1


class RunFacts(Frozen):
    """What is true of the run as a whole."""

    status: Status = Status.COMPLETE
    cause: str | None = None
    fingerprint: str | None = None
    inputs: Inputs = Inputs()
    variant_errors: dict[str, list[str]] = {"a": [], "b": []}
    thinking: dict[str, list[str]] = {"a": [], "b": []}
    """The tasks whose answer had `<think>` text, which the built-in comparators left out."""
    usage: Usage = Usage()
    stop_early: bool = False
    """Whether the run was watched for early stopping, whether or not it stopped."""
    stopped_at: int | None = None
    """How many pairs of the shuffled order the decision to stop rested on."""
    ended_at: str | None = None
    """When it ended, as an ISO time."""


class PairwiseResult(PairwiseRunResult):
    """AG2's `PairwiseRunResult`, with failures, usage and verdicts. A failure is never among `cases`."""

    def __init__(
        self,
        *,
        run_id: str,
        cases: tuple[PairwiseCase, ...],
        variant_a: str,
        variant_b: str,
        keys: tuple[str, ...],
        created_at: str,
        duration_ms: int,
        n_pairs: int,
        label: str | None = None,
        store_dir: str | os.PathLike[str] | None = None,
        facts: RunFacts | None = None,
        failures: tuple[Failure, ...] = (),
        pairs: tuple[PairInfo, ...] = (),
        swapped_reasoning: Mapping[int, str] | None = None,
    ) -> None:
        """A tie that stands for an error moves to `failures`."""
        given = len(cases)
        if not pairs:
            cases, failures, pairs = arrange(keys, (*cases, *failures))
        elif any(map(hidden_failure, cases)):
            pairs, cases, failures, swapped_reasoning = unmask(pairs, cases, failures, swapped_reasoning or {})
        super().__init__(
            run_id=run_id,
            cases=cases,
            variant_a=variant_a,
            variant_b=variant_b,
            keys=keys,
            created_at=created_at,
            duration_ms=duration_ms,
            n_pairs=n_pairs,
            label=label,
            store_dir=store_dir,
        )
        self.variant_a = variant_a
        self.variant_b = variant_b
        self.keys = keys
        self.created_at = created_at
        self.duration_ms = duration_ms
        self.n_pairs = n_pairs
        self.store_dir = None if store_dir is None else Path(store_dir)
        self.facts = facts or RunFacts()
        self.failures = failures
        self.pairs = pairs
        self.swapped_reasoning = swapped_reasoning or {}
        """The judge's reasoning with the answers swapped, by index into `cases`."""
        self.replayed = False
        """The run had ended before this call, so nothing was judged or spent now. It is not saved."""
        self.last_gate: GateResult | None = None
        """What `gate` last found. It is saved and reported. A changed result is a new object, which has none."""
        self.unmasked = given - len(cases)
        """How many of the cases that it was built from were errors dressed as ties."""

    @property
    def status(self) -> Status:
        """How the run ended, or a live status if this is what an unfinished run has so far."""
        return self.facts.status

    @property
    def cause(self) -> str | None:
        return self.facts.cause

    @property
    def unmatched(self) -> dict[str, list[str]]:
        return self.facts.inputs.unmatched.model_dump()

    @property
    def repeated(self) -> dict[str, list[str]]:
        return self.facts.inputs.repeated.model_dump()

    @property
    def variant_errors(self) -> dict[str, list[str]]:
        return self.facts.variant_errors

    @property
    def usage(self) -> Usage:
        return self.facts.usage

    @cached_property
    def verdicts(self) -> dict[str, Verdict]:
        """By key: which variant is better, how sure that is, and what could mislead."""
        return verdicts_of(self)

    def gate(
        self, rule: str, *, margin: float = DEFAULT_MARGIN, key: str | None = None, allow_missing: bool = False
    ) -> GateResult:
        """Whether B is "better", or "not-worse" by more than `margin`, on one comparator or else on all.

        Tasks that A has and B lacks count against B, unless `allow_missing`.
        """
        self.last_gate = apply_gate(self, rule, margin, None if key is None else self._known(key), allow_missing)
        return self.last_gate

    def keep_gate_of(self, earlier: "PairwiseResult") -> None:
        """Take over the gate's outcome from an earlier copy of this result, if nothing has changed since."""
        if (earlier.status, earlier.keys, earlier.pairs) == (self.status, self.keys, self.pairs):
            self.last_gate = earlier.last_gate

    def summary(self) -> str:
        return plain_summary(self)

    def tally(self, key: str) -> tuple[int, int, int]:
        return super().tally(self._known(key))

    def flips(self, key: str) -> int:
        return super().flips(self._known(key))

    def agreement(self, key_x: str, key_y: str) -> Agreement:
        return super().agreement(self._known(key_x), self._known(key_y))

    def _known(self, key: str) -> str:
        if key not in self.keys:
            raise UnknownKeyError(f"This result has no key {key!r}. Its keys are {', '.join(map(repr, self.keys))}.")
        return key

    def to_dict(self) -> dict[str, Any]:
        return {name: list(part) if isinstance(part, map) else part for name, part in self.document().items()}

    def document(self) -> dict[str, Any]:
        """`to_dict`, with the long lists left lazy, so that saving a large result needs no second copy of it."""
        facts = self.facts
        return {
            "schema_version": "0.1",
            "format_version": FORMAT_VERSION,
            "run_id": self.run_id,
            "label": self.label,
            "status": str(facts.status),
            "cause": facts.cause,
            "created_at": self.created_at,
            "ended_at": facts.ended_at,
            "duration_ms": self.duration_ms,
            "variant_a": self.variant_a,
            "variant_b": self.variant_b,
            "n_pairs": self.n_pairs,
            "keys": list(self.keys),
            "gate": None if self.last_gate is None else _gate_fields(self.last_gate),
            "verdicts": {key: verdict.model_dump(mode="json") for key, verdict in self.verdicts.items()},
            "win_rates": {key: _win_rate_fields(self.win_rate(key)) for key in self.keys},
            "flips": {key: self.flips(key) for key in self.keys},
            "usage": facts.usage.model_dump(),
            "fingerprint": facts.fingerprint,
            "stop_early": facts.stop_early,
            "stopped_at": facts.stopped_at,
            **facts.inputs.model_dump(),
            "variant_errors": facts.variant_errors,
            "thinking": facts.thinking,
            "failures": map(asdict, self.failures),
            "cases": map(_case_fields, self.cases),
            "pairs": map(_pair_fields, self.pairs),
            "swapped_reasoning": map(list, self.swapped_reasoning.items()),
        }

    def save(self, path: str | os.PathLike[str] | None = None) -> Path:
        """Write the result atomically, to a .json file, into a folder, or into the run's `store_dir`."""
        target = self.store_dir if path is None else Path(path)
        if target is None:
            raise InputError("This run had no store_dir, so save() needs a path.")
        if path is None or target.suffix != ".json":
            target = target / f"{self.run_id}.json"
        write_json(target, self.document())
        return target


def _gate_fields(gate: GateResult) -> dict[str, Any]:
    return {
        "rule": gate.rule,
        "margin": gate.margin,
        "keys": list(gate.keys),
        "allow_missing": gate.allow_missing,
        "passed": gate.passed,
        "reasons": list(gate.reasons),
    }


def _win_rate_fields(rate: WinRate) -> dict[str, Any]:
    return asdict(rate) | {"ci": list(rate.ci)}


def _case_fields(case: PairwiseCase) -> dict[str, Any]:
    return {
        "task_id": case.task_id,
        "key": case.key,
        "winner": case.winner,
        "reasoning": case.reasoning,
        "detail": dict(case.detail),
    }


def _pair_fields(pair: PairInfo) -> dict[str, Any]:
    return {
        "task_id": pair.task_id,
        "marks": pair.marks,
        "position": pair.position,
        "tags": list(pair.tags),
        "length_a": pair.length_a,
        "length_b": pair.length_b,
    }
