"""`pairwise check`: what was understood of the files, with no Redis and no model call."""

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..model.errors import InputError
from ..model.text import printable, sample, shorten
from .flags import JSON, PLACE, READING, Flags, with_flags

if TYPE_CHECKING:
    from ag2.eval import TraceRef

    from ..sources import FileSource, FileSuite

_SHOWN_CHARACTERS = 300
_SHOWN_SKIPS = 20


@with_flags({"config": PLACE["config"]}, JSON, READING)
def check(
    flags: Flags,
    a: Annotated[str | None, typer.Argument(help="A's answers: a file, folder or glob. Alone, it holds both.")] = None,
    b: Annotated[str | None, typer.Argument(help="B's answers.", show_default=False)] = None,
    suite: Annotated[str | None, typer.Option(metavar="FILE", help="The tasks: questions, references, tags.")] = None,
) -> None:
    """Show how the files are read and paired, before anything is paid for."""
    import asyncio

    from .choices import choose

    choices = choose(flags, a=a, b=b, suite=suite)
    as_json = choices.command.as_json
    found = asyncio.run(_examine(*choices.open_files()))
    typer.echo(json.dumps(found, indent=2, default=str) if as_json else printable("\n".join(_lines(found))))
    if not found["pairs"]:
        raise InputError("There are no pairs. Name the ids with --id-field, or use --pair-by input.")


async def _examine(a: "FileSource", b: "FileSource", suite: "FileSuite | None") -> dict[str, Any]:
    from ..coordinator.pairing import pair_sources
    from ..model.answers import questions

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
    found["notes"] = [*(note for part in parts for note in part.notes), *pairing.warnings()]
    found["skipped"] = [line for part in parts for line in part.skipped]
    found["sample"] = None
    for task_id, ref_a, ref_b in pairing.pairs[:1]:
        task = tasks.get(task_id) or await a.task(ref_a) or await b.task(ref_b)
        found["sample"] = {
            "task_id": task_id,
            "questions": questions(task) if task else [],
            "reference": task.reference_outputs if task else None,
            "tags": list(task.tags) if task else [],
            "a": await _answer(a, ref_a),
            "b": await _answer(b, ref_b),
        }
    return found


async def _answer(source: "FileSource", ref: "TraceRef") -> dict[str, Any]:
    from ag2.events import ToolCallEvent

    from ..model.answers import answers

    try:
        trace = await source.load(ref)
    except InputError as error:
        return {"answers": [], "tool_calls": [], "error": str(error)}
    return {
        "answers": answers(trace),
        "tool_calls": [call.name for call in trace.events_of(ToolCallEvent)],
        "error": None if trace.exception is None else str(trace.exception),
    }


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
        lines += ["", f"Sample pair: {pair['task_id']}"]
        lines += [_excerpt("question", text) for text in pair["questions"] or ["(not in the files; give a --suite)"]]
        lines += [
            _excerpt(name, json.dumps(pair[name], ensure_ascii=False)) for name in ("reference", "tags") if pair[name]
        ]
        for side in "ab":
            answer, name = pair[side], side.upper()
            lines += [_excerpt(f"{name} tools", ", ".join(answer["tool_calls"]))] if answer["tool_calls"] else []
            lines += [_excerpt(name, text) for text in answer["answers"]]
            lines += [] if answer["error"] is None else [_excerpt(f"{name} error", answer["error"])]
    return lines


def _fact(name: str, value: object) -> str:
    return f"  {name:<10} {value}"


def _excerpt(name: str, text: str) -> str:
    return _fact(name, shorten(" ".join(text.split()), _SHOWN_CHARACTERS))


def _counted(ids: list[str]) -> str:
    return f"{len(ids)}: {sample(ids)}" if ids else "0"
