"""Outcomes as the events that a caller's stream receives."""

from collections.abc import Iterator
from dataclasses import asdict

from ag2.eval.events import EvalEvent, PairwiseCompared, PairwiseCompleted, PairwiseStarted

from ..model.events import PairwiseFailed
from ..model.outcome import Failure, Mark, Outcome
from ..model.spec import RunSpec
from ..results.result import PairwiseResult

_Named = RunSpec | PairwiseResult


def started(run: _Named, pairs: int) -> EvalEvent:
    return PairwiseStarted(
        run_id=run.run_id, label=run.label, variant_a=run.variant_a, variant_b=run.variant_b, total=pairs
    )


def of_outcome(run: RunSpec, key: str, outcome: Outcome) -> EvalEvent:
    if outcome.mark is Mark.FAILED:
        return _failed(run, outcome.failure(key))
    return _compared(run, outcome.pair.task_id, key, outcome.winner)


def replay(result: PairwiseResult) -> Iterator[EvalEvent]:
    """The events of a run that only its file remembers."""
    yield started(result, result.n_pairs)
    yield from (_compared(result, case.task_id, case.key, case.winner) for case in result.iter_cases())
    yield from (_failed(result, failure) for failure in result.iter_failures())
    yield PairwiseCompleted(run_id=result.run_id, label=result.label, result=result)


def _compared(run: _Named, task_id: str, key: str, winner: str) -> EvalEvent:
    return PairwiseCompared(run_id=run.run_id, label=run.label, task_id=task_id, key=key, winner=winner)


def _failed(run: _Named, failure: Failure) -> EvalEvent:
    fields = {name: value for name, value in asdict(failure).items() if name != "traceback"}
    return PairwiseFailed(run_id=run.run_id, label=run.label, **fields)
