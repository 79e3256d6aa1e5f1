"""Verdicts in words, the same in the terminal and in every report. All of it is plain text."""

from contextlib import suppress
from datetime import UTC, datetime

from ..model.status import Status
from ..model.usage import Spend
from ..stats.tally import Interval
from .data import ResultData
from .verdict import Estimate, Verdict

UNDEFINED = "n/a"
DECISIONS = {"a": "A is better", "b": "B is better", "inconclusive": "inconclusive"}
COLUMNS = ("Verdict", "B wins", "Ties", "A wins", "Failed", "B's win rate", "95% interval", "p")
CUT_SHORT = {Status.BUDGET_EXHAUSTED: "ran out of budget", Status.CANCELLED: "was cancelled", Status.FAILED: "failed"}


def percent(rate: float | None) -> str:
    return UNDEFINED if rate is None else f"{rate:.1%}"


def span(interval: Interval | None) -> str:
    return UNDEFINED if interval is None else f"{percent(interval[0])} to {percent(interval[1])}"


def p_text(p_value: float | None) -> str:
    if p_value is None:
        return UNDEFINED
    # Three places near the threshold, so that 0.049 and 0.051 do not both read 0.05.
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}" if p_value < 0.1 else f"{p_value:.2f}"


def points(margin: float) -> str:
    return f"{margin * 100:g} point{'' if margin == 0.01 else 's'}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def side_name(result: ResultData, side: str) -> str:
    """ "B", or "new-prompt (B)" if the variant has a name."""
    return lettered(result.variant_a if side == "a" else result.variant_b, side)


def lettered(name: str, side: str) -> str:
    letter = side.upper()
    return name if name == letter or name.endswith(f"({letter})") else f"{name} ({letter})"


def cells(estimate: Estimate) -> list[str]:
    """A table row under COLUMNS."""
    counts = (estimate.wins, estimate.ties, estimate.losses, estimate.failed)
    return [
        DECISIONS[estimate.decision],
        *(f"{number:,}" for number in counts),
        percent(estimate.win_rate),
        span(estimate.interval),
        p_text(estimate.p_value),
    ]


def headline(result: ResultData) -> str:
    """The whole result in a sentence. A key of labels may be someone's name, so it names none."""
    verdicts = {key: result.verdicts[key] for key in result.judged_keys}
    if len(verdicts) == 1 or result.table.label_keys.intersection(verdicts):
        first, *others = {claim(result, key) for key in verdicts}
        return "People's labels do not all give the same verdict." if others else f"{first}."
    keys = {side: [key for key, v in verdicts.items() if v.decision == side] for side in DECISIONS}
    parts = [f"{side_name(result, side)} is better on {_listed(keys[side])}" for side in "ba" if keys[side]]
    if silent := [key for key, verdict in verdicts.items() if verdict.reason == "no_answers"]:
        return claim(result, silent[0]) + "."
    for finding in ("equivalent", "not_worse"):
        if close := [key for key in keys["inconclusive"] if result.verdicts[key].within_margin == finding]:
            parts.append(f"{_closeness(result, finding)} on {_listed(close)}")
    if parts and (rest := [key for key in keys["inconclusive"] if not result.verdicts[key].within_margin]):
        parts.append(f"inconclusive on {_listed(rest)}")
    basis = next((_basis(result, verdict) for verdict in verdicts.values() if verdict.n), "")
    return f"{'; '.join(parts) or 'Inconclusive on every comparator'}{basis}."


def claim(result: ResultData, key: str) -> str:
    verdict = result.verdicts[key]
    if verdict.reason == "no_answers":
        return f"No decision: {' and '.join(side_name(result, side) for side in verdict.unanswered)} answered nothing"
    basis = _basis(result, verdict) if verdict.n and not verdict.unlabelled else ""
    if verdict.decision == "inconclusive" and verdict.within_margin:
        return f"{_closeness(result, verdict.within_margin)}{basis}"
    if verdict.decision == "inconclusive":
        return f"Inconclusive: {_why_inconclusive(verdict)}{basis}"
    loser = "a" if verdict.decision == "b" else "b"
    little = (
        f", by less than {points(result.facts.question.tolerance)}" if verdict.within_margin == "equivalent" else ""
    )
    return f"{side_name(result, verdict.decision)} is better than {side_name(result, loser)}{little}{basis}"


def _closeness(result: ResultData, finding: str) -> str:
    a, b, margin = side_name(result, "a"), side_name(result, "b"), points(result.facts.question.tolerance)
    if finding == "equivalent":
        return f"{b} and {a} are equivalent within {margin}"
    return f"{b} is no more than {margin} worse than {a}"


