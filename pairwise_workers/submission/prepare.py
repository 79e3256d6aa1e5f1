"""From a caller's arguments to a run that is ready to upload: checked, loaded, and given a fingerprint."""

import asyncio
import hashlib
import json
import logging
import os
import tempfile
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, Generic, Self
from uuid import uuid4

from ag2.eval import Task
from typing_extensions import TypeVar

from ..llm import configs
from ..model.codec import Content, EncodedPair, Pair, encode_pair
from ..model.errors import InputError
from ..model.ids import check_run_id
from ..model.options import RunOptions
from ..model.packing import pack
from ..model.progress import progress
from ..model.secrets import describe
from ..model.spec import FINGERPRINT_PREFIX, ConfigSpec, Inputs, RankingSpec, RunSpec
from ..model.text import sample
from ..model.threads import in_background
from ..results.result import PairwiseResult
from ..runs.code_changes import all_digests, code_of
from ..runs.files import published_file
from ..runs.launch import LoadedRun
from ..runs.order import Seed, shuffled
from ..sources import FileSuite, load_suite
from ..storage.run_file import RunFile
from ..variants.variant import Variant
from ..worker.plan import Component, LiveObjects, ModelConfigs
from .batching import check_batching
from .checks import PairChecks, check_concurrency, check_limits, check_repeats, writable_folder
from .columns import Member, by_task_id, comparator_members, travelling, variant_members
from .comparison import Comparison, Pairs, of_sources, over_suite
from .provenance import provenance_of
from .sides import side_of
from .tasks import tasks_to_ask

logger = logging.getLogger(__name__)

R = TypeVar("R", default=Any)

NOTHING_TO_REPEAT = "Every variant is answers that exist, so there is nothing to repeat. Their samples pair in order."
_BATCH_PAIRS = 256
_BATCH_BYTES = 2**22
_COMPRESSING_THREADS = 2


@dataclass(frozen=True)
class Request:
    """The arguments that `evaluate_pairwise`, `run_pairwise` and `rank` share."""

    comparators: Iterable[Any]
    store_dir: str | os.PathLike[str] | None = None
    name_a: str = "A"
    name_b: str = "B"
    concurrency: int | None = None
    run_id: str | None = None
    label: str | None = None
    options: RunOptions | None = None


@dataclass(frozen=True, kw_only=True)
class Submission(LoadedRun, Generic[R]):
    """`R` is what it comes to: a `PairwiseResult` or a `Ranking`."""

    members: list[Member]
    model_config: ModelConfigs
    as_first_release: "Callable[[Collection[str]], Awaitable[Submission[R]]] | None" = None
    """Loads the same inputs as release 0.1 read them, with its fingerprint, for the runs that it began."""

    @property
    def given_id(self) -> str:
        return self.spec.ranking.ranking_id if self.spec.ranking else self.spec.run_id

    @property
    def components(self) -> list[Component]:
        return [member.component for member in self.members]

    @property
    def live(self) -> LiveObjects:
        components = {number: member.component for number, member in enumerate(self.members) if member.local_reason}
        return LiveObjects(components, self.model_config)

    def with_own_file(self) -> Self:
        """With the run's published file in place of the draft, if there is one. If not, the draft becomes the run's."""
        if (file := published_file(self.store_dir, self.spec)) is None:
            self.file.belong_to(self.spec)
            return self
        self.file.close()
        return replace(self, file=file)


async def prepare_comparison(source_a: Any, source_b: Any, suite: Any, request: Request) -> Submission[PairwiseResult]:
    draft = Draft(request, [], None)
    tasks = None if suite is None else load_suite(suite)
    comparison = await of_sources(source_a, source_b, tasks)
    for warning in comparison.warnings:
        logger.warning("%s", warning)
    if draft.options.stop_early and (repeated := comparison.inputs.repeated.a):
        raise InputError(
            f"stop_early needs one trace for each task, and A has several for {sample(repeated)}. "
            "Remove the repeats, or run without it."
        )
    return await _finish(draft, comparison, tasks)


