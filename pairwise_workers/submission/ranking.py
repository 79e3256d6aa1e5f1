"""Ranking several variants: an ordinary run for each pair of them, one after another on the same workers.

A variant whose answers are yet to be made first gets a run of its own for them, so that each is paid for once.
"""

import asyncio
import hashlib
import json
import logging
import os
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

from ag2.eval import InMemoryTraceSource, TraceRef
from ag2.stream import Stream

from ..llm.batch.api import BatchApi
from ..model.errors import InputError, RunError, RunRefusedError
from ..model.ids import check_run_id
from ..model.options import RunOptions
from ..model.outcome import Mark
from ..model.settings import Settings
from ..model.status import Status
from ..model.text import sample
from ..model.threads import in_thread
from ..model.usage import Spend, Usage, total
from ..results.ranking import Ranking
from ..results.result import PairwiseResult
from ..runs.handle import OnStatus
from ..sources import FileSuite, ReadOptions, load_suite, open_pair, open_source
from ..sources.opening import FileVariants
from ..sources.paths import PathLike
from ..sources.record import ANSWER, Record, to_trace
from ..sources.stored_run import find_stored
from ..variants.variant import Variant
from ..worker.plan import Component, ModelConfigs
from .batching import batch_apis
from .execute import check_own_keys, execute_at, open_cluster
from .prepare import NOTHING_TO_REPEAT, Request, Submission, prepare_comparison, prepare_suite
from .sides import Shared, Side, full_name_of, name_of, side_of

logger = logging.getLogger(__name__)

Sources = Mapping[str, Any] | Sequence[Any] | PathLike
Named = dict[str, Side | PathLike]
"""A path stands for answers, which are opened anew for each run."""


async def rank(
    sources: Sources,
    *,
    comparators: Iterable[Any],
    store_dir: PathLike | None,
    baseline: str | None = None,
    suite: Any = None,
    model_config: ModelConfigs = None,
    repeats: int = 1,
    concurrency: int | None = None,
    run_id: str | None = None,
    label: str | None = None,
    stream: Stream | None = None,
    options: RunOptions | None = None,
    settings: Settings | None = None,
    read_options: ReadOptions | None = None,
    on_status: OnStatus | None = None,
) -> Ranking:
    """Compare variants two by two, and put them on one scale. The other arguments are `evaluate_pairwise`'s.

    Args:
        sources: Variants in any of `run_pairwise`'s forms: by name, or in a list, where each goes by its own name.
            Or one file that holds them all.
        suite, model_config, repeats: As for `run_pairwise`. Answers that exist need no suite.
        baseline: Compare each of the others with this variant only.
        run_id: Names the ranking, and begins the id of each of its runs. Reusing it resumes them.
        options: The budgets are for the whole ranking. `stop_early` is refused, since it would bias the ratings.
        read_options: How to read the sources that are paths.
        on_status: Called with the progress of the run that is under way.
    """
    from ..results.leaderboard import ranking_of  # Late, since it brings scipy.

    settings, ranking_id = settings or Settings(), uuid4().hex if run_id is None else check_run_id(run_id)
    if getattr(options, "stop_early", False):
        raise InputError("A ranking cannot stop early, since win rates at the stop overstate leads. Run it in full.")
    reading = read_options or ReadOptions()
    tasks, shared = None if suite is None else load_suite(suite), _one_file(sources, reading)
    named: Named = _named(sources, reading) if shared is None else dict.fromkeys(shared.names, "")
    baseline = baseline and _find(baseline, named)
    meetings = [(baseline, name) for name in named if name != baseline] if baseline else list(combinations(named, 2))
    if shared is not None and not (meetings := [(a, b) for a, b in meetings if shared.have_met(a, b, tasks)]):
        raise InputError(f"No two of the file's variants share a task: {sample(shared.names, 20)}.")
    comparators = list(comparators) if isinstance(comparators, Iterator) else comparators
    request = Request(comparators, store_dir, concurrency=concurrency, run_id=ranking_id, label=label, options=options)
    runs = _Runs(named, request, tasks, model_config, repeats, reading, shared)
    folder = await runs.check(meetings, settings)
    async with open_cluster(settings, folder, ranking_id) as cluster:
        try:
            with nullcontext(str(folder)) if folder else TemporaryDirectory(prefix="pairwise-") as answers_dir:
                await runs.carry_out(
                    meetings,
                    cluster.folder or Path(answers_dir),
                    partial(execute_at, cluster, on_status=on_status),
                    stream,
                )
        except asyncio.CancelledError:
            logger.warning("That run is part of a ranking. To go on with all of it, use the run id %s.", ranking_id)
            raise
        except RunRefusedError as error:
            advice = f"Mend that, and use the run id {ranking_id} to go on."
            raise RunRefusedError(f"{error.result.cause} {advice}", error.result) from None
    ranking = await in_thread(ranking_of, runs.results, list(named), ranking_id, baseline, len(meetings))
    ranking = ranking.model_copy(update={"usage": Usage(**runs.spent.model_dump())})
    if folder is not None:
        ranking.save(folder)
    return ranking


