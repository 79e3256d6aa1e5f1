"""Whether the tasks that a run has read settle a question. The stopping rule and a resume both ask here."""

from ..model.options import RunOptions
from ..model.question import Question
from ..stats.stopping import gate_is_lost, is_settled
from .cautions import blindness, regression
from .data import ResultData
from .gate import apply_gate

_SILENT_TASKS = 16
"""A sound variant may give a few empty answers in a row. After this many, the fault is in its set-up."""


def settles(result: ResultData, question: Question) -> bool:
    verdicts = result.verdicts
    if not verdicts or question.unknown_keys(result.keys):
        return False
    if silent := [verdict.n for verdict in verdicts.values() if verdict.reason == "no_answers"]:
        return max(silent) >= _SILENT_TASKS
    missing = next(iter(verdicts.values())).missing
    tallies = {key: verdict.tally for key, verdict in verdicts.items() if not verdict.unlabelled}
    if not question.rules:
        # Ties from a comparator that could not have shown a difference are no equivalence.
        is_blind = any(verdicts[key].decision == "inconclusive" and blindness(result, key) for key in tallies)
        return not is_blind and is_settled(question, tallies, missing)
    gate = apply_gate(result, question)
    has_regression = question.slices and any(regression(verdicts[key]) for key in gate.keys)
    return gate.passed or has_regression or gate_is_lost(question, tallies, missing)


def stop_stands(result: ResultData, options: RunOptions) -> bool:
    """False if the result rests on an early stop that is not enough for these options."""
    if result.facts.stopped_at is None:
        return True
    question = options.question
    # Labels that were added afterwards had no part in the stop, and more cases would not change what they say.
    is_beyond_doubt = question == result.facts.question and (question.is_plain or bool(result.table.label_keys))
    return options.stop_early and (is_beyond_doubt or settles(result, question))
