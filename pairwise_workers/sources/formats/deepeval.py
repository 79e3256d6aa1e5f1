"""deepeval's test run, as it saves it in `.deepeval` or in a results folder."""

from typing import Any

from ..values import as_text
from .export_row import Row
from .exports import Export

_CASES = ("testCases", "conversationalTestCases", "test_cases", "conversational_test_cases", "test_results")


def _recognises(row: Row) -> bool:
    return any(key in row.outer for key in _CASES) and (row.has("actualOutput") or row.has("name", "success"))


def _convert(row: Row) -> bool:
    """A case's name is its place in the run, or the test function that made it. So cases pair by their input."""
    if turns := row.get("turns"):
        row.put("messages", [message for turn in turns for message in _messages(turn)], "turns")
    else:
        row.take("input", "input")
        row.take("reference", "expectedOutput")
        row.take("context", "context")
        if not row.in_suite:
            row.take("retrieval_context", "retrievalContext")
            answer = row.find("actualOutput")[1]
            reply = _messages({**row.own, "role": "assistant", "content": answer})
            row.put("output", reply if len(reply) > 1 and answer is not None else answer, "actualOutput")
    row.take("tags", "tags")
    row.take_duration("completionTime", unit_ms=1000)  # `runDuration` is the time that the metrics took.
    row.take("input_tokens", "inputTokenCount")
    row.take("output_tokens", "outputTokenCount")
    return True


def _messages(turn: dict[str, Any]) -> list[dict[str, Any]]:
    messages: list[dict[str, Any]] = []
    for call in turn.get("toolsCalled") or ():
        asked = {"name": call["name"], "arguments": call.get("inputParameters")}
        messages.append({"role": "assistant", "tool_calls": [asked]})
        if call.get("output") is not None:
            messages.append({"role": "tool", "content": as_text(call["output"])})
    return [*messages, {"role": turn["role"], "content": turn["content"]}]


EXPORT = Export("deepeval", _recognises, _convert, ("testRunData", *_CASES), is_platform=False)
