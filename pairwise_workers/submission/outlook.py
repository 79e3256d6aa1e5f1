"""How often an unchanged agent would pass a run's gate, said before anything is paid for."""

from collections import Counter
from dataclasses import dataclass

from ..model.question import Rule
from ..model.spec import RunSpec
from ..results.wording import count
from ..stats.decision import Method
from ..stats.planning import Rates, forecast, tasks_to_pass

TYPICAL_TIES = 0.5
_TIES = (0.0, TYPICAL_TIES, 0.8)
"""How often a comparator ties is not known beforehand, and matters as much as the number of tasks."""
_ENOUGH = 0.8


@dataclass(frozen=True)
class Outlook:
    rule: Rule
    keys: list[str]
    passes: dict[float, float]
    """The chance for each of those comparators, by the share of tasks that tie."""
    text: str


def outlooks(spec: RunSpec) -> list[Outlook]:
    rules = spec.options.question.rules_for(spec.keys) if spec.pairs else {}
    return [_outlook(spec, rule, [key for key in rules if rules[key] == rule]) for rule in Counter(rules.values())]


def _outlook(spec: RunSpec, rule: Rule, keys: list[str]) -> Outlook:
    question, watched, tasks = spec.options.question, spec.options.stop_early, spec.pairs // spec.repeats
    margin, missing = question.tolerance, 0 if question.allow_missing else spec.missing
    if rule == "better":
        chance = forecast(rule, margin, Rates.unchanged(TYPICAL_TIES), tasks, watched=watched, missing=missing).passes
        rates = Rates.unchanged(TYPICAL_TIES)
        needed = tasks_to_pass(Rates(rates.win + margin, rates.loss - margin), 0, _method(watched))
        text = f"Gate better: an unchanged agent would pass about {chance:.0%} of the time."
        if needed and margin <= rates.loss:
            text += (
                f" One with a win rate of {0.5 + margin:.0%} needs about {needed:,} tasks to pass four times in five."
            )
        return Outlook(rule, keys, {TYPICAL_TIES: chance}, text)
    passes = {
        ties: forecast(rule, margin, Rates.unchanged(ties), tasks, watched=watched, missing=missing).passes
        for ties in _TIES
    }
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
    elif typical < _ENOUGH:
        text += _remedy(tasks, margin, _method(watched))
    return Outlook(rule, keys, passes, text)


def _remedy(tasks: int, margin: float, method: Method) -> str:
    rates = Rates.unchanged(TYPICAL_TIES)
    margins = (n / 100 for n in range(1, 50))
    wider = next((m for m in margins if m > margin and (tasks_to_pass(rates, m, method) or 0) <= tasks), None)
    needed = tasks_to_pass(rates, margin, method)
    ways = [f"about {needed:,} tasks"] if needed and needed > tasks else []
    ways += [f"a margin of {wider:g}"] if wider else []
    return f" To pass four times in five it needs {', or '.join(ways)}." if ways else ""


def _method(watched: bool) -> Method:
    return Method.SEQUENTIAL if watched else Method.FIXED