def _basis(result: ResultData, verdict: Verdict) -> str:
    """A further sentence, if there are tasks outside the sample: one side lacks them, or the run never got to them."""
    unmatched = result.facts.inputs.unmatched
    left_out = len(unmatched.a) + len(unmatched.b)
    if not left_out and result.status is Status.COMPLETE and not stopped_early(result):
        return ""
    sampled = verdict.n + verdict.tally.unknown + (verdict.unlabelled or 0)
    repeats = result.facts.inputs.repeats  # The table knows only of the samples that the run came to.
    total = (result.n_pairs // repeats if repeats > 1 else result.n_pairs - result.table.repeats) + left_out
    return f". That rests on {sampled:,} of {count(total, 'task')}" if sampled < total else ""


def evidence(verdict: Verdict) -> str:
    """The figures behind a claim, and what would settle it."""
    if not verdict.n:
        return f"{count(verdict.failed, 'task')} failed." if verdict.failed else ""
    if verdict.reason == "no_answers":
        return (
            "Every task ended in a crash or an empty answer. Check the set-up, or which field was read as the answer."
        )
    p_value = p_text(verdict.p_value)
    text = (
        f"B's win rate is {percent(verdict.win_rate)} over {count(verdict.n, 'task')} "
        f"(95% interval {span(verdict.interval)}, p {'< ' + p_value[1:] if '<' in p_value else '= ' + p_value})."
    )
    if verdict.within_margin:
        return text
    if verdict.more_tasks is not None:
        return f"{text} If this lead is real, about {count(verdict.more_tasks, 'more task')} would settle it."
    if verdict.reason == "too_close" and verdict.wins == verdict.losses:
        return f"{text} Neither side leads, so more tasks may only narrow the interval."
    if verdict.reason is not None:
        return f"{text} Deal with the undecided tasks before adding more."
    return text


def sentence(result: ResultData, key: str) -> str:
    return f"{claim(result, key)}. {evidence(result.verdicts[key])}".rstrip()


def stopped_early(result: ResultData) -> bool:
    """A run whose last cases were in flight at the stop ends as complete, and still rests on the pairs before it."""
    stopped_at = result.facts.stopped_at
    is_late = result.status is Status.COMPLETE and stopped_at is not None and stopped_at < result.n_pairs
    return is_late or result.status is Status.STOPPED_EARLY


def status_sentence(result: ResultData) -> str:
    """How the run ended."""
    total, stopped_at = count(result.n_pairs, "pair"), result.facts.stopped_at
    if stopped_early(result) and result.facts.ranking:
        return f"To find the best, the ranking needed {result.facts.ranking.pairs:,} of {total} of these two."
    if stopped_early(result):
        what = "the gate was settled" if result.facts.question.rules else "the answer was certain"
        return f"The run stopped early: {what} after {stopped_at or len(result.table):,} of {total}."
    if result.status is Status.COMPLETE:
        return f"The run is complete, with {total}."
    what, cause = CUT_SHORT.get(result.status, "is not finished,"), (result.cause or "").rstrip(".")
    cause = "" if cause in ("", f"It {what}") else f" {cause}."
    return f"The run {what} with {len(result.table):,} of {total} reached.{cause}"


def ended_at(result: ResultData) -> str:
    """Results of release 0.1.0 have only the time at which they began."""
    return result.facts.ended_at or result.created_at


def replay_sentence(result: ResultData) -> str:
    when = ended_at(result)
    with suppress(ValueError):
        when = f"{datetime.fromisoformat(when).astimezone(UTC):%Y-%m-%d %H:%M} UTC"
    return f"This is a replay of the result from {when}. Nothing was run now: use a new run id for that."


def usage_sentence(usage: Spend, replayed: bool = False) -> str | None:
    if not usage.calls and not usage.cached_calls:
        return None
    cached = f" and {usage.cached_calls:,} from the cache" if usage.cached_calls else ""
    cost = "cost unknown" if usage.cost_usd is None else f"${usage.cost_usd:,.{2 if usage.cost_usd >= 1 else 4}f}"
    tokens = f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out"
    then = " That was spent then, and nothing now." if replayed else ""
    return f"{count(usage.calls, 'model call')}{cached}; {tokens}; {cost}.{then}"


def _why_inconclusive(verdict: Verdict) -> str:
    if verdict.reason == "no_cases":
        return "no task was decided"
    if verdict.reason == "too_close":
        return "the difference could be chance"
    leader, kind = "B" if verdict.wins > verdict.losses else "A", "unfinished" if verdict.unfinished else "failed"
    kind = "failed or unfinished" if verdict.failed and verdict.unfinished else kind
    return f"{leader} leads, but {count(verdict.tally.unknown, f'{kind} task')} could overturn that"


def _listed(keys: list[str]) -> str:
    names = [f"'{key}'" for key in keys]
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"
