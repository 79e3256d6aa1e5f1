"""From a caller's arguments to a run that is ready to upload: checked, loaded, and given a fingerprint."""

import asyncio
import hashlib
import json
import logging
import os
import random
from array import array
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from uuid import uuid4

from ag2.eval import Task

from ..llm import configs
from ..model.codec import Pair, encode_pair
from ..model.context import task_context
from ..model.errors import InputError
from ..model.ids import check_run_id, id_text
from ..model.options import RunOptions
from ..model.provenance import Provenance
from ..model.secrets import describe
from ..model.spec import Inputs, RunSpec
from ..model.text import sample
from ..sources import FileSuite, load_suite
from ..worker.plan import Component, LiveObjects, ModelConfigs
from . import loading
from .checks import PairChecks, check_concurrency, check_limits, writable_folder
from .columns import Member, comparator_members, variant_members
from .provenance import all_digests, code_of, continued, provenance_of
from .spool import Spool

logger = logging.getLogger(__name__)

FINGERPRINT_PREFIX = "2-"
"""Release 0.1's fingerprints have none."""
_FIRST_RELEASE_NOTE = (
    "Release 0.1 began this run, so it goes on as that release read and paired the files, without their context. "
    "The cases decided then stand, although that release compared <think> text and could count a task's repeats as "
    "several tasks. Use a new run id to be rid of all that."
)


@dataclass(frozen=True)
class Request:
    """The arguments that `evaluate_pairwise` and `run_pairwise` share."""

    comparators: Iterable[Any]
    store_dir: str | os.PathLike[str] | None = None
    name_a: str = "A"
    name_b: str = "B"
    concurrency: int | None = None
    run_id: str | None = None
    label: str | None = None
    options: RunOptions | None = None


@dataclass(frozen=True, kw_only=True)
class Submission:
    spec: RunSpec
    inputs: Inputs
    members: list[Member]
    model_config: ModelConfigs
    spool: Spool
    store_dir: Path | None
    as_first_release: "Callable[[], Awaitable[Submission]] | None" = None
    """Loads the same inputs as release 0.1 read them, with its fingerprint, for a run that it began."""

    @property
    def components(self) -> list[Component]:
        return [member.component for member in self.members]

    @property
    def live(self) -> LiveObjects:
        components = {number: member.component for number, member in enumerate(self.members) if member.local_reason}
        return LiveObjects(components, self.model_config)

    @property
    def local_reasons(self) -> str:
        """What stays in the controller, and why."""
        return "; ".join(f"{member.title}: {member.local_reason}" for member in self.members if member.local_reason)

    def going_on_from(self, before: Provenance) -> "Submission":
        """For a run that exists. Refuses code that has changed."""
        provenance = continued(self.spec, before, self.inputs.provenance)
        return replace(self, inputs=self.inputs.model_copy(update={"provenance": provenance}))

    def vouched_for(self) -> "Submission":
        """For launching it again from the same process, whose live objects are the same by definition."""
        options = self.spec.options.model_copy(update={"resume": True})
        return replace(self, spec=self.spec.model_copy(update={"options": options}))

    def pairs(self) -> Iterator[tuple[int, str, bytes]]:
        """Each pair's position, task id and bytes, in A's order."""
        for position, (task_id, data) in zip(shuffled(self.spec.pairs), self.spool, strict=True):
            yield position, task_id, data


def shuffled(pairs: int) -> Sequence[int]:
    """The position of each pair. Any prefix of this order is a fair sample, however the files were sorted."""
    positions, draw = array("q", range(pairs)), random.Random(0).random
    # `random()` is the one method whose sequence Python promises to keep, and stored runs depend on this order.
    for last in range(pairs - 1, 0, -1):
        other = int(draw() * (last + 1))
        positions[last], positions[other] = positions[other], positions[last]
    return positions


async def prepare_comparison(source_a: Any, source_b: Any, suite: Any, request: Request) -> Submission:
    draft = _Draft(request, [], None)
    tasks = None if suite is None else load_suite(suite)
    a, b = loading.as_sources(source_a, source_b, tasks)
    pairing = await loading.list_pairs(a, b)
    for warning in pairing.warnings():
        logger.warning("%s", warning)
    if draft.options.stop_early and pairing.repeated.a:
        raise InputError(
            f"stop_early needs one trace for each task, and A has several for {sample(pairing.repeated.a)}. "
            "Remove the repeats, or run without it."
        )
    by_id = {task.task_id: task for task in tasks or ()}
    parts = [part for part in (a, b, tasks) if part is not None]
    notes = [note for part in parts for note in getattr(part, "notes", ())]
    if tasks is not None and (absent := [task_id for task_id, _, _ in pairing.pairs if task_id not in by_id]):
        notes.append(f"{len(absent)} pair(s) have no task in the suite: {sample(absent)}.")
    skipped = [line for part in parts for line in getattr(part, "skipped", ())]
    inputs = Inputs(unmatched=pairing.unmatched, repeated=pairing.repeated, notes=notes, skipped=skipped)
    keep_thinking = any(getattr(part, "keep_thinking", False) for part in parts)
    inputs = draft.with_provenance(inputs, (a, b), tasks)

    async def first_release_pairs() -> AsyncIterator[Pair]:
        plain = {} if tasks is None else {task.task_id: task for task in tasks.without_context()}
        sides = loading.first_release_sources(a, b)
        async for pair in loading.pairs_from_sources(
            *sides, await loading.list_pairs(*sides), plain, with_context=False
        ):
            yield pair

    pairs = loading.pairs_from_sources(a, b, pairing, by_id)
    return await draft.finish(pairs, first_release_pairs, inputs, keep_thinking=keep_thinking)


