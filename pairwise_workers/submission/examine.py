"""What was understood of two files, and what a judge would be sent. It needs no Redis and calls no model."""

import math
from collections.abc import AsyncIterator
from dataclasses import replace
from itertools import islice
from typing import Any

from ag2.eval import Trace
from ag2.events import ToolCallEvent

from ..comparators.judge_prompt import Rules, system_prompt, user_prompts
from ..model.answers import compared_answers, has_thinking, questions
from ..model.codec import Pair, decode_pair, encode_pair
from ..model.context import side_context, task_context
from ..model.disk_list import DiskList
from ..model.images import answer_images, described, flat, question_images
from ..model.outcome import CaseFailed
from ..results.wording import count
from ..sources import FileSource, FileSuite
from ..worker.work import as_compared, traces_of
from .checks import PairChecks
from .loading import pairs_from_sources
from .pairing import pair_sources

_SURVEYED = 5000  # Pairs that are loaded, spread evenly. Loading all would double the time of a large check.

Judges = list[tuple[str, Rules]]


async def examine(
    a: FileSource, b: FileSource, suite: FileSuite | None, judges: Judges, keep_thinking: bool
) -> dict[str, Any]:
    pairing = await pair_sources(a, b)
    parts = [part for part in (a, b, suite) if part is not None]
    found: dict[str, Any] = {
        side: {
            "name": source.name,
            "path": source.path,
            "format": source.format,
            "fields": source.fields,
            "traces": len(source),
            "variant_errors": source.variant_errors,
            "unmatched": pairing.unmatched[side],
            "repeated": pairing.repeated[side],
            "without_id": pairing.without_id[side],
        }
        for side, source in (("a", a), ("b", b))
    }
    found |= {"pairs": len(pairing.pairs), "paired_by": b.paired_by if a.paired_by == "id" else a.paired_by}
    tasks = {task.task_id: task for task in suite or ()}
    if suite is not None:
        absent = [task_id for task_id, _, _ in pairing.pairs if task_id not in tasks]
        found["suite"] = {"path": suite.source, "tasks": len(suite), "pairs_without_task": absent}
    surveyed = replace(
        pairing, pairs=DiskList(islice(pairing.pairs, 0, None, math.ceil(len(pairing) / _SURVEYED) or 1))
    )
    pair, remarks = await _survey(pairs_from_sources(a, b, surveyed, tasks), judges, keep_thinking)
    found["notes"] = [*(note for part in parts for note in part.notes), *pairing.warnings(), *remarks]
    found["skipped"] = [line for part in parts for line in part.skipped]
    found["sample"] = pair and _sample(pair, judges)
    return found


async def _survey(pairs: AsyncIterator[Pair], judges: Judges, keep_thinking: bool) -> tuple[Pair | None, list[str]]:
    """The sample pair, if possible one that a judge would be asked about, and what the pairs show."""
    first = asked = None
    thinking = {"A": 0, "B": 0}
    seen, checks = 0, PairChecks([])
    async for pair in pairs:
        seen += 1
        checks.see(pair)
        first = first or _as_sent(pair, keep_thinking)
        if judges and asked is None and _prompt(*judges[0], sent := _as_sent(pair, keep_thinking))["user"]:
            asked = sent
        for side, trace in (("A", pair.a), ("B", pair.b)):
            thinking[side] += not keep_thinking and trace is not None and has_thinking(trace)
    notes = [
        f"{side} has <think> text in {number:,} of the {count(seen, 'pair')} looked at. The built-in comparators and "
        "the judge leave it out, unless you pass --keep-thinking."
        for side, number in thinking.items()
        if number
    ]
    return asked or first, [*notes, *checks.conclude()]


def _as_sent(pair: Pair, keep_thinking: bool) -> Pair:
    """The pair as a worker gets it. Encoding takes the secrets out of error messages."""
    return as_compared(decode_pair(encode_pair(pair)[0]), keep_thinking)


def _sample(pair: Pair, judges: Judges) -> dict[str, Any]:
    task = pair.known_task
    asked = [image for turns in question_images(task, pair.a, pair.b) for image in flat(turns)]
    return {
        "task_id": task.task_id,
        "questions": questions(task, *filter(None, (pair.a, pair.b))),
        "images": list(map(described, asked)),
        "context": task_context(task),
        "reference": task.reference_outputs,
        "tags": list(task.tags),
        "a": _answer(pair.a, pair.problem),
        "b": _answer(pair.b, pair.problem),
        "prompts": [_prompt(key, rules, pair) for key, rules in judges],
    }


def _answer(trace: Trace | None, problem: str | None) -> dict[str, Any]:
    if trace is None:
        return {"answers": [], "images": [], "context": {}, "tool_calls": [], "error": problem}
    return {
        "answers": compared_answers(trace),
        "images": list(map(described, flat(answer_images(trace)))),
        "context": side_context(trace),
        "tool_calls": [call.name for call in trace.events_of(ToolCallEvent)],
        "error": None if trace.exception is None else str(trace.exception),
    }


def _prompt(key: str, rules: Rules, pair: Pair) -> dict[str, Any]:
    """`user` holds the message of each call. If there is none, `no_call` says why."""
    found: dict[str, Any] = {"key": key, "system": system_prompt(rules), "user": [], "no_call": None}
    task = pair.known_task
    try:
        prompts = user_prompts(rules, task, *traces_of(pair), task.reference_outputs)
    except CaseFailed as failure:
        return found | {"no_call": str(failure)}
    return found | (
        {"user": [one.text for one in prompts]} if isinstance(prompts, list) else {"no_call": prompts.reasoning}
    )
