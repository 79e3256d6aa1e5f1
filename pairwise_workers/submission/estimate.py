"""What a run would cost. No model is called, unless a sample is asked for."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import cast

from ag2.eval import Task, Trace

from ..ledger.cache import Cache
from ..llm.batch.api import PRICE_SHARE, BatchApi, batch_cost
from ..llm.endpoint import endpoint_of
from ..llm.prices import Tokens, cost, guess_tokens
from ..model.answers import answers, questions
from ..model.codec import EncodedPair, Pair, decode_pair, decode_trace
from ..model.component import Metering, PlannedCall
from ..model.errors import RedisUnreachableError, UnknownRunError
from ..model.outcome import CaseFailed
from ..model.seating import Seating, pair_for
from ..model.settings import Settings
from ..model.status import Status
from ..model.threads import in_thread
from ..model.usage import Spend, Usage, total
from ..runs.cluster import Cluster
from ..sources.record import ANSWER, Record, to_trace
from ..sources.stored_run import find_stored
from ..variants.variant import Variant
from ..worker.plan import Plan
from ..worker.work import as_compared, traces_of
from .batching import batch_apis
from .outlook import Outlook, outlooks
from .prepare import Submission
from .savings import savings_before
from .trial import Trial, run_trial

JUDGE_REPLY_TOKENS = 80
ANSWER_TOKENS = 400
_MESSAGE_OVERHEAD_TOKENS = 10
_CALLS_AT_ONCE = 500


@dataclass(frozen=True)
class Estimate:
    pairs: int
    cases: int
    usage: Usage
    assumptions: list[str]
    spent: Usage | None = None
    """On the sample."""
    gate: list[Outlook] = field(default_factory=list)
    """How often an unchanged agent would pass each of the gate's rules."""
    savings: list[str] = field(default_factory=list)
    variants: list[str] = field(default_factory=list)
    """The names, if the run is a ranking."""


async def estimate(submission: Submission, settings: Settings, store_dir: Path | None, sample: int = 0) -> Estimate:
    """`store_dir` is where an embedded run would find its cache. `sample` tasks are run for real, and paid for."""
    trial = await run_trial(submission, settings, sample) if sample and submission.spec.pairs else None
    return await in_thread(_Estimator(submission, trial).estimate, settings, store_dir)