async def prepare_suite(
    suite: Any, a: Any, b: Any, model_config: ModelConfigs, request: Request, repeats: int = 1
) -> Submission[PairwiseResult]:
    """Each of `a` and `b` is any form of variant."""
    loaded, repeats = load_suite(suite), check_repeats(repeats)
    sides = [side_of(a, "Variant A"), side_of(b, "Variant B")]
    variants = {letter: side for letter, side in zip("ab", sides, strict=True) if isinstance(side, Variant)}
    if not variants:
        if repeats > 1:
            raise InputError(NOTHING_TO_REPEAT)
        return await prepare_comparison(sides[0], sides[1], loaded, request)
    (tasks, notes), model_config = tasks_to_ask(loaded, list(variants.values())), by_task_id(model_config)
    draft = Draft(request, variant_members(variants, model_config, tasks), model_config)
    return await _finish(draft, await over_suite(loaded, tasks, notes, sides, draft.travelling_config, repeats), loaded)


class Draft:
    """Makes the quick checks first, so that a slip does not cost the loading of a large source."""

    def __init__(self, request: Request, variants: list[Member], model_config: ModelConfigs) -> None:
        self.request = request
        self.variants = variants
        self.comparators = comparator_members(request.comparators)
        self.members = variants + self.comparators
        self.model_config = model_config
        self.travelling_config = travelling(variants, model_config)
        self.options = request.options or RunOptions()
        if not isinstance(self.options, RunOptions):
            raise InputError(f"options= takes a RunOptions, not a {type(self.options).__name__}.")
        self.options.question.check_keys(tuple(member.column.key for member in self.comparators))
        self.run_id = uuid4().hex if request.run_id is None else check_run_id(request.run_id)
        self._concurrency = check_concurrency(request.concurrency)
        self._store_dir = writable_folder(request.store_dir)
        self.folder = self._store_dir or Path(tempfile.gettempdir())
        """For the draft of the run's file."""
        check_limits([member.component for member in self.members], model_config, self.options)
        if self.options.batch:
            check_batching(self.members, model_config)
        self._code = code_of(member.column for member in self.members)
        self._told: set[str] = set()

    def tell(self, notes: Iterable[str]) -> None:
        """Each once, however many meetings of a ranking have it."""
        for note in notes:
            if note not in self._told:
                self._told.add(note)
                logger.warning("%s", note)

    def with_provenance(self, inputs: Inputs, sides: Mapping[str, object], suite: FileSuite | None) -> Inputs:
        provenance = provenance_of(self.members, self._code, self.model_config, sides, suite)
        may_differ = self.options.allow_changed_code and any(self._code.values())
        return inputs.model_copy(update={"provenance": provenance.model_copy(update={"code_may_differ": may_differ})})

    def digest(self, variants: list[Member]) -> "hashlib._Hash":
        """The beginning of the fingerprint of a run with these variants. The content of its pairs follows."""
        config = self._config_spec(variants)
        described = [
            [member.column.model_dump() for member in variants + self.comparators],
            config and config.model_dump(),
        ]
        return hashlib.sha256(json.dumps(described, sort_keys=True, default=repr).encode())

    def _config_spec(self, variants: list[Member]) -> ConfigSpec | None:
        config = travelling(variants, self.model_config)
        return None if config is None or isinstance(config, dict) else configs.to_spec(config)

    def submission(
        self,
        file: RunFile,
        inputs: Inputs,
        fingerprint: str,
        pairs: int,
        keep_thinking: bool,
        ranking: RankingSpec | None = None,
    ) -> Submission:
        request = self.request
        spec = RunSpec(
            run_id=self.run_id,
            fingerprint=fingerprint,
            created_at=datetime.now(UTC).isoformat(),
            label=None if request.label is None else str(request.label),
            variant_a="" if ranking else str(request.name_a),
            variant_b="" if ranking else str(request.name_b),
            pairs=pairs,
            repeats=inputs.repeats,
            variants=tuple(member.column for member in self.variants),
            comparators=tuple(member.column for member in self.comparators),
            config=self._config_spec(self.variants),
            code=all_digests(self._code),
            missing=len(inputs.unmatched.a),
            keep_thinking=keep_thinking,
            concurrency=self._concurrency,
            options=self.options,
            store_dir=self._store_dir and str(self._store_dir),
            ranking=ranking,
        )
        return Submission(
            spec=spec,
            inputs=inputs,
            members=self.members,
            model_config=self.model_config,
            file=file,
            local_reasons="; ".join(f"{m.title}: {m.local_reason}" for m in self.members if m.local_reason),
            store_dir=self._store_dir,
        )


