"""A run's answers as JSON Lines or CSV, a row for each, in a form that `compare` and `run` read back."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ag2.eval import Trace
from ag2.events import ToolCallEvent

from ..model.answers import answers, events_by_turn, questions, shown_reference, tool_messages
from ..model.codec import Pair
from ..model.context import as_text, side_context, task_context
from ..model.conversation import message
from ..model.errors import InputError
from ..model.outcome import NO_ANSWER
from ..model.secrets import describe
from ..results.files import replacing, write_sheet
from ..results.loading import load_result
from ..results.result import PairwiseResult
from ..results.stored import open_pairs
from ..sources.stored_run import find_stored, side_number
from ..storage.pairs import StoredPairs


def export_answers(
    result: PairwiseResult | str | os.PathLike[str], output: str | os.PathLike[str], *, side: str | None = None
) -> Path:
    """Write a run's answers to a .jsonl or .csv file: those of one `side` ("a" or "b"), or else of both.

    A path may name the side itself, as in "runs/week1.json#b". An answer that the run never came to has no row.
    """
    output = Path(output)
    if output.suffix.lower() not in (".jsonl", ".csv"):
        raise InputError(f"Cannot tell what {output} should be. End its name in .jsonl or .csv.")
    stored = None if isinstance(result, PairwiseResult) else find_stored(os.fspath(result))
    if not isinstance(result, PairwiseResult):
        result, side = load_result(stored.path if stored else result), side or (stored.side if stored else None)
    names = [result.variant_a, result.variant_b]
    sides = [0, 1] if side is None else [side_number(names, side, f"{result.run_id}.json")]
    names = names if names[0] != names[1] else ["A", "B"]
    with stored.open_pairs() if stored else open_pairs(result) as pairs:
        if output.suffix.lower() == ".jsonl":
            with replacing(output) as file:
                for row in _rows(pairs, sides, names):
                    file.write(
                        f"{json.dumps(row, ensure_ascii=False, default=str)}\n".encode(errors="backslashreplace")
                    )
        else:
            columns = list({name: None for row in _rows(pairs, sides, names) for name in row})
            write_sheet(
                output, columns, ([as_text(row.get(name)) for name in columns] for row in _rows(pairs, sides, names))
            )
    return output


def _rows(pairs: StoredPairs, sides: list[int], names: list[str]) -> Iterator[dict[str, Any]]:
    for position in pairs.positions():
        pair = pairs.at(position)
        for side in sides:
            row = {"task_id": pair.task.task_id, "variant": names[side], **_task(pair)}
            if (trace := (pair.a, pair.b)[side]) is not None:
                yield _with_answer(row, trace, questions(pair.known_task, trace))
            elif cause := pairs.why_no_trace(position, side) or pair.problem:
                yield row | {"output": None, "error": f"{NO_ANSWER} {cause}"}


def _task(pair: Pair) -> dict[str, Any]:
    task = pair.known_task
    asked = questions(task, *filter(None, (pair.a, pair.b)))
    row = {
        "input": asked[0] if asked else None,
        **{name: task.inputs[name] for name in task_context(task)},
        "reference": shown_reference(task),
        "tags": list(task.tags),
    }
    return {name: value for name, value in row.items() if value}


def _with_answer(row: dict[str, Any], trace: Trace, asked: list[str]) -> dict[str, Any]:
    """A conversation is `messages`, up to its last answer, which is the `output` like any other."""
    said, events = answers(trace), list(trace.events)
    if len(said) == len(asked) > 1:
        *earlier, events = map(list, events_by_turn(trace))
        row = {name: value for name, value in row.items() if name != "input"} | {"messages": []}
        for question, turn, answer in zip(asked, earlier, said, strict=False):
            row["messages"] += [message("user", question), *tool_messages(turn), message("assistant", answer)]
        row["messages"].append(message("user", asked[-1]))
    calls = [event for event in events if isinstance(event, ToolCallEvent)]
    rest = {
        **side_context(trace),
        "tool_calls": [{"name": call.name, "arguments": call.arguments} for call in calls],
        "error": trace.exception and describe(trace.exception),
        "duration_ms": trace.duration_ms,
        "input_tokens": trace.tokens.input,
        "output_tokens": trace.tokens.output,
    }
    return row | {"output": said[-1] if said else None} | {name: value for name, value in rest.items() if value}
