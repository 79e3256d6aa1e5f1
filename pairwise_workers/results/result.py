"""The result of a run: AG2's, plus what a distributed, paid-for run must also say."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ag2.eval import PairwiseCase, WinRate

from ..model.errors import InputError
from ..model.outcome import Failure, Judging
from ..model.question import Question, Rules, check_margin, read_rules
from ..storage.label_file import changing_label_file, label_file_path
from .data import ResultData
from .facts import RunFacts
from .files import filled, write_json
from .gate import GateResult, apply_gate
from .rows import Decided, PairInfo, arranged, joined
from .summary import plain_summary
from .table import FAILURE_FIELDS, Table

__all__ = ["FORMAT_VERSION", "PairInfo", "PairwiseResult", "RunFacts"]

FORMAT_VERSION = 2


class PairwiseResult(ResultData):
    """AG2's `PairwiseRunResult`, with failures, usage and verdicts. A failure is never among `cases`."""

    def __init__(
        self,
        *,
        run_id: str,
        cases: tuple[PairwiseCase, ...] = (),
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
        table: Table | None = None,
    ) -> None:
        """A tie that stands for an error moves to `failures`. A `table` takes the place of the four lists."""
        super().__init__(
            run_id=run_id,
            label=label,
            table=_table(keys, cases, failures, pairs, swapped_reasoning or {}) if table is None else table,
            facts=facts or RunFacts(),
            variant_a=variant_a,
            variant_b=variant_b,
            created_at=created_at,
            duration_ms=duration_ms,
            n_pairs=n_pairs,
            store_dir=store_dir,
        )
        self.last_gate: GateResult | None = None
        """What `gate` last found. It is saved and reported. A changed result is a new object, which has none."""

    def gate(
        self,
        rule: Rules | None = None,
        *,
        margin: float | None = None,
        key: str | None = None,
        allow_missing: bool | None = None,
        slices: bool | None = None,
    ) -> GateResult:
        """Whether B is "better", or "not-worse" by more than `margin`. What is left out is as in the run's options.

        Args:
            rule: For every comparator, or as `{key: rule}` for each. The key "*" stands for all that are not named.
            margin: A share of win rate. The default, 0.05, is five points.
            key: Apply the rule to this comparator alone.
            allow_missing: Do not count against B the tasks that A has and B lacks.
            slices: Also fail if B is worse on the tasks of some tag.
        """
        own = self.facts.question
        if rule is None and not own.rules:
            raise InputError("This run was given no gate, so name one: gate('better') or gate('not-worse').")
        question = Question(
            rules=read_rules(own.rules if rule is None else rule, key),
            margin=own.margin if margin is None else check_margin(margin),
            slices=own.slices if slices is None else bool(slices),
            allow_missing=own.allow_missing if allow_missing is None else bool(allow_missing),
        )
        self.last_gate = apply_gate(self, question)
        return self.last_gate

    def ask(self, question: Question) -> bool:
        """Make this the run's own question, and apply its gate. True if that changed the result."""
        before = self.facts.question, self.last_gate
        if question != self.facts.question:
            self.facts = self.facts.model_copy(update={"question": question})
            vars(self).pop("verdicts", None)
        if question.rules and not question.unknown_keys(self.keys):
            self.gate()
        return before != (question, self.last_gate)

    def keep_gate_of(self, earlier: "PairwiseResult") -> None:
        """Take over the gate's outcome from an earlier copy of this result, if nothing has changed since."""
        is_alike = (earlier.status, earlier.keys) == (self.status, self.keys)
        is_alike &= earlier.facts.stopped_at == self.facts.stopped_at
        if is_alike and earlier.last_gate != self.last_gate and self.table.has_pairs_of(earlier.table):
            self.last_gate = earlier.last_gate

    def summary(self) -> str:
        return plain_summary(self)

    def to_dict(self) -> dict[str, Any]:
        return dict(filled(self.document()))

    def document(self) -> dict[str, Any]:
        """`to_dict`, with the long lists left lazy, so that saving a large result needs no second copy of it."""
        facts, table = self.facts, self.table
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
            **({"ranking": facts.ranking.model_dump()} if facts.ranking else {}),
            "stop_early": facts.stop_early,
            "question": facts.question.model_dump(),
            "stopped_at": facts.stopped_at,
            **facts.inputs.model_dump(),
            "variant_errors": {side: iter(ids) for side, ids in facts.variant_errors.items()},
            "thinking": {side: iter(ids) for side, ids in facts.thinking.items()},
            "themes": self.themes.model_dump(mode="json") if self.themes else None,
            "judgings": map(_judging_fields, table.judgings),
            "failures": map(_failure_fields, table.failure_values),
            "cases": map(_case_fields, table.case_values),
            "pairs": map(_pair_fields, table.pair_values),
            "swapped_reasoning": map(list, table.swapped_reasoning()),
        }

    def save(self, path: str | os.PathLike[str] | None = None) -> Path:
        """Write the result atomically, to a .json file, into a folder, or into the run's `store_dir`."""
        target = self.store_dir if path is None else Path(path)
        if target is None:
            raise InputError("This run had no store_dir, so save() needs a path.")
        if path is None or target.suffix != ".json":
            target = target / f"{self.run_id}.json"
        self.write(target)
        return target

    def write(self, path: Path) -> None:
        """In its own place, its labels go first to their file, so that they outlast any later save of the run.

        A copy has them in its JSON, and gets no such file: that would need the answers, and outlive the next copy.
        """
        own, labels, *_ = self.given_labels
        if labels and own is not None and own.resolve() == label_file_path(path).resolve():
            with changing_label_file(own) as file:
                file.add(labels)
        write_json(path, self.document())


