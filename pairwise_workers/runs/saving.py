"""Building the result from the outcomes that the callbacks stored, and saving it beside the run's file."""

import logging
from collections import defaultdict, deque
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..ledger.marks import Marks
from ..ledger.record import RunRecord
from ..ledger.state import RunState
from ..model.errors import RunError, TracesGoneError
from ..model.outcome import Mark, Outcome
from ..model.progress import progress
from ..model.spec import RunSpec
from ..model.status import Status
from ..results.assemble import assemble
from ..results.labelling import with_labels_kept
from ..results.meetings import assemble_meetings, contest_of
from ..results.ranking import Ranking
from ..results.result import PairwiseResult, RunFacts
from ..results.themes import Themes
from ..storage.run_file import RunFile, run_file_path
from .carry_over import drop_files_set_aside
from .collector import Collector
from .files import check_same_inputs, locked, publish, saved_result
from .status import status_of
from .upload import download

logger = logging.getLogger(__name__)

_TOO_LATE = (
    "This result was saved without the run's answers, which went to whoever saved it first. A full report needs "
    "their {run_id}.pairs beside it. With PAIRWISE_STORAGE_URL, every reader gets them."
)


class Fetched(NamedTuple):
    results: list[PairwiseResult]
    """The run's one, or one for each meeting."""
    ranking: Ranking | None


def fetch_result(
    record: RunRecord, state: RunState, collector: Collector, file: RunFile, store_dir: Path | None, replayed: bool
) -> Fetched | None:
    """None if the run changed while it was being read, so that what was read may not be whole."""
    spec, inputs = record.spec(), record.inputs()
    if spec is None:
        return None
    marks = record.marks(spec)
    collector.collect_all(state)
    has_traces = store_dir is None or not state.uploaded or _get_pairs(record, state, spec, collector, file, store_dir)
    if not has_traces:
        logger.warning("%s", note := _TOO_LATE.format(run_id=spec.run_id))
        inputs = inputs.model_copy(update={"notes": [*inputs.notes, note]})
    status = status_of(record.redis, spec, state)
    facts = RunFacts(
        status=status.status,
        cause=status.cause,
        fingerprint=spec.fingerprint,
        inputs=inputs,
        usage=status.usage,
        stop_early=spec.options.stop_early or spec.was_watched,
        stopped_at=state.stopped_at,
        ended_at=state.ended_at,
    )
    is_found = spec.finds_best and state.status is Status.STOPPED_EARLY
    cases, contest, duration = _cases(file, spec, marks, is_found), contest_of(spec, marks), state.duration_ms
    if spec.ranking is None:
        results = [assemble(spec, cases, facts, duration, store_dir)]
    else:
        results = list(assemble_meetings(spec, cases, marks, contest, facts, state.counters, duration, store_dir))
    for result in results:
        result.ask(spec.options.question)
    if not _is_unchanged(record, state):
        return None
    if state.status.ended and (stored := sum(r.n_cases + r.unmasked for r in results)) != state.decided:
        raise RunError(
            f"Run {spec.run_id!r} decided {state.decided} cases, and {stored} of them are stored. If Redis "
            "evicts keys, set its maxmemory-policy to noeviction. Then delete the run and submit it again."
        )
    ranking = None
    if spec.ranking is not None:
        from ..results.leaderboard import ranking_of  # Late, since it brings scipy.

        ranking = ranking_of(spec, status, results, contest)
    if store_dir is not None:
        in_place = publish(file, store_dir, spec) if file.get("has_pairs") else None
        with locked(store_dir, spec.run_id):
            if not _is_unchanged(record, state):  # Someone may have saved a later result, which this must not replace.
                return None
            results = [_save(result, store_dir, replayed) for result in results]
            if ranking is not None:
                ranking.save(store_dir)
                if in_place is not None and has_traces:
                    drop_files_set_aside(store_dir, spec, results)
        if in_place is not None and not in_place.get("saved"):
            in_place.set({"saved": True})
        if in_place is not None and state.batch_revision and state.status is Status.COMPLETE and not state.failed:
            in_place.drop_replies()
        if in_place is not None and state.status.ended and spec.storage.kind == "redis":
            record.free_traces()
    for result in results:
        result.replayed = replayed
    return Fetched(results, ranking)