Execute = Callable[[Submission, Stream | None], Awaitable[PairwiseResult]]


@dataclass
class _Runs:
    sides: Named
    request: Request
    tasks: FileSuite | None
    model_config: ModelConfigs
    repeats: int
    reading: ReadOptions
    shared: FileVariants | None
    """The one file that holds every variant, if there is one."""
    results: list[PairwiseResult] = field(default_factory=list)
    spent: Spend = field(default_factory=Spend)
    _made: dict[str, Variant] = field(init=False)
    """Those of `sides` that answer in this ranking. Once one has, its side is its stored answers."""
    _ready: dict[tuple[str, str], Submission] = field(default_factory=dict)
    _batched: list[Component] = field(default_factory=list)
    """What can go in a batch. That shows only where variants and comparators are checked together."""
    _failed: dict[str, list[int]] = field(default_factory=dict)
    """By variant, the pairs whose answer could not be made."""

    def __post_init__(self) -> None:
        self._made = {name: side for name, side in self.sides.items() if isinstance(side, Variant)}

    async def check(self, meetings: list[tuple[str, str]], settings: Settings) -> Path | None:
        """Every run is checked before the first is paid for. Returns the store folder."""
        made = list(self._made.values())
        if made and self.tasks is None:
            raise InputError(f"{made[0].name} has no tasks to answer. Give a suite (--suite FILE).")
        if not made and self.repeats != 1:
            raise InputError(NOTHING_TO_REPEAT)
        for a, b in meetings:
            submission = await self._meeting(a, b)
            check_own_keys(submission, settings)
            if submission.spec.options.batch:
                apis = zip(submission.components, batch_apis(submission.members, self.model_config), strict=True)
                self._batched += [component for component, api in apis if isinstance(api, BatchApi)]
            if submission.spec.variants:
                submission.file.close()
            else:
                self._ready[a, b] = submission
        return submission.store_dir

    async def carry_out(
        self, meetings: list[tuple[str, str]], answers_dir: Path, execute: Execute, stream: Stream | None
    ) -> None:
        """Until a run is cut short, or the budget is spent."""
        to_go_on = f"Use the run id {self.request.run_id} to go on."
        for name, variant in self._made.items():
            answers = await self._within_budget(await self._answers(name, variant, answers_dir), execute)
            if answers is None or answers.status is not Status.COMPLETE:
                why = "The budget is spent." if answers is None else answers.cause or f"It ended as {answers.status}."
                raise RunError(f"The ranking has not got the answers of {name}. {why} {to_go_on}")
            if answers.replayed and self.request.store_dir is None:
                raise InputError(
                    f"Ranking {self.request.run_id} had no store_dir, so the answers of {name} were not kept. Choose "
                    "another run_id, and give a store_dir to be able to resume."
                )
            self.sides[name] = f"{answers.store_dir}/{answers.run_id}.json#b"
            self._failed[name] = [pair.position for pair in answers.table.pairs() if pair.marks == Mark.FAILED]
        self.request = self._batching(any(not isinstance(part, Variant) for part in self._batched))
        for a, b in meetings:
            result = await self._within_budget(self._ready.get((a, b)) or await self._meeting(a, b), execute, stream)
            self.results += [] if result is None else [result]
            if result is None or result.status is not Status.COMPLETE:
                break
        if not self.results:
            raise RunError(f"The answers took the whole budget. Give a larger one. {to_go_on}")

    async def _answers(self, name: str, variant: Variant, folder: Path) -> Submission:
        """The variant against an empty answer on `no-errors`, which is free, and counts its failures and crashes."""
        empty = to_trace(Record(steps=[(ANSWER, "-")]))
        stand_in = InMemoryTraceSource(
            [
                (TraceRef(f"{n}-{i}", task.task_id), empty)
                for n, task in enumerate(self.tasks or ())
                for i in range(self.repeats)
            ]
        )
        run_id = _run_id(str(self.request.run_id), name, "answers", ["of a variant"])
        request = replace(
            self._batching(variant in self._batched),
            comparators=["no-errors"],
            store_dir=folder,
            name_a="no errors",
            name_b=name,
            run_id=run_id,
        )
        return await prepare_suite(
            self.tasks, stand_in, variant, self.model_config, request, self.repeats, [*self._made.values()]
        )

    async def _meeting(self, a: str, b: str) -> Submission:
        both: Any = self.sides[a], self.sides[b]
        # Once a retry has made more answers, they are other inputs, and so another run.
        failed = [self._failed[name] for name in (a, b) if self._failed.get(name)]
        request = replace(self.request, name_a=a, name_b=b, run_id=_run_id(str(self.request.run_id), a, b, failed))
        is_of_suite = a in self._made or b in self._made
        if self.shared is not None:
            both = self.shared.pair(a, b, self.tasks)
        elif not is_of_suite and all(isinstance(side, str | os.PathLike) for side in both):
            both = open_pair(both[0], both[1], self.reading, self.tasks)
        a_side, b_side = (self._opened(name, side) for name, side in zip((a, b), both, strict=True))
        if is_of_suite:
            ranked = [*self._made.values()]
            submission = await prepare_suite(
                self.tasks, a_side, b_side, self.model_config, request, self.repeats, ranked
            )
        else:
            submission = await prepare_comparison(a_side, b_side, self.tasks, request)
        if not submission.spec.pairs:
            raise InputError(f"{a} and {b} share no task id, so they cannot be compared. Try `pairwise check` on them.")
        return submission

    def _batching(self, batch: bool) -> Request:
        options = self.request.options
        return replace(self.request, options=options and options.model_copy(update={"batch": batch}))

    def _opened(self, name: str, side: Side | PathLike) -> Side:
        """The user's ways of reading and pairing are for the user's files."""
        if not isinstance(side, str | os.PathLike):
            return side
        return open_source(side, **self.reading.model_dump(include={"keep_thinking"} if name in self._made else None))

    async def _within_budget(
        self, submission: Submission, execute: Execute, stream: Stream | None = None
    ) -> PairwiseResult | None:
        options, spent = submission.spec.options, self.spent
        used = {"max_tokens": spent.input_tokens + spent.output_tokens, "max_cost": spent.cost_usd or 0}
        left = {name: getattr(options, name) - amount for name, amount in used.items() if getattr(options, name)}
        if any(amount <= 0 for amount in left.values()):
            submission.file.close()
            return None
        spec = submission.spec.model_copy(update={"options": options.model_copy(update=left)})
        result = await execute(replace(submission, spec=spec), stream)
        self.spent = total([spent, result.usage])
        return result