class _Estimator:
    def __init__(self, submission: Submission, trial: Trial | None) -> None:
        self._submission = submission
        self._spec = submission.spec
        self._trial = trial
        self._plan = Plan(submission.spec, "", {}, submission.model_config)
        self._assumptions: list[str] = []
        self._paid: set[int] = set()
        """The columns that an earlier ranking of this id has done."""
        apis = batch_apis(submission.members, submission.model_config) if submission.spec.options.batch else []
        self._batched = {column for column, api in enumerate(apis) if isinstance(api, BatchApi)}

    def estimate(self, settings: Settings, store_dir: Path | None) -> Estimate:
        spec, spends = self._spec, [Spend() for _ in self._spec.members]
        self._explain()
        self._leave_out_meetings_in(store_dir)
        with ExitStack() as opened:
            cache, calls = self._cache(settings, store_dir, opened), self._calls(range(spec.pairs))
            while page := list(islice(calls, _CALLS_AT_ONCE)):
                digests = [call.digest for _, call, _ in page if call.digest]
                held = dict(zip(digests, cache.holds(digests), strict=True)) if cache and digests else {}
                for member, call, reply_tokens in page:
                    is_cached = held.get(call.digest or b"")
                    spend = Spend(cached_calls=1) if is_cached else self._spend(member, call, reply_tokens)
                    spends[member] = total([spends[member], spend])
        by_variant = {column.key: self._as_tried(number, spends[number]) for number, column in enumerate(spec.variants)}
        usage = Usage.of(dict(zip(spec.keys, spends[len(spec.variants) :], strict=True)), by_variant)
        spent = self._trial.usage if self._trial else None
        advice = outlooks(self._submission), savings_before(self._submission, usage)
        names = list(spec.names) if spec.ranking else []
        return Estimate(spec.cases // len(spec.keys), spec.cases, usage, self._assumptions, spent, *advice, names)

    def _leave_out_meetings_in(self, store_dir: Path | None) -> None:
        """A variant is taken to have all its answers if one of its meetings is complete."""
        spec, complete = self._spec, 0
        for number, meeting in enumerate(spec.meetings if store_dir else ()):
            head = (saved := find_stored(str(Path(store_dir or "", f"{meeting.run_id}.json")))) and saved.head
            if head and (head.get("status"), head.get("fingerprint")) == (Status.COMPLETE, meeting.fingerprint):
                self._paid.update(meeting.variants, spec.columns_of(number))
                complete += 1
        if complete:
            self._assumptions.append(f"{complete} of the {len(spec.meetings)} meetings are complete, and cost nothing.")

    def _explain(self) -> None:
        say, spec = self._assumptions.append, self._spec
        if self._trial is not None:
            tried = len(self._trial.positions)
            say(
                f"Four characters make a token. Answers and replies are as long as in a real sample of {tried} task(s)."
            )
        else:
            say(
                f"Four characters make a token, and a judge's reply is {JUDGE_REPLY_TOKENS} tokens, with no hidden "
                "reasoning."
            )
        if spec.variants and self._trial is None:
            other = "the answers that exist" if spec.ranking else "the other side's answer"
            length = (
                f"in {ANSWER_TOKENS} tokens" if len(spec.variants) == len(spec.names) else f"at the length of {other}"
            )
            say(
                f"A variant makes one call for each turn, and answers {length}, or up to its token limit. "
                "--sample 5 would measure that."
            )
        if len(spec.variants) == 1 and not spec.ranking:
            say(f"The answers of {'BA'[spec.side_of(0)]} exist, and cost nothing.")
        say(
            f"Nothing is asked again, and {'no variant is dropped' if spec.ranking else 'the run does not stop early'}."
        )
        if batched := [self._submission.members[column].title for column in sorted(self._batched)]:
            say(f"Calls in batches cost half ({', '.join(batched)}).")
        uncounted = (Metering.UNMETERED, Metering.UNKNOWN)
        if own := [member.title for member in self._submission.members if member.component.metering in uncounted]:
            say(f"Calls that your own code or service makes are not counted ({', '.join(own)}).")

    def _cache(self, settings: Settings, store_dir: Path | None, opened: ExitStack) -> Cache | None:
        """Only a pair whose answers both exist can be looked up."""
        is_metered = any(component.metering is Metering.METERED for component in self._submission.components)
        if len(self._spec.variants) > len(self._spec.names) - 2 or not self._spec.options.cache or not is_metered:
            return None
        try:
            cluster = next(Cluster.visit(settings, store_dir, self._spec.run_id))
        except UnknownRunError:
            return None
        except RedisUnreachableError:
            self._assumptions.append("Redis did not answer, so nothing is taken to be in the cache.")
            return None
        return Cache(opened.enter_context(closing(cluster)).redis)

    def _calls(self, positions: range | list[int]) -> Iterator[tuple[int, PlannedCall, int]]:
        """Each with the place of its member, and the tokens of its reply."""
        spec, components = self._spec, self._submission.components
        metered = {place for place, part in enumerate(components) if part.metering is Metering.METERED}
        for position in positions if metered else ():
            row = self._submission.file.read_pair(position)
            columns = Seating.from_bytes(row.task).columns(spec) if spec.ranking else range(spec.width)
            lengths = self._answer_lengths(row, [column for column in columns if not spec.is_case(column)])
            for column in columns:
                if (member := spec.member_of(column)) not in metered or column in self._paid:
                    continue
                component, pair = components[member], decode_pair(pair_for(spec, row, column))
                if isinstance(component, Variant):
                    calls = component.planned_calls(pair.known_task, self._plan.config_for(pair), lengths[column])
                    yield from ((member, call, lengths[column] // 4) for call in calls)
                    continue
                whole = _with_typical_answers(pair, [lengths[variant] for variant in spec.variants_for(column)])
                try:
                    traces = traces_of(as_compared(whole, spec.keep_thinking))
                    calls = component.planned_calls(component.task_of(whole), *traces)
                except CaseFailed:
                    continue
                yield from ((member, call, self._reply_tokens(component.key)) for call in calls)

    def _answer_lengths(self, row: EncodedPair, variants: list[int]) -> dict[int, int]:
        """By column."""
        if self._trial is not None or not variants:
            return dict(enumerate(max(1, length) for length in self._trial.answer_lengths)) if self._trial else {}
        given = [len(answer) for trace in row.traces if trace is not None for answer in answers(decode_trace(trace))]
        usual = sum(given) // len(given) if sum(given) >= len(given) > 0 else 4 * ANSWER_TOKENS
        config, lengths = self._plan.config_for(decode_pair(pair_for(self._spec, row, variants[0]))), {}
        for column in variants:
            limit = cast(Variant, self._submission.components[column]).token_limit(config)
            lengths[column] = min(usual, 4 * limit) if limit else usual
        return lengths

    def _reply_tokens(self, key: str) -> int:
        tried = self._trial.usage.by_comparator.get(key) if self._trial else None
        return (
            tried.output_tokens // tried.calls if tried and tried.calls and tried.output_tokens else JUDGE_REPLY_TOKENS
        )

    def _spend(self, member: int, call: PlannedCall, reply_tokens: int) -> Spend:
        tokens = Tokens(guess_tokens(call.characters) + _MESSAGE_OVERHEAD_TOKENS, reply_tokens)
        price = batch_cost if member in self._batched else cost
        dollars = price(endpoint_of(call.config), tokens, self._spec.options.prices) if call.config else None
        return Spend(calls=1, input_tokens=tokens.input, output_tokens=tokens.output, cost_usd=dollars)

    def _as_tried(self, column: int, planned: Spend) -> Spend:
        """A variant's bill in the trial, scaled up. It has what no plan shows: tool calls, and hidden reasoning."""
        trial = self._trial
        tried = trial.usage.by_variant.get(self._spec.variants[column].key) if trial else None
        if trial is None or tried is None or not tried.input_tokens or not planned.calls:
            return planned
        for_those = total(self._spend(at, call, 0) for at, call, _ in self._calls(trial.positions) if at == column)
        answered = trial.answered[column] / len(trial.positions)
        by_calls = planned.calls / for_those.calls / answered
        sent = round(tried.input_tokens * planned.input_tokens / for_those.input_tokens / answered)
        written = round(tried.output_tokens * by_calls)
        growth = (sent + written) / (tried.input_tokens + tried.output_tokens)
        share = PRICE_SHARE if column in self._batched else 1  # The trial does not wait for a batch.
        dollars = None if tried.cost_usd is None else tried.cost_usd * growth * share
        return Spend(calls=round(tried.calls * by_calls), input_tokens=sent, output_tokens=written, cost_usd=dollars)


def _with_typical_answers(pair: Pair, lengths: list[int]) -> Pair:
    """`lengths` are for the sides that have yet to answer."""
    if pair.problem is not None:
        return pair
    rest = iter(lengths)
    a, b = (own or _typical(pair.known_task, side * next(rest)) for side, own in (("a", pair.a), ("b", pair.b)))
    return replace(pair, a=a, b=b)


def _typical(task: Task, answer: str) -> Trace:
    return to_trace(Record(steps=[(ANSWER, answer)] * max(1, len(questions(task)))))