def _is_unchanged(record: RunRecord, state: RunState) -> bool:
    now = record.state()
    return now is not None and all(
        getattr(now, name) == getattr(state, name) for name in ("creator", "format", "generation", "status")
    )


def _cases(file: RunFile, spec: RunSpec, marks: Marks, best_is_found: bool) -> Iterator[Outcome]:
    """The ledger's marks say which of the file's outcomes count.

    A failure stands until it has been redone, or until a retry has found the best without it.
    """
    with progress("Saving", spec.cases // len(spec.keys)) as advance:
        for number, outcome in enumerate(file.cases_in_order(spec)):
            mark = marks[outcome.unit]
            if outcome.mark is (Mark.FAILED if mark is Mark.TO_REDO and not best_is_found else mark):
                yield outcome
            if number % 4096 == 0:
                advance(number // len(spec.keys))


def _get_pairs(
    record: RunRecord, state: RunState, spec: RunSpec, collector: Collector, file: RunFile, store_dir: Path
) -> bool:
    """Whether the store folder has, or will have, the run's traces."""
    try:
        download(record, spec, state.format, collector.storage, file)
    except TracesGoneError:
        return run_file_path(store_dir, spec.run_id).exists()
    return not collector.lacks_traces


def _save(result: PairwiseResult, store_dir: Path, replayed: bool) -> PairwiseResult:
    if (earlier := saved_result(store_dir, result.run_id)) is not None:
        check_same_inputs(earlier, result.facts.fingerprint)
        if _is_same(earlier, result, replayed or result.facts.ranking is not None):
            if not _has_moved(earlier, result):
                return earlier  # It may have gained a gate's outcome, or people's labels.
            _keep_history(earlier, result)
        if result.last_gate is None:
            result.keep_gate_of(earlier)
        result.set_themes(_themes_kept(earlier, result))
    result = with_labels_kept(result, earlier)
    result.save()
    return result


def _has_moved(earlier: PairwiseResult, result: PairwiseResult) -> bool:
    """A meeting is now in another file. One of release 0.1 stays with the file that it has."""
    return earlier.facts.ranking not in (None, result.facts.ranking)


def _themes_kept(earlier: PairwiseResult, result: PairwiseResult) -> Themes | None:
    """They know a case by its position, and a ranking with one more variant may have more rows."""
    if not (themes := earlier.facts.themes) or not _has_moved(earlier, result):
        return themes
    now = defaultdict[str, deque[int]](deque)
    for pair in result.table.pairs():
        now[pair.task_id].append(pair.position)
    return themes.moved({pair.position: at.popleft() for pair in earlier.table.pairs() if (at := now[pair.task_id])})


def _keep_history(earlier: PairwiseResult, result: PairwiseResult) -> None:
    kept = {name: getattr(earlier.facts, name) for name in ("ended_at", "stop_early")}
    result.facts = result.facts.model_copy(update=kept)
    result.created_at, result.duration_ms = earlier.created_at, earlier.duration_ms
    vars(result).pop("verdicts", None)


def _is_same(earlier: PairwiseResult, result: PairwiseResult, replayed: bool) -> bool:
    has_labels = bool(set(earlier.keys) - set(result.keys))
    may_be = replayed or has_labels or (result.status.ended and earlier.facts.ended_at == result.facts.ended_at)
    is_alike = (earlier.status, earlier.facts.stopped_at) == (result.status, result.facts.stopped_at)
    if result.facts.ranking is not None:  # It counts as replayed whenever the ranking goes on without it.
        is_alike &= earlier.facts.question == result.facts.question
        is_alike &= all(earlier.table.counts[k].failures == result.table.counts[k].failures for k in result.keys)
    return may_be and is_alike and all(earlier.tally(k) == result.tally(k) for k in result.keys)