def sealed(digest: str, inputs: Inputs, keep_thinking: bool) -> str:
    """A fingerprint. These change the verdict and not the pairs, and release 0.1 left them out."""
    rest = json.dumps([digest, inputs.unmatched.a, keep_thinking])
    return FINGERPRINT_PREFIX + hashlib.sha256(rest.encode()).hexdigest()


async def _finish(draft: Draft, comparison: Comparison, suite: FileSuite | None) -> Submission[PairwiseResult]:
    inputs = draft.with_provenance(comparison.inputs, dict(zip("ab", comparison.sides, strict=True)), suite)
    submission = await _load(draft, comparison.pairs, inputs, comparison.keep_thinking)
    draft.tell(submission.inputs.notes)

    async def as_first_release(_: Collection[str]) -> Submission[PairwiseResult]:
        return await _load(draft, await comparison.as_first_released(), inputs, comparison.keep_thinking)

    fingerprint = sealed(submission.spec.fingerprint, inputs, comparison.keep_thinking)
    return replace(
        submission,
        spec=submission.spec.model_copy(update={"fingerprint": fingerprint}),
        as_first_release=None if draft.request.run_id is None else as_first_release,
    )


async def _load(draft: Draft, pairs: Pairs, inputs: Inputs, keep_thinking: bool) -> Submission[PairwiseResult]:
    digest, checks = draft.digest(draft.variants), PairChecks([member.component for member in draft.members])
    file = RunFile.draft(draft.folder)
    try:
        seed = await _store(pairs, inputs, checks, digest.update, file)
        notes = checks.conclude()
    except BaseException:
        file.close()
        raise
    inputs = inputs.model_copy(update={"notes": inputs.notes + notes, "seed": seed})
    return draft.submission(file, inputs, digest.hexdigest(), pairs.total, keep_thinking)


async def _store(
    pairs: Pairs, inputs: Inputs, checks: PairChecks, digest: Callable[[bytes], None], file: RunFile
) -> int:
    """Returns the seed of their order."""
    seed, batch, size, samples = Seed(), [], 0, Counter(dict.fromkeys(inputs.repeated.a, 0))
    with progress("Loading", pairs.total) as advance, in_background(_COMPRESSING_THREADS) as start:
        async for pair in pairs.loaded:
            checks.see(pair)
            seed.see(pair)
            encoded, content = encoded_pair(pair, samples)
            digest(packed := pack(content))
            batch.append((pair.index, encoded))
            size += len(packed)
            if len(batch) >= _BATCH_PAIRS or size >= _BATCH_BYTES:
                start(partial(file.add_pairs, batch))
                batch, size = [], 0
                advance(pair.index)
                await asyncio.sleep(0)  # Reading files never yields, and the caller's loop has other work.
        file.add_pairs(batch)
    file.reorder(shuffled(pairs.total, inputs.repeats, seed.value))
    file.finish_pairs()
    return seed.value


def encoded_pair(pair: Pair, samples: Counter[str] | None = None) -> tuple[EncodedPair, Content]:
    """`samples` counts the pairs of those tasks that have several.

    A pair that cannot be encoded, such as one that contains itself, fails its own cases only.
    """
    try:
        encoded, content = encode_pair(pair)
    except Exception as error:
        problem, task = f"The pair cannot be stored: {describe(error)}", Task(task_id=pair.task.task_id, inputs={})
        encoded, content = encode_pair(Pair(index=pair.index, task=task, problem=problem, sample=pair.sample))
    if samples and encoded.task_id in samples:
        encoded = encoded._replace(sample=samples[encoded.task_id])
        samples[encoded.task_id] += 1
    return encoded, content
