"""What --stop-early, --best, --no-swap and --batch would save on a run, where they would save anything."""

from collections.abc import Iterator
from math import ceil, comb

from ..llm.batch.api import PRICE_SHARE, BatchApi
from ..model.question import Question, Rule
from ..model.spec import RunSpec
from ..model.usage import Spend, Usage, total
from ..results.cautions import blindness
from ..results.gate import apply_gate
from ..results.ranking import Ranking
from ..results.result import PairwiseResult
from ..results.sample import majority
from ..results.wording import count
from ..stats.planning import Rates, forecast
from ..stats.stopping import Watch
from .batching import batch_apis
from .outlook import TYPICAL_TIES, label_keys
from .prepare import Submission

_WORTH_SAYING = 0.8
"""Stopping early has a stricter test, so it is advised only if the run would take at most this share of its tasks."""
_FEW_CALLS = 100
_CLEAR_LEAD = Rates(0.35, 0.15)


def savings_before(submission: Submission, usage: Usage) -> list[str]:
    """For a dry run, with its estimate."""
    if usage.calls < _FEW_CALLS:
        return []
    stop = _only_the_best(submission.spec) if submission.spec.ranking else _stop_forecast(submission, usage)
    return [*stop, *_one_order(submission, usage, ()), *_batch(submission, usage)]


def savings_after(submission: Submission, result: PairwiseResult | Ranking, question: Question) -> list[str]:
    """For the next run like this one."""
    usage = result.usage
    if usage.calls < _FEW_CALLS or not result.status.has_answer:
        return []
    if isinstance(result, Ranking):
        return [*(() if submission.spec.finds_best else _only_the_best(submission.spec)), *_batch(submission, usage)]
    if result.replayed:
        return []
    biased = tuple(key for key, verdict in result.verdicts.items() if verdict.position and verdict.position.favours)
    return [
        *_stop_replayed(submission, result, question),
        *_one_order(submission, usage, biased),
        *_batch(submission, usage),
    ]


def _only_the_best(spec: RunSpec) -> Iterator[str]:
    """On each task, each comparator's leader meets the others."""
    names = len(spec.names)
    share = len(spec.keys) * (names - 1) / len(spec.meetings)
    if len(spec.meetings) == comb(names, 2) and share <= _WORTH_SAYING:
        what = "--best judges" if spec.finds_best else "To find only the best, --best would judge"
        yield f"{what} at most {ceil(100 * share)}% of these cases, and fewer as variants are dropped."


def _stop_forecast(submission: Submission, usage: Usage) -> Iterator[str]:
    spec, question = submission.spec, submission.spec.options.question
    if submission.inputs.repeated.a or question.slices or not spec.keys:
        return
    if label_keys(submission).intersection(question.rules_for(spec.keys) or spec.keys):
        return  # The pairs that have no label keep such a run from stopping.
    tasks, rules = spec.pairs // spec.repeats, set(question.rules_for(spec.keys).values())
    missing = 0 if question.allow_missing else spec.missing
    # Without a gate, a run stops where `better` would: at a winner, or if it has a margin, at equivalence.
    rule: Rule = "not-worse" if rules == {"not-worse"} else "better"
    margin = 0 if question.is_plain else question.tolerance
    caveat = ""
    for case, rates in (("the two are equal", Rates.unchanged(TYPICAL_TIES)), ("B's win rate is 60%", _CLEAR_LEAD)):
        taken = forecast(rule, margin, rates, tasks, watched=True, missing=missing).tasks
        if taken > _WORTH_SAYING * tasks:
            caveat = " If they are close it saves nothing, and its stricter test decides less often."
        else:
            later = ", or somewhat later with several comparators" if len(spec.keys) > 1 else ""
            yield (
                f"If {case} and half the tasks tie, --stop-early would end after about {taken:,} of "
                f"{count(tasks, 'task')}{later}, and save {_share_of(usage, 1 - taken / tasks)}.{caveat}"
            )


def _stop_replayed(submission: Submission, result: PairwiseResult, question: Question) -> Iterator[str]:
    """The run's own outcomes, read in the order in which a watched run would have met them."""
    spec = submission.spec
    if result.facts.stop_early or submission.inputs.repeated.a or len(result.table) < spec.pairs:
        return
    if not question.is_plain and _is_unsound(result, question):
        return  # Its counts would not have been trusted.
    width, tasks = len(spec.keys), spec.pairs // spec.repeats
    marks = bytearray(spec.pairs * width)
    for pair in result.table.pairs():
        marks[pair.position * width : (pair.position + 1) * width] = pair.marks[:width].encode()
    watch, step = Watch(question, spec.keys, tasks, spec.missing), spec.repeats * width
    for start in range(0, int(_WORTH_SAYING * tasks) * step, step or 1):
        if watch.add(majority(marks[start + key : start + step : width].decode()) for key in range(width)):
            yield (
                f"--stop-early could have ended this run after about {watch.tasks:,} of {count(tasks, 'task')}, and "
                f"saved {_share_of(result.usage, 1 - watch.tasks / tasks)}."
            )
            return


def _is_unsound(result: PairwiseResult, question: Question) -> bool:
    if question.rules:
        return any(check.finding == "unsound" for check in apply_gate(result, question).checks)
    return any(blindness(result, key) for key in result.keys)


def _one_order(submission: Submission, usage: Usage, biased: tuple[str, ...]) -> Iterator[str]:
    """Not for a judge that was seen to favour a position: both orders are what cancels that."""
    judges = [column.key for column in submission.spec.comparators if column.arguments.get("rules", {}).get("swap")]
    spend = total(usage.by_comparator[key] for key in judges if key not in biased and key in usage.by_comparator)
    if spend.calls:
        yield f"--no-swap would save {_share_of(spend, 0.5)}, but needs about a quarter more tasks to be as sure."


def _batch(submission: Submission, usage: Usage) -> Iterator[str]:
    spec = submission.spec
    if spec.options.batch:
        return
    spends = [usage.by_variant.get(column.key) for column in spec.variants] + [*map(usage.by_comparator.get, spec.keys)]
    apis = batch_apis(submission.members, submission.model_config)
    # A server of the user's own speaks the same protocol, but it has no price to halve, and seldom a batch API.
    batched = total(
        spend for spend, api in zip(spends, apis, strict=True) if spend and isinstance(api, BatchApi) and spend.cost_usd
    )
    if batched.calls:
        saved = _dollars(batched, 1 - PRICE_SHARE)
        yield f"--batch would save {saved} where the provider has a batch API, but can take up to a day."


def _share_of(spend: Spend, share: float) -> str:
    dollars = _dollars(spend, share)
    return f"about {count(round(spend.calls * share), 'call')}{f' ({dollars})' if dollars else ''}"


def _dollars(spend: Spend, share: float) -> str | None:
    amount = (spend.cost_usd or 0) * share
    return f"${amount:,.{2 if amount >= 1 else 4}f}" if amount else None
