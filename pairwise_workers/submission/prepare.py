"""From a caller's arguments to a run that is ready to upload: checked, loaded, and given a fingerprint."""

import asyncio
import hashlib
import json
import logging
import os
import tempfile
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

from ag2.eval import Task

from ..llm import configs
from ..model.codec import EncodedPair, Pair, encode_pair
from ..model.errors import InputError
from ..model.ids import check_run_id, id_text
from ..model.options import RunOptions
from ..model.progress import progress
from ..model.secrets import describe
from ..model.spec import FINGERPRINT_PREFIX, Inputs, RunSpec
from ..model.text import sample
from ..model.threads import in_background
from ..runs.code_changes import all_digests, code_of
from ..runs.launch import LoadedRun
from ..runs.order import Seed, shuffled
from ..sources import FileSuite, load_suite
from ..storage.run_file import RunFile
from ..variants.variant import Variant
from ..worker.plan import Component, LiveObjects, ModelConfigs
from . import loading
from .batching import check_batching
from .checks import PairChecks, check_concurrency, check_limits, check_repeats, writable_folder
from .columns import Member, comparator_members, variant_members
from .provenance import provenance_of
from .reuse import reuse
from .sides import side_of
from .tasks import tasks_to_ask

logger = logging.getLogger(__name__)

_Pairs = tuple[int, AsyncIterator[Pair]]
"""How many there are, and the pairs in A's order."""
NOTHING_TO_REPEAT = "Every variant is answers that exist, so there is nothing to repeat. Their samples pair in order."
_BATCH_PAIRS = 256
_BATCH_BYTES = 2**22
_COMPRESSING_THREADS = 2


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
    told: set[str] = field(default_factory=set)
    """The notes that have been logged. The runs of a ranking share it."""


@dataclass(frozen=True, kw_only=True)
class Submission(LoadedRun):
    members: list[Member]
    model_config: ModelConfigs
    as_first_release: "Callable[[], Awaitable[Submission]] | None" = None
    """Loads the same inputs as release 0.1 read them, with its fingerprint, for a run that it began."""

    @property
    def components(self) -> list[Component]:
        return [member.component for member in self.members]

    @property
    def live(self) -> LiveObjects:
        components = {number: member.component for number, member in enumerate(self.members) if member.local_reason}
        return LiveObjects(components, self.model_config)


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
    inputs = Inputs(
        unmatched=pairing.unmatched,
        repeated=pairing.repeated,
        notes=notes + pairing.notes(),
        skipped=skipped,
        numbered=pairing.numbered,
    )
    keep_thinking = any(getattr(part, "keep_thinking", False) for part in parts)
    inputs = draft.with_provenance(inputs, (a, b), tasks)

    async def first_release_pairs() -> _Pairs:
        plain = {} if tasks is None else {task.task_id: task for task in tasks.without_context()}
        sides = loading.first_release_sources(a, b)
        then = await loading.list_pairs(*sides)
        return len(then), loading.pairs_from_sources(*sides, then, plain, with_context=False)

    pairs = len(pairing), loading.pairs_from_sources(a, b, pairing, by_id)
    return await draft.finish(pairs, first_release_pairs, inputs, keep_thinking=keep_thinking)


