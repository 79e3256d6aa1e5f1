"""How often an unchanged agent would pass a run's gate, said before anything is paid for."""

from collections import Counter
from dataclasses import dataclass

from ..model.question import Rule
from ..model.spec import RunSpec
from ..results.wording import count
from ..stats.decision import Method
from ..stats.planning import POWER, Rates, forecast, tasks_to_pass
from .prepare import Submission

TYPICAL_TIES = 0.5
_TIES = (0.0, TYPICAL_TIES, 0.8)
"""How often a comparator ties is not known beforehand, and matters as much as the number of tasks."""
_IDS_AT_ONCE = 500


@dataclass(frozen=True)
class Outlook:
    rule: Rule
    keys: list[str]
    passes: dict[float, float]
    """The chance for each of those comparators, by the share of tasks that tie."""
    text: str


def outlooks(submission: Submission) -> list[Outlook]:
    """How many tasks have labels is not known here, so there is none for a key of labels."""
    spec, labels = submission.spec, label_keys(submission)
    rules = spec.options.question.rules_for(key for key in spec.keys if key not in labels)
    if not rules or not spec.pairs:
        return []
    tasks = _tasks_in(submission)
    return [_outlook(spec, tasks, rule, [k for k in rules if rules[k] == rule]) for rule in Counter(rules.values())]


def label_keys(submission: Submission) -> set[str]:
    return {key for key, info in submission.inputs.provenance.comparators.items() if info.person}


def _tasks_in(submission: Submission) -> int:
    """A task counts once, however many traces a file has for it."""
    spec = submission.spec
    if not submission.inputs.repeated.a:
        return spec.pairs // spec.repeats
    pages = (range(spec.pairs)[start : start + _IDS_AT_ONCE] for start in range(0, spec.pairs, _IDS_AT_ONCE))
    return len({task_id for page in pages for task_id in submission.file.task_ids(page)})


def _outlook(spec: RunSpec, tasks: int, rule: Rule, keys: list[str]) -> Outlook:
    question, watched = spec.options.question, spec.options.stop_early
    margin, missing = question.tolerance, 0 if question.allow_missing else spec.missing

    def chance_with(ties: float) -> float:
        rates = Rates.unchanged(ties)
        return forecast(rule, margin, rates, tasks, watched=watched, missing=missing, slices=question.slices).passes

    if rule == "better":
        chance = chance_with(TYPICAL_TIES)
        rates = Rates.unchanged(TYPICAL_TIES)
        needed = tasks_to_pass(Rates(rates.win + margin, rates.loss - margin), 0, _method(watched))
        text = f"Gate better: an unchanged agent would pass about {chance:.0%} of the time."
        if needed and margin <= rates.loss:
            text += (
                f" One with a win rate of {0.5 + margin:.0%} needs about {needed:,} tasks to pass four times in five."
            )
        return Outlook(rule, keys, {TYPICAL_TIES: chance}, text)
    passes = {ties: chance_with(ties) for ties in _TIES}
    none, typical, most = passes.values()
    text = (
        f"Gate not-worse: on {count(tasks, 'task')}, an unchanged agent would pass about {typical:.0%} of the time if "
        f"half of them tie ({none:.0%} if none do, {most:.0%} if four in five do)."
    )
    if len(keys) > 1:
        text += (
            f" That is for each comparator: all {len(keys)} pass as seldom as {typical ** len(keys):.0%} of the time."
        )
    if missing:
        text += f" It counts the {count(missing, 'task')} that B lacks as lost."
    elif typical ** len(keys) < POWER:
        text += _remedy(tasks, margin, _method(watched), len(keys))
    return Outlook(rule, keys, passes, text)


def _remedy(tasks: int, margin: float, method: Method, keys: int) -> str:
    rates = Rates.unchanged(TYPICAL_TIES)
    margins = (n / 100 for n in range(1, 50))
    wider = next((m for m in margins if m > margin and (tasks_to_pass(rates, m, method, keys) or 0) <= tasks), None)
    needed = tasks_to_pass(rates, margin, method, keys)
    ways = [f"about {needed:,} tasks"] if needed and needed > tasks else []
    ways += [f"a margin of {wider:g}"] if wider else []
    return f" To pass {'them all ' * (keys > 1)}four times in five it needs {', or '.join(ways)}." if ways else ""


def _method(watched: bool) -> Method:
    return Method.SEQUENTIAL if watched else Method.FIXED
