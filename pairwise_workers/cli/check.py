"""`pairwise check`: what was understood of the files, with no Redis and no model call."""

import json
import math
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..model.errors import InputError
from ..model.text import printable, sample, shorten
from .flags import COMPARATORS, JSON, PLACE, READING, Flags, with_flags

if TYPE_CHECKING:
    from collections.abc import AsyncIterator

    from ag2.eval import Trace

    from ..comparators.judge_prompt import Rules
    from ..model.codec import Pair
    from ..sources import FileSource, FileSuite

_SHOWN_CHARACTERS = 300
_SHOWN_SKIPS = 20
_SURVEYED = 5000  # Pairs that are loaded, spread evenly. Loading all would double the time of a large check.
_PROMPT = {name: COMPARATORS[name] for name in ("criterion", "judge_prompt", "judge_trace", "swap")}

Judges = list[tuple[str, "Rules"]]


@with_flags({"config": PLACE["config"]}, JSON, _PROMPT, READING)
def check(
    flags: Flags,
    a: Annotated[str | None, typer.Argument(help="A's answers: a file, folder or glob. Alone, it holds both.")] = None,
    b: Annotated[str | None, typer.Argument(help="B's answers.", show_default=False)] = None,
    suite: Annotated[str | None, typer.Option(metavar="FILE", help="The tasks: questions, references, tags.")] = None,
) -> None:
    """Show how the files are read and paired, and what a judge would be sent, before anything is paid for."""
    import asyncio

    from .choices import choose
    from .comparators import judge_rules
    from .progress import showing_progress

    choices = choose(flags, a=a, b=b, suite=suite)
    as_json = choices.command.as_json
    judges = judge_rules(choices.command)
    with showing_progress(choices.settings):
        found = asyncio.run(_examine(*choices.open_files(), judges, choices.reading.keep_thinking))
    typer.echo(json.dumps(found, indent=2, default=str) if as_json else printable("\n".join(_lines(found))))
    if not found["pairs"]:
        raise InputError("There are no pairs. Name the ids with --id-field, or use --pair-by input.")


async def _examine(
    a: "FileSource", b: "FileSource", suite: "FileSuite | None", judges: Judges, keep_thinking: bool
) -> dict[str, Any]:
    from ..sources.scratch import Column
    from ..submission.loading import pairs_from_sources
    from ..submission.pairing import pair_sources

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
    surveyed = replace(pairing, pairs=Column(islice(pairing.pairs, 0, None, math.ceil(len(pairing) / _SURVEYED) or 1)))
    pair, thinking = await _survey(pairs_from_sources(a, b, surveyed, tasks), judges, keep_thinking)
    found["notes"] = [*(note for part in parts for note in part.notes), *pairing.warnings(), *thinking]
    found["skipped"] = [line for part in parts for line in part.skipped]
    found["sample"] = pair and _sample(pair, judges)
    return found


async def _survey(pairs: "AsyncIterator[Pair]", judges: Judges, keep_thinking: bool) -> "tuple[Pair | None, list[str]]":
    """The sample pair, if possible one that a judge would be asked about, and the notes on thinking."""
    from ..model.answers import has_thinking
    from ..results.wording import count

    first = asked = None
    thinking = {"A": 0, "B": 0}
    seen = 0
    async for pair in pairs:
        seen += 1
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
    return asked or first, notes


def _as_sent(pair: "Pair", keep_thinking: bool) -> "Pair":
    """The pair as a worker gets it. Encoding takes the secrets out of error messages."""
    from ..model.answers import keeping_thinking
    from ..model.codec import decode_pair, encode_pair

    pair = decode_pair(encode_pair(pair)[0])
    if keep_thinking:
        return replace(pair, a=pair.a and keeping_thinking(pair.a), b=pair.b and keeping_thinking(pair.b))
    return pair


def _sample(pair: "Pair", judges: Judges) -> dict[str, Any]:
    from ..model.answers import questions
    from ..model.context import task_context

    task = pair.known_task
    return {
        "task_id": task.task_id,
        "questions": questions(task, *filter(None, (pair.a, pair.b))),
        "context": task_context(task),
        "reference": task.reference_outputs,
        "tags": list(task.tags),
        "a": _answer(pair.a, pair.problem),
        "b": _answer(pair.b, pair.problem),
        "prompts": [_prompt(key, rules, pair) for key, rules in judges],
    }