async def prepare_suite(suite: Any, a: Any, b: Any, model_config: ModelConfigs, request: Request) -> Submission:
    loaded = load_suite(suite)
    tasks = list(loaded)
    loading.check_inputs(tasks)
    if isinstance(model_config, dict):
        model_config = {id_text(task_id): config for task_id, config in model_config.items()}
    draft = _Draft(request, variant_members(a, b, model_config, tasks), model_config)
    notes = list(loaded.notes)
    if names := {name: None for task in tasks for name in task_context(task)}:
        notes.append(f"The agents get only the question, while a judge also sees {sample(list(names))}.")
    inputs = draft.with_provenance(Inputs(notes=notes, skipped=loaded.skipped), (), loaded)
    return await draft.finish(
        loading.pairs_from_suite(tasks, draft.travelling_config),
        lambda: loading.pairs_from_suite(list(loaded.without_context()), draft.travelling_config),
        inputs,
        keep_thinking=loaded.keep_thinking,
    )


class _Draft:
    """Makes the quick checks first, so that a slip does not cost the loading of a large source."""

    def __init__(self, request: Request, variants: list[Member], model_config: ModelConfigs) -> None:
        self._request = request
        self._variants = variants
        self._comparators = comparator_members(request.comparators)
        self._components = [member.component for member in variants + self._comparators]
        self._model_config = model_config
        self.travelling_config = model_config if any(member.local_reason is None for member in variants) else None
        self.options = request.options or RunOptions()
        if not isinstance(self.options, RunOptions):
            raise InputError(f"options= takes a RunOptions, not a {type(self.options).__name__}.")
        self._run_id = uuid4().hex if request.run_id is None else check_run_id(request.run_id)
        self._concurrency = check_concurrency(request.concurrency)
        self._store_dir = writable_folder(request.store_dir)
        check_limits(self._components, model_config, self.options)
        self._code = code_of(member.column for member in variants + self._comparators)

    def with_provenance(self, inputs: Inputs, sources: tuple[object, ...], suite: FileSuite | None) -> Inputs:
        provenance = provenance_of(self._variants + self._comparators, self._code, self._model_config, sources, suite)
        may_differ = self.options.allow_changed_code and any(self._code.values())
        return inputs.model_copy(update={"provenance": provenance.model_copy(update={"code_may_differ": may_differ})})

    async def finish(
        self,
        pairs: AsyncIterator[Pair],
        first_release_pairs: Callable[[], AsyncIterator[Pair]],
        inputs: Inputs,
        *,
        keep_thinking: bool,
    ) -> Submission:
        submission = await self._load(pairs, inputs, keep_thinking)
        for note in submission.inputs.notes:
            logger.warning("%s", note)

        async def as_first_release() -> Submission:
            noted = inputs.model_copy(update={"notes": [*inputs.notes, _FIRST_RELEASE_NOTE]})
            return await self._load(first_release_pairs(), noted, keep_thinking)

        # These change the verdict and not the pairs, and release 0.1 left them out.
        rest = json.dumps([submission.spec.fingerprint, inputs.unmatched.a, keep_thinking])
        fingerprint = FINGERPRINT_PREFIX + hashlib.sha256(rest.encode()).hexdigest()
        return replace(
            submission,
            spec=submission.spec.model_copy(update={"fingerprint": fingerprint}),
            as_first_release=None if self._request.run_id is None else as_first_release,
        )

    async def _load(self, pairs: AsyncIterator[Pair], inputs: Inputs, keep_thinking: bool) -> Submission:
        request, members, config = self._request, self._variants + self._comparators, self.travelling_config
        config_spec = None if config is None or isinstance(config, dict) else configs.to_spec(config)
        described = [[member.column.model_dump() for member in members], config_spec and config_spec.model_dump()]
        digest = hashlib.sha256(json.dumps(described, sort_keys=True, default=repr).encode())
        spool, checks, count = Spool(self._store_dir), PairChecks(self._components), 0
        async for pair in pairs:
            checks.see(pair)
            data, content = _encoded(pair)
            digest.update(content)
            spool.add([pair.task.task_id, data])
            count += 1
            if count % 256 == 0:
                await asyncio.sleep(0)  # Reading files never yields, and the caller's loop has other work.
        inputs = inputs.model_copy(update={"notes": inputs.notes + checks.conclude()})
        spec = RunSpec(
            run_id=self._run_id,
            fingerprint=digest.hexdigest(),
            created_at=datetime.now(UTC).isoformat(),
            label=None if request.label is None else str(request.label),
            variant_a=str(request.name_a),
            variant_b=str(request.name_b),
            pairs=count,
            variants=tuple(member.column for member in self._variants),
            comparators=tuple(member.column for member in self._comparators),
            config=config_spec,
            code=all_digests(self._code),
            missing=len(inputs.unmatched.a),
            keep_thinking=keep_thinking,
            concurrency=self._concurrency,
            options=self.options,
            store_dir=self._store_dir and str(self._store_dir),
        )
        return Submission(
            spec=spec,
            inputs=inputs,
            members=members,
            model_config=self._model_config,
            spool=spool,
            store_dir=self._store_dir,
        )


def _encoded(pair: Pair) -> tuple[bytes, bytes]:
    """A pair that cannot be encoded, such as one that contains itself, fails its own cases only."""
    try:
        return encode_pair(pair)
    except Exception as error:
        problem = f"The pair cannot be stored: {describe(error)}"
        return encode_pair(Pair(index=pair.index, task=Task(task_id=pair.task.task_id, inputs={}), problem=problem))
