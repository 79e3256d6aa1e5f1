"""Small made-up inputs, and the place of the public data."""

import json
from pathlib import Path

from ag2.eval import InMemoryTraceSource, Trace, TraceRef
from ag2.events import ModelMessage, ModelResponse

SHARED_DATA = Path(__file__).parents[3] / "shared" / "data"


def trace(answer, *, exception=None, duration_ms=5, events=()):
    answered = [] if answer is None else [ModelResponse(ModelMessage(answer))]
    return Trace(events=[*events, *answered], exception=exception, duration_ms=duration_ms)


def source(answers):
    """From a dict, or a list of (task id, answer), where an answer is a text or a trace."""
    items = answers.items() if isinstance(answers, dict) else answers
    return InMemoryTraceSource(
        [
            (TraceRef(f"trace-{number}", task_id), answer if isinstance(answer, Trace) else trace(answer))
            for number, (task_id, answer) in enumerate(items)
        ]
    )


def answers(count):
    """A's and B's answers. B's is the longer in two tasks of three, and no two are alike."""
    a = {f"t{n}": f"a{n} " + "x" * 10 for n in range(count)}
    b = {f"t{n}": f"b{n} " + "x" * (20 if n % 3 else 5) for n in range(count)}
    return a, b


def sources(count):
    return tuple(map(source, answers(count)))


def longer_wins(count):
    """What a comparator that prefers the longer answer must find for `sources(count)`."""
    return [(f"t{n}", "b" if n % 3 else "a") for n in range(count)]


def winners(result, key=None):
    return [(case.task_id, case.winner) for case in result.cases if key in (None, case.key)]


def suite(count):
    return [{"task_id": f"t{n}", "inputs": {"input": f"question {n}"}} for n in range(count)]


def write_answers(folder, count):
    """`answers(count)` as a.jsonl and b.jsonl."""
    paths = Path(folder) / "a.jsonl", Path(folder) / "b.jsonl"
    for path, side in zip(paths, answers(count), strict=True):
        rows = ({"task_id": task_id, "input": f"question {task_id}", "output": text} for task_id, text in side.items())
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return paths