def _answer(trace: "Trace | None", problem: str | None) -> dict[str, Any]:
    from ag2.events import ToolCallEvent

    from ..model.answers import compared_answers
    from ..model.context import side_context

    if trace is None:
        return {"answers": [], "context": {}, "tool_calls": [], "error": problem}
    return {
        "answers": compared_answers(trace),
        "context": side_context(trace),
        "tool_calls": [call.name for call in trace.events_of(ToolCallEvent)],
        "error": None if trace.exception is None else str(trace.exception),
    }


def _prompt(key: str, rules: "Rules", pair: "Pair") -> dict[str, Any]:
    """`user` holds the message of each call. If there is none, `no_call` says why."""
    from ..comparators.judge_prompt import system_prompt, user_prompts
    from ..model.outcome import CaseFailed
    from ..worker.work import traces_of

    found: dict[str, Any] = {"key": key, "system": system_prompt(rules), "user": [], "no_call": None}
    task = pair.known_task
    try:
        prompts = user_prompts(rules, task, *traces_of(pair), task.reference_outputs)
    except CaseFailed as failure:
        return found | {"no_call": str(failure)}
    return found | ({"user": prompts} if isinstance(prompts, list) else {"no_call": prompts.reasoning})


def _lines(found: dict[str, Any]) -> list[str]:
    lines = []
    for side in "ab":
        source = found[side]
        lines += [
            f"{side.upper()}: {source['name']}",
            _fact("path", source["path"]),
            _fact("format", source["format"]),
            _fact("fields", ", ".join(f"{role} = {path}" for role, path in source["fields"].items())),
            _fact("traces", f"{source['traces']}, {source['variant_errors']} with a variant error"),
            *(_fact(kind, _counted(source[kind])) for kind in ("unmatched", "repeated")),
        ]
    if suite := found.get("suite"):
        lines += [
            f"Suite: {suite['path']}",
            _fact("tasks", suite["tasks"]),
            _fact("not in it", _counted(suite["pairs_without_task"])),
        ]
    lines += ["", f"Pairs: {found['pairs']}, by {found['paired_by']}", *(f"Note: {note}" for note in found["notes"])]
    lines += [f"Skipped: {line}" for line in found["skipped"][:_SHOWN_SKIPS]]
    if len(found["skipped"]) > _SHOWN_SKIPS:
        lines.append(f"{len(found['skipped'])} records were skipped in all; --json lists them.")
    if pair := found["sample"]:
        lines += _sample_lines(pair)
        lines += [line for prompt in pair["prompts"] for line in _prompt_lines(prompt)]
    return lines


def _sample_lines(pair: dict[str, Any]) -> list[str]:
    lines = ["", f"Sample pair: {pair['task_id']}"]
    lines += [_excerpt("context", f"{field}: {text}") for field, text in pair["context"].items()]
    lines += [_excerpt("question", text) for text in pair["questions"] or ["(not in the files; give a --suite)"]]
    lines += [
        _excerpt(name, json.dumps(pair[name], ensure_ascii=False)) for name in ("reference", "tags") if pair[name]
    ]
    for side in "ab":
        answer, name = pair[side], side.upper()
        lines += [_excerpt(f"{name} context", f"{field}: {text}") for field, text in answer["context"].items()]
        lines += [_excerpt(f"{name} tools", ", ".join(answer["tool_calls"]))] if answer["tool_calls"] else []
        lines += [_excerpt(name, text) for text in answer["answers"] or ["(no answer)"]]
        lines += [] if answer["error"] is None else [_excerpt(f"{name} error", answer["error"])]
    return lines


def _prompt_lines(prompt: dict[str, Any]) -> list[str]:
    key = prompt["key"]
    if not prompt["user"]:
        return ["", f"The judge {key!r} would make no call for any pair looked at. For this one: {prompt['no_call']}"]
    lines = ["", f"--- {key}: system message ---", prompt["system"], f"--- {key}: user message ---", prompt["user"][0]]
    return [
        *lines,
        "--- A second call has the two sides swapped. ---" if prompt["user"][1:] else "--- The only call. ---",
    ]


def _fact(name: str, value: object) -> str:
    return f"  {name:<10} {value}"


def _excerpt(name: str, text: str) -> str:
    return _fact(name, shorten(" ".join(text.split()), _SHOWN_CHARACTERS))


def _counted(ids: list[str]) -> str:
    return f"{len(ids)}: {sample(ids)}" if ids else "0"
