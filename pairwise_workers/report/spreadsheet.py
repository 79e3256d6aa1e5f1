"""CSV: a row for each case, failures included, and for each case that an unmatched task would have had."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import product
from pathlib import Path

from ..model.answers import answers, questions, shown_reference
from ..model.codec import DamagedDataError, Pair
from ..model.context import as_text
from ..model.errors import InputError, MissingFileError
from ..model.outcome import Failure
from ..results.biases import lean
from ..results.files import write_sheet
from ..results.ranking import Ranking
from ..results.result import PairwiseResult
from ..results.sample import is_unlabelled
from ..results.stability import unstable_tasks
from ..results.stored import open_pairs
from ..storage.pairs import StoredPairs
from .ranking import results_of

logger = logging.getLogger(__name__)

COLUMNS = (
    *("task_id", "key", "winner", "flipped", "reasoning", "swapped_reasoning", "failure_kind", "failure_message"),
    *("tags", "length_a", "length_b", "in_verdict"),
    *("sample", "unstable", "question", "reference", "answer_a", "answer_b"),
)
RANKING_COLUMNS = ("variant_a", "variant_b", "rating_a", "rating_b", "win_rate_b", *COLUMNS)


def write_csv(result: PairwiseResult, path: Path) -> None:
    write_sheet(path, COLUMNS, _whole_lines(result))


def write_ranking_csv(ranking: Ranking, folder: Path | None, path: Path) -> None:
    results, problems = results_of(ranking, folder)
    if problems:
        raise InputError(f"The CSV report lists every case of the ranking. {problems[0]}")
    lines = (line for result in results.values() for line in _ranked_lines(ranking, result))
    write_sheet(path, RANKING_COLUMNS, lines)


def _ranked_lines(ranking: Ranking, result: PairwiseResult) -> Iterator[tuple[object, ...]]:
    a, b, figures = result.variant_a, result.variant_b, {}
    for key, board in ranking.leaderboards.items():
        ratings = {standing.variant: round(standing.rating, 1) for standing in board.standings}
        met = board.matrix.get(b, {}).get(a)
        figures[key] = ratings.get(a), ratings.get(b), met and met.win_rate
    for line in _whole_lines(result):
        yield a, b, *figures.get(str(line[COLUMNS.index("key")]), (None, None, None)), *line


def _whole_lines(result: PairwiseResult) -> Iterator[tuple[object, ...]]:
    with ExitStack() as opened:
        try:
            pairs = opened.enter_context(open_pairs(result))
        except (MissingFileError, DamagedDataError) as error:
            pairs = None
            logger.warning("The report has no questions or answers. %s", error)
        yield from ((*line, *[None] * (len(COLUMNS) - len(line))) for line in _lines(result, pairs))


def _texts(pair: Pair) -> tuple[str, ...]:
    task, traces = pair.known_task, [trace for trace in (pair.a, pair.b) if trace is not None]
    said = ("" if trace is None else _turns(answers(trace)) for trace in (pair.a, pair.b))
    return (
        _turns(questions(task, *traces)),
        as_text(shown_reference(task)),
        *said,
    )


def _turns(texts: list[str]) -> str:
    return texts[0] if len(texts) == 1 else "\n\n".join(f"Turn {turn}: {text}" for turn, text in enumerate(texts, 1))


def _lines(result: PairwiseResult, pairs: StoredPairs | None) -> Iterator[tuple[object, ...]]:
    stopped_at, labelled = result.facts.stopped_at, result.table.label_keys
    sample = result.sample() if result.table.repeats else None
    unstable = {
        key: {task.task_id for task in unstable_tasks(sample, column)}
        for column, key in enumerate(result.keys)
        if sample
    }
    for row in result.table.rows():
        facts = "; ".join(row.tags), row.length_a, row.length_b, stopped_at is None or row.position < stopped_at
        pair = None if pairs is None else pairs.at(row.position)
        texts = () if pair is None else _texts(pair)
        for cell in row.cells:
            if cell is None or (cell.key in labelled and is_unlabelled(cell)):
                continue
            about = *facts, pair and pair.sample + 1, row.task_id in unstable.get(cell.key, ()), *texts
            if isinstance(cell, Failure):
                yield row.task_id, cell.key, None, None, None, None, cell.kind, cell.message, *about
            else:
                flipped = None if (leaning := lean(cell.judging)) is None else leaning != 0
                reasons = cell.reasoning, cell.swapped_reasoning
                yield row.task_id, cell.key, cell.winner, flipped, *reasons, None, None, *about
    for side, other in ("ab", "ba"):
        why = f"missing_in_{other}", f"Only {side.upper()} has this task."
        for task_id, key in product(result.facts.inputs.unmatched[side], result.keys):
            if key not in labelled:
                yield task_id, key, None, None, None, None, *why, None, None, None, False
