"""From a caller's arguments to a ranking that is ready to upload.

Each meeting is loaded as a run of its two variants would be, and gets that run's fingerprint. So its result is what
that run would give, and a later ranking with other variants can tell whether it still holds.
"""

import asyncio
import hashlib
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ag2.eval import Task

from ..model.errors import InputError
from ..model.ids import check_run_id
from ..model.options import RunOptions
from ..model.packing import pack
from ..model.progress import progress
from ..model.spec import FINGERPRINT_PREFIX, Inputs, MeetingSpec, RankingInputs, RankingSpec
from ..model.threads import in_thread
from ..results.ranking import SECOND_ID, Ranking, load_ranking, ranking_path
from ..runs.files import ranking_in
from ..runs.launch import NEEDS_EVERY_MEETING, check_ranking
from ..sources import FileSuite, ReadOptions, load_suite
from ..storage.run_file import RunFile, run_file_path
from ..worker.plan import ModelConfigs
from .checks import PairChecks, check_repeats
from .columns import Member, by_task_id, travelling, variant_members
from .comparison import Comparison, of_sources, over_suite
from .lineup import Lineup, Sources, meeting_id
from .loading import pairs_from_suite
from .prepare import NOTHING_TO_REPEAT, Draft, Request, Submission, encoded_pair, sealed
from .seating_plan import ASKED, SeatingPlan
from .sides import Side
from .tasks import tasks_to_ask

_MOST_UNITS = 2**28
"""Redis keeps a byte for each, also where two variants do not share the task."""
_PAIRS_BETWEEN_PAUSES = 256
_BEYOND_THE_SUITE = (
    "are also compared on {:,} task(s) that are not in the suite, which the variants are not asked. To rank all on the "
    "same tasks, take those out of the files."
)
_ALIKE_WARNINGS = 3
_PARTICULARS = re.compile(r"(?<!\S)[\d,]+ |: '.*")
"""A warning's counts, and its examples."""


async def prepare_ranking(
    sources: Sources,
    request: Request,
    baseline: str | None,
    best: bool,
    suite: Any,
    model_config: ModelConfigs,
    repeats: int,
    reading: ReadOptions | None,
) -> Submission[Ranking]:
    request, repeats = replace(request, options=_options(request.options, best)), check_repeats(repeats)
    loaded = None if suite is None else load_suite(suite)
    lineup = Lineup(sources, baseline, loaded, reading or ReadOptions(), _earlier_names(request))
    made, model_config = list(lineup.made.values()), by_task_id(model_config)
    if made and loaded is None:
        raise InputError(f"{made[0].name} has no tasks to answer. Give a suite (--suite FILE).")
    if not made and repeats != 1:
        raise InputError(NOTHING_TO_REPEAT)
    if best and len(lineup.meetings) < len(lineup.names) * (len(lineup.names) - 1) // 2:
        raise InputError(NEEDS_EVERY_MEETING)
    tasks, notes = tasks_to_ask(loaded, made) if made and loaded is not None else ([], [])
    draft = Draft(request, variant_members(lineup.made, model_config, tasks) if made else [], model_config)
    loader = _Loader(draft, lineup, loaded, tasks, notes, repeats)
    return replace(await loader.load(()), as_first_release=None if request.run_id is None else loader.load)


def _earlier_names(request: Request) -> Sequence[str]:
    """The variants of the ranking that the store folder has under this id."""
    if request.store_dir and request.run_id is not None:
        folder, ranking_id = Path(request.store_dir), check_run_id(request.run_id)
        for run_id in (ranking_id, ranking_id + SECOND_ID):
            if (spec := ranking_in(run_file_path(folder, run_id))) is not None:
                return spec.names
        with suppress(InputError):
            return load_ranking(ranking_path(folder, ranking_id)).variants
    return ()


def _options(options: RunOptions | None, best: bool) -> RunOptions | None:
    if getattr(options, "stop_early", False) and not best:
        raise InputError(
            "A ranking cannot stop early, since win rates at the stop overstate leads. Run it in full, or look only "
            "for the best with --best (best=True)."
        )
    if best and isinstance(options, RunOptions | None):
        return (options or RunOptions()).model_copy(update={"stop_early": True})
    return options


