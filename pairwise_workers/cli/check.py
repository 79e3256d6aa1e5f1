"""`pairwise check`: what was understood of the files, with no Redis and no model call."""

import json
from typing import Annotated, Any

import typer

from ..model.errors import InputError
from ..model.text import printable, sample, shorten
from .flags import COMPARATORS, JSON, PLACE, READING, Flags, with_flags

_SHOWN_CHARACTERS = 300
_SHOWN_SKIPS = 20
_PROMPT = {name: COMPARATORS[name] for name in ("criterion", "judge_prompt", "judge_trace", "swap")}


@with_flags({"config": PLACE["config"]}, JSON, _PROMPT, READING)
def check(
    flags: Flags,
    a: Annotated[str | None, typer.Argument(help="A's answers: a file, folder or glob. Alone, it holds both.")] = None,
    b: Annotated[str | None, typer.Argument(help="B's answers.", show_default=False)] = None,
    suite: Annotated[str | None, typer.Option(metavar="FILE", help="The tasks: questions, references, tags.")] = None,
) -> None:
    """Show how the files are read and paired, and what a judge would be sent, before anything is paid for."""
    import asyncio

    from ..api import examine
    from .choices import choose
    from .comparators import judge_rules
    from .progress import showing_progress

    choices = choose(flags, a=a, b=b, suite=suite)
    as_json = choices.command.as_json
    judges = judge_rules(choices.command)
    with showing_progress(choices.settings):
        found = asyncio.run(examine(*choices.open_files(), judges, choices.reading.keep_thinking))
    typer.echo(json.dumps(found, indent=2, default=str) if as_json else printable("\n".join(_lines(found))))
    if not found["pairs"]:
        raise InputError("There are no pairs. Name the ids with --id-field, or use --pair-by input.")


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
        lines += _sample_lines(pair, has_suite="suite" in found)
        lines += [line for prompt in pair["prompts"] for line in _prompt_lines(prompt)]
    return lines


def _sample_lines(pair: dict[str, Any], *, has_suite: bool) -> list[str]:
    lines = ["", f"Sample pair: {pair['task_id']}"]
    lines += [_excerpt("context", f"{field}: {text}") for field, text in pair["context"].items()]
    absent = "(in neither the files nor the suite)" if has_suite else "(not in the files; give a --suite)"
    lines += [_excerpt("question", text) for text in pair["questions"] or [absent]]
    lines += [_excerpt("image", image) for image in pair["images"]]
    lines += [
        _excerpt(name, json.dumps(pair[name], ensure_ascii=False)) for name in ("reference", "tags") if pair[name]
    ]
    for side in "ab":
        answer, name = pair[side], side.upper()
        lines += [_excerpt(f"{name} context", f"{field}: {text}") for field, text in answer["context"].items()]
        lines += [_excerpt(f"{name} tools", ", ".join(answer["tool_calls"]))] if answer["tool_calls"] else []
        lines += [_excerpt(name, text) for text in answer["answers"] or ["(no answer)"]]
        lines += [_excerpt(f"{name} image", image) for image in answer["images"]]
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