async def prepare_suite(
    suite: Any,
    a: Any,
    b: Any,
    model_config: ModelConfigs,
    request: Request,
    repeats: int = 1,
    ranked: Sequence[Variant] = (),
) -> Submission:
    """Each of `a` and `b` is any form of variant. All that are `ranked` together get the same tasks."""
    loaded, repeats = load_suite(suite), check_repeats(repeats)
    sides = [side_of(a, "Variant A"), side_of(b, "Variant B")]
    variants = {letter: side for letter, side in zip("ab", sides, strict=True) if isinstance(side, Variant)}
    if not variants and not ranked:
        if repeats > 1:
            raise InputError(NOTHING_TO_REPEAT)
        return await prepare_comparison(sides[0], sides[1], loaded, request)
    tasks, notes = tasks_to_ask(loaded, ranked or list(variants.values()))
    if isinstance(model_config, dict):
        model_config = {id_text(task_id): config for task_id, config in model_config.items()}
    draft = _Draft(request, variant_members(variants, model_config, tasks), model_config)
    sources = {at: side for at, side in enumerate(sides) if not isinstance(side, Variant)}
    inputs = Inputs(notes=notes, skipped=loaded.skipped, repeats=repeats)
    reused, tasks, inputs = await reuse(sources, loaded, tasks, inputs)
    inputs = draft.with_provenance(inputs, tuple(sides), loaded)

    async def first_release_pairs() -> _Pairs:
        then = list(loaded.without_context())
        return len(then) * repeats, loading.pairs_from_suite(then, draft.travelling_config, repeats)

    made = loading.pairs_from_suite(tasks, draft.travelling_config, repeats)
    for each in reused:
        made = each.added_to(made)
    pairs = len(tasks) * repeats, made
    keep_thinking = any(getattr(part, "keep_thinking", False) for part in (loaded, *sources.values()))
    return await draft.finish(pairs, first_release_pairs, inputs, keep_thinking=keep_thinking)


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
        self.options.question.check_keys(tuple(member.column.key for member in self._comparators))
        self._run_id = uuid4().hex if request.run_id is None else check_run_id(request.run_id)
        self._concurrency = check_concurrency(request.concurrency)
        self._store_dir = writable_folder(request.store_dir)
        check_limits(self._components, model_config, self.options)
        if self.options.batch:
            check_batching(variants + self._comparators, model_config)
        self._code = code_of(member.column for member in variants + self._comparators)

    def with_provenance(self, inputs: Inputs, sources: tuple[object, ...], suite: FileSuite | None) -> Inputs:
        provenance = provenance_of(self._variants + self._comparators, self._code, self._model_config, sources, suite)
        may_differ = self.options.allow_changed_code and any(self._code.values())
        return inputs.model_copy(update={"provenance": provenance.model_copy(update={"code_may_differ": may_differ})})

    async def finish(
        self,
        pairs: _Pairs,
        first_release_pairs: Callable[[], Awaitable[_Pairs]],
        inputs: Inputs,
        *,
        keep_thinking: bool,
    ) -> Submission:
        submission = await self._load(pairs, inputs, keep_thinking)
        for note in submission.inputs.notes:
            if note not in self._request.told:
                logger.warning("%s", note)
        self._request.told.update(submission.inputs.notes)

        async def as_first_release() -> Submission:
            return await self._load(await first_release_pairs(), inputs, keep_thinking)

        # These change the verdict and not the pairs, and release 0.1 left them out.
        rest = json.dumps([submission.spec.fingerprint, inputs.unmatched.a, keep_thinking])
        fingerprint = FINGERPRINT_PREFIX + hashlib.sha256(rest.encode()).hexdigest()
        return replace(
            submission,
            spec=submission.spec.model_copy(update={"fingerprint": fingerprint}),
            as_first_release=None if self._request.run_id is None else as_first_release,
        )

    async def _load(self, pairs: _Pairs, inputs: Inputs, keep_thinking: bool) -> Submission:
        request, members, config = self._request, self._variants + self._comparators, self.travelling_config
        config_spec = None if config is None or isinstance(config, dict) else configs.to_spec(config)
        described = [[member.column.model_dump() for member in members], config_spec and config_spec.model_dump()]
        digest = hashlib.sha256(json.dumps(described, sort_keys=True, default=repr).encode())
        checks, file = PairChecks(self._components), RunFile.draft(self._store_dir or Path(tempfile.gettempdir()))
        try:
            seed = await _store(
                pairs, inputs.repeats, Counter(dict.fromkeys(inputs.repeated.a, 0)), checks, digest.update, file
            )
            notes = checks.conclude()
        except BaseException:
            file.close()
            raise
        inputs = inputs.model_copy(update={"notes": inputs.notes + notes, "seed": seed})
        spec = RunSpec(
            run_id=self._run_id,
            fingerprint=digest.hexdigest(),
            created_at=datetime.now(UTC).isoformat(),
            label=None if request.label is None else str(request.label),
            variant_a=str(request.name_a),
            variant_b=str(request.name_b),
            pairs=pairs[0],
            repeats=inputs.repeats,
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
            file=file,
            local_reasons="; ".join(f"{m.title}: {m.local_reason}" for m in members if m.local_reason),
            store_dir=self._store_dir,
        )


async def _store(
    pairs: _Pairs,
    repeats: int,
    samples: Counter[str],
    checks: PairChecks,
    digest: Callable[[bytes], None],
    file: RunFile,
) -> int:
    """`samples` counts the pairs of those tasks that have several. Returns the seed of their order."""
    count, loaded = pairs
    seed, batch, size = Seed(), [], 0
    with progress("Loading", count) as advance, in_background(_COMPRESSING_THREADS) as start:
        async for pair in loaded:
            checks.see(pair)
            seed.see(pair)
            encoded, content = _encoded(pair)
            digest(content)
            if encoded.task_id in samples:
                encoded = encoded._replace(sample=samples[encoded.task_id])
                samples[encoded.task_id] += 1
            batch.append((pair.index, encoded))
            size += len(content)
            if len(batch) >= _BATCH_PAIRS or size >= _BATCH_BYTES:
                start(partial(file.add_pairs, batch))
                batch, size = [], 0
                advance(pair.index)
                await asyncio.sleep(0)  # Reading files never yields, and the caller's loop has other work.
        file.add_pairs(batch)
    file.reorder(shuffled(count, repeats, seed.value))
    file.finish_pairs()
    return seed.value


def _encoded(pair: Pair) -> tuple[EncodedPair, bytes]:
    """A pair that cannot be encoded, such as one that contains itself, fails its own cases only."""
    try:
        return encode_pair(pair)
    except Exception as error:
        problem = f"The pair cannot be stored: {describe(error)}"
        return encode_pair(Pair(index=pair.index, task=Task(task_id=pair.task.task_id, inputs={}), problem=problem))