@dataclass
class _Loader:
    draft: Draft
    lineup: Lineup
    suite: FileSuite | None
    tasks: list[Task]
    """As the variants get them."""
    notes: list[str]
    repeats: int
    _told: dict[str, set[str]] = field(default_factory=dict)

    async def load(self, first_released: Collection[str]) -> Submission[Ranking]:
        """The meetings with these ids were begun by release 0.1, and are read as it read them."""
        draft, lineup = self.draft, self.lineup
        meetings, inputs, sides, keep_thinking = list[MeetingSpec](), list[Inputs](), dict[str, Side](), False
        with closing(SeatingPlan(draft.folder, len(draft.variants))) as plan:
            async for pair in pairs_from_suite(self.tasks, draft.travelling_config, self.repeats):
                plan.add(ASKED, pair, *encoded_pair(pair), (None, None))
            for number, both in enumerate(lineup.meetings):
                comparison = await self._comparison(*both)
                if (run_id := meeting_id(draft.run_id, *both)) in first_released:
                    comparison = replace(comparison, pairs=await comparison.as_first_released())
                meeting, own = await self._add(plan, number, run_id, comparison)
                meetings.append(meeting)
                inputs.append(own)
                sides = dict(zip(both, comparison.sides, strict=True)) | sides
                keep_thinking |= comparison.keep_thinking
            file = RunFile.draft(draft.folder)
            shape = await in_thread(plan.write_to, file)
        for number, (meeting, own) in enumerate(zip(meetings, inputs, strict=True)):
            if meeting.run_id not in first_released:
                fingerprint = sealed(meeting.fingerprint, own, keep_thinking)
                meetings[number] = meeting.model_copy(update={"fingerprint": fingerprint})
        ranking = RankingSpec(
            ranking_id=draft.run_id,
            names=lineup.names,
            baseline=lineup.baseline,
            meetings=tuple(meetings),
            traces=shape.traces,
            has_like_samples=shape.samples is not None,
        )
        described = json.dumps(ranking.model_dump(exclude_defaults=True))
        fingerprint = FINGERPRINT_PREFIX + hashlib.sha256(described.encode()).hexdigest()
        whole = RankingInputs(repeats=shape.samples or 1, meetings=inputs)
        submission = draft.submission(
            file, draft.with_provenance(whole, sides, self.suite), fingerprint, shape.rows, keep_thinking, ranking
        )
        if shape.rows * submission.spec.width > _MOST_UNITS:
            raise InputError(
                f"{len(meetings):,} meetings on {shape.rows:,} tasks are too many for one run. Rank fewer variants, or "
                "compare them with one --baseline."
            )
        check_ranking(submission.spec)
        return submission

    def _tell(self, warnings: Iterable[str], about: str = "") -> None:
        """A few of each kind, since one flaw in a file comes up in each of its meetings."""
        for warning in warnings:
            alike = self._told.setdefault(_PARTICULARS.sub("", warning), set())
            alike.add(about + warning)
            if len(alike) <= _ALIKE_WARNINGS:
                self.draft.tell([about + warning])
            else:
                self.draft.tell(["More meetings have warnings like those above. Each one's result has its own."])

    def _made(self, a: str, b: str) -> dict[str, Member]:
        """By side."""
        by_name = {member.column.key: member for member in self.draft.variants}
        return {side: by_name[name] for side, name in (("a", a), ("b", b)) if name in by_name}

    async def _comparison(self, a: str, b: str) -> Comparison:
        sides, made = self.lineup.sides(a, b), self._made(a, b)
        if made and self.suite is not None:
            config = travelling(made.values(), self.draft.model_config)
            comparison = await over_suite(self.suite, self.tasks, self.notes, sides, config, self.repeats)
        else:
            comparison = await of_sources(sides[0], sides[1], self.suite)
        if not comparison.pairs.total:
            raise InputError(f"{a} and {b} share no task id, so they cannot be compared. Try `pairwise check` on them.")
        self._tell(comparison.warnings, f"{a} (A) and {b} (B): ")
        return comparison

    async def _add(
        self, plan: SeatingPlan, number: int, run_id: str, comparison: Comparison
    ) -> tuple[MeetingSpec, Inputs]:
        """The fingerprint is not yet sealed."""
        draft, (a, b), inputs = self.draft, self.lineup.meetings[number], comparison.inputs
        made, keys = self._made(a, b), [member.column.key for member in draft.variants]
        columns = [keys.index(name) if name in keys else None for name in (a, b)]
        as_sides = [replace(member, column=member.column.model_copy(update={"key": s})) for s, member in made.items()]
        digest, checks = draft.digest(as_sides), PairChecks([m.component for m in (*as_sides, *draft.comparators)])
        samples, tasks, unasked = Counter(dict.fromkeys(inputs.repeated.a, 0)), 0, 0
        asked = {task.task_id for task in self.tasks}
        with progress(f"Loading {a} and {b}", comparison.pairs.total) as advance:
            async for pair in comparison.pairs.loaded:
                checks.see(pair)
                encoded, content = encoded_pair(pair, samples)
                digest.update(pack(content))
                plan.add(number, pair, encoded, content, columns)
                tasks += not encoded.sample
                unasked += not encoded.sample and encoded.task_id not in asked
                if pair.index % _PAIRS_BETWEEN_PAUSES == 0:
                    advance(pair.index)
                    await asyncio.sleep(0)
        try:
            inputs = inputs.model_copy(update={"notes": inputs.notes + checks.conclude()})
        except InputError as error:
            raise type(error)(f"{a} (A) and {b} (B): {error}") from None
        self._tell(inputs.notes)
        if asked and unasked:
            self._tell([_BEYOND_THE_SUITE.format(unasked)], f"{a} and {b} ")
        meeting = MeetingSpec(
            run_id=run_id,
            fingerprint=digest.hexdigest(),
            a=self.lineup.names.index(a),
            b=self.lineup.names.index(b),
            pairs=comparison.pairs.total,
            variants=tuple(column for column in columns if column is not None),
            missing=(len(inputs.unmatched.b) / tasks, len(inputs.unmatched.a) / tasks),
        )
        return meeting, inputs
