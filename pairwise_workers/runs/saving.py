"""Fetching the result that the callbacks built, and saving it with its pairs."""

import logging
from collections.abc import Iterator
from pathlib import Path

from ..ledger.record import RunRecord, RunState
from ..model.errors import RunError, SaveError
from ..model.spec import RunSpec
from ..results.archive import StoredPair, archive_path, write_archive
from ..results.assemble import assemble
from ..results.result import PairwiseResult, RunFacts
from .restore import check_same_inputs, saved_file
from .status import status_of

logger = logging.getLogger(__name__)


class _PairsGone(Exception):
    pass


def fetch_result(record: RunRecord, state: RunState, store_dir: Path | None, replayed: bool) -> PairwiseResult | None:
    """None if the run changed while it was being read, so that what was read may not be whole."""
    spec = record.spec()
    if spec is None:
        return None
    status = status_of(record.redis, spec, state)
    facts = RunFacts(
        status=status.status,
        cause=status.cause,
        fingerprint=spec.fingerprint,
        inputs=record.inputs(),
        usage=status.usage,
        stop_early=spec.options.stop_early,
        stopped_at=state.stopped_at,
        ended_at=state.ended_at,
    )
    latest = {outcome.unit: outcome for outcome in record.outcomes()}
    outcomes = sorted(latest.values(), key=lambda outcome: (outcome.pair.order, outcome.unit))
    result = assemble(spec, outcomes, facts, state.duration_ms, store_dir)
    after = record.state()
    if after is None or (after.creator, after.generation) != (state.creator, state.generation):
        return None
    if state.status.ended and len(result.cases) + result.unmasked != state.decided:
        raise RunError(
            f"Run {spec.run_id!r} decided {state.decided} cases, and Redis has {len(result.cases)} of them. "
            "If it evicts keys, set its maxmemory-policy to noeviction. Then delete the run and submit it again."
        )
    result = result if store_dir is None else _save(record, spec, result, store_dir, replayed)
    result.replayed = replayed
    return result


def _save(record: RunRecord, spec: RunSpec, result: PairwiseResult, store_dir: Path, replayed: bool) -> PairwiseResult:
    if (earlier := saved_file(store_dir, spec.run_id)) is not None:
        check_same_inputs(earlier, spec)
    if earlier is not None and _is_same(earlier, result, replayed):
        result = earlier  # It may have gained a gate's outcome, or people's labels.
    elif earlier is not None and (labels := set(earlier.keys) - set(result.keys)):
        logger.warning("The run has changed, so the labels under %s must be added to it again.", ", ".join(labels))
    try:
        if result is not earlier:
            if earlier is not None:
                result.keep_gate_of(earlier)
            result.save()
        write_archive(archive_path(store_dir, spec.run_id), spec.fingerprint, _stored_pairs(record, spec))
    except _PairsGone:  # Whoever saved the run first has them.
        return result
    except SaveError as error:
        raise SaveError(f"{error} Nothing is lost: get the result with `pairwise result {spec.run_id}`.") from error
    record.free_traces()
    return result


def _is_same(earlier: PairwiseResult, result: PairwiseResult, replayed: bool) -> bool:
    labels = set(earlier.keys) - set(result.keys)
    may_be = replayed or labels or (result.status.ended and earlier.facts.ended_at == result.facts.ended_at)
    decided = sum(case.key not in labels for case in earlier.cases)
    return bool(may_be) and earlier.status is result.status and decided == len(result.cases)


def _stored_pairs(record: RunRecord, spec: RunSpec) -> Iterator[StoredPair]:
    for position, pair, produced in record.pairs(spec):
        if pair is None:
            raise _PairsGone
        yield StoredPair(position, pair, *produced)