def _one_file(sources: Sources, reading: ReadOptions) -> FileVariants | None:
    only = sources[0] if isinstance(sources, list | tuple) and len(sources) == 1 else sources
    if not isinstance(only, str | os.PathLike):
        return None
    if (run := find_stored(os.fspath(only))) is not None:
        raise InputError(f"{run.path} is a stored run. Name each side that is to be ranked, as in {run.path}#a.")
    if len((shared := FileVariants(only, reading)).names) < 2:
        raise InputError(f"A ranking needs at least two variants, and {os.fspath(only)} holds one.")
    return shared


def _named(sources: Sources, reading: ReadOptions) -> Named:
    if isinstance(sources, str) or not isinstance(sources, Mapping | Sequence) or len(sources) < 2:
        raise InputError("A ranking needs at least two variants: a list of them, or a dict by name.")
    given = list(sources.values() if isinstance(sources, Mapping) else sources)
    sides = [side_of(each, f"Variant {place}", Shared(reading=reading)) for place, each in enumerate(given, 1)]
    names = list(map(str, sources)) if isinstance(sources, Mapping) else list(map(_own_name, sides))
    if len(set(names)) < len(names):  # Such as two prompts for one model.
        names = [full_name_of(side) or name for side, name in zip(sides, names, strict=True)]
    for place, name in enumerate(alike := list(names)):  # Such as one model at two temperatures.
        if alike.count(name) > 1 and isinstance(sides[place], Variant) and not isinstance(given[place], str):
            names[place] = f"{name} ({place + 1})"
    if len(set(names)) < len(names):
        raise InputError(f"Two variants have the same name: {sample(names, 20)}. Give each source once, and name it.")
    are_paths = [
        isinstance(each, str | os.PathLike) and not isinstance(side, Variant)
        for each, side in zip(given, sides, strict=True)
    ]
    return {
        name: each if is_path else side
        for name, each, side, is_path in zip(names, given, sides, are_paths, strict=True)
    }


def _own_name(side: Side) -> str:
    if (name := name_of(side)) is None:
        raise InputError(f"A {type(side).__name__} has no name of its own. Pass the sources as a dict by name.")
    return name


def _find(baseline: str, named: Named) -> str:
    as_given = {
        os.fspath(side) if isinstance(side, str | os.PathLike) else full_name_of(side): name
        for name, side in named.items()
    }
    if (name := baseline if baseline in named else as_given.get(baseline)) is None:
        raise InputError(f"The baseline {baseline!r} is not among the variants: {sample(list(named), 20)}.")
    return name


def _run_id(ranking_id: str, a: str, b: str, more: Sequence[object] = ()) -> str:
    """It depends on these two alone, so that a ranking with one more variant reuses the runs that it has."""
    slugs = (re.sub(r"[^A-Za-z0-9]+", "-", name.rpartition("/")[2])[:24].strip("-") for name in (a, b))
    return ".".join((ranking_id, *slugs, hashlib.sha256(json.dumps([a, b, *more]).encode()).hexdigest()[:6]))