def _table(
    keys: Sequence[str],
    cases: Iterable[PairwiseCase],
    failures: Iterable[Failure],
    pairs: Sequence[PairInfo],
    swapped: Mapping[int, str],
) -> Table:
    decided = (
        Decided(case.task_id, case.key, case.winner, case.reasoning, case.detail, swapped.get(index))
        for index, case in enumerate(cases)
    )
    if pairs:
        rows = joined(keys, ((pair, None) for pair in pairs), decided, iter(failures))
    else:
        rows = arranged(keys, (*decided, *failures), sorted)
    return Table(keys, rows, in_memory=True)


def _gate_fields(gate: GateResult) -> dict[str, Any]:
    return {
        "rule": gate.rule,
        "margin": gate.margin,
        "keys": list(gate.keys),
        "allow_missing": gate.allow_missing,
        "slices": gate.slices,
        "one_comparator": gate.one_comparator,
        "passed": gate.passed,
        "reasons": list(gate.reasons),
        "checks": [check._asdict() for check in gate.checks],
    }


def _win_rate_fields(rate: WinRate) -> dict[str, Any]:
    return asdict(rate) | {"ci": list(rate.ci)}


def _judging_fields(judging: Judging) -> dict[str, Any]:
    return {"by": str(judging.by), "first": judging.first, "picks": list(judging.picks), "drawn": judging.drawn}


def _failure_fields(values: tuple[Any, ...]) -> dict[str, Any]:
    return dict(zip(FAILURE_FIELDS, values, strict=True))


def _case_fields(values: tuple[Any, ...]) -> dict[str, Any]:
    task_id, key, winner, reasoning, detail, _ = values
    return {"task_id": task_id, "key": key, "winner": winner, "reasoning": reasoning, "detail": dict(detail)}


def _pair_fields(values: tuple[Any, ...]) -> dict[str, Any]:
    task_id, marks, position, tags, length_a, length_b, judging = values
    return {
        "task_id": task_id,
        "marks": marks,
        "position": position,
        "tags": list(tags),
        "length_a": length_a,
        "length_b": length_b,
        "judging": list(judging),
    }
