"""Writing input files, and reading sources back, for the tests in this folder."""

import asyncio
import csv
import io
import json
from pathlib import Path
from typing import NamedTuple

import openpyxl
import pytest
from ag2.eval import Task, Trace

from pairwise_workers.model.answers import final_answer

SAMPLES = Path(__file__).parent / "samples"
DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the public sample files are not in ../shared/data")


class Loaded(NamedTuple):
    task_id: str | None
    trace: Trace
    task: Task | None


def load_all(source):
    async def load():
        return [Loaded(ref.task_id, await source.load(ref), await source.task(ref)) async for ref in source.list()]

    return asyncio.run(load())


def answers_by_id(source):
    return {loaded.task_id: final_answer(loaded.trace) for loaded in load_all(source)}


def paired_answers(a, b):
    of_b = answers_by_id(b)
    return [(answer, of_b[task_id]) for task_id, answer in answers_by_id(a).items() if task_id in of_b]


def write(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def delimited(rows, delimiter=",", end="\n"):
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], delimiter=delimiter, lineterminator=end)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def grid(rows):
    return [list(rows[0]), *(list(row.values()) for row in rows)]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    data = io.BytesIO()
    book.save(data)
    return data.getvalue()


def parquet(rows):
    arrow = pytest.importorskip("pyarrow")
    data = io.BytesIO()
    pytest.importorskip("pyarrow.parquet").write_table(arrow.Table.from_pylist(rows), data)
    return data.getvalue()


def chat(*turns):
    """chat("user", "Hi", "assistant", "Hello")"""
    return [{"role": role, "content": text} for role, text in zip(turns[::2], turns[1::2], strict=True)]


def span(trace_id, span_id, attributes, parent=None, start=0, **more):
    times = {"start_time": start * 10**6, "end_time": (start + 5) * 10**6}
    return {
        "trace_id": trace_id,
        "span_id": span_id,
        "parent_span_id": parent,
        **times,
        "attributes": attributes,
    } | more


def model_call(question, answer):
    """The attributes of a model call in the current GenAI conventions."""

    def messages(role, text):
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])

    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": messages("user", question),
        "gen_ai.output.messages": messages("assistant", answer),
    }


def otlp(*spans, resource=None):
    def attributes(values):
        return [
            {"key": key, "value": {"intValue" if isinstance(value, int) else "stringValue": str(value)}}
            for key, value in values.items()
        ]

    exported = [
        {
            "traceId": flat["trace_id"],
            "spanId": flat["span_id"],
            "parentSpanId": flat["parent_span_id"] or "",
            "startTimeUnixNano": str(flat["start_time"]),
            "endTimeUnixNano": str(flat["end_time"]),
            "attributes": attributes(flat["attributes"]),
            "status": flat.get("status", {}),
        }
        for flat in spans
    ]
    batch = {"resource": {"attributes": attributes(resource or {})}, "scopeSpans": [{"spans": exported}]}
    return {"resourceSpans": [batch]}


def batch_line(custom_id, answer, status=200):
    body = {"model": "m", "choices": [{"message": {"role": "assistant", "content": answer}}]}
    return {"custom_id": custom_id, "response": {"status_code": status, "body": body}, "error": None}


def inspect_sample(sample_id, answer, epoch=1, **more):
    output = {"choices": [{"message": {"role": "assistant", "content": answer}}]}
    return {"id": sample_id, "epoch": epoch, "input": f"Q{sample_id}", "messages": [], "output": output} | more


def inspect_log(*samples, status="success"):
    return {"version": 2, "status": status, "eval": {"task": "t", "model": "m"}, "samples": list(samples)}


def promptfoo_result(test, column, word, output, **more):
    return {
        "testIdx": test,
        "promptIdx": column,
        "provider": {"id": f"provider-{column}"},
        "prompt": {"raw": f"Define {word}", "label": "Define {{word}}"},
        "vars": {"word": word},
        "response": {"output": output},
    } | more


def promptfoo_output(*results):
    return {"evalId": "e", "results": {"version": 3, "results": list(results), "stats": {}}, "config": {}}
