"""A folder of traces as AG2's `save_trace` writes it. AG2 itself loads them, so they are exactly its traces."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ag2.eval import DirectoryTraceSource, Trace, TraceRef

from ...model.errors import InputError
from .. import limits
from ..json_limits import parse
from ..paths import plain_name, suffix
from ..reading import BadRecord, Reading, listing
from ..record import ANSWER, Record
from ..spans.answers import read_answer
from ..spans.conventions import AG2_TYPE, answered, final_text, span_type
from ..spans.parsing import flat_span
from ..spans.questions import attribute, outermost_first, read_context, read_question
from ..spans.tree import SpanTree
from ..text import DataFile
from ..values import alternatives, as_id, first_of

_BROKEN = "traces are broken, so their cases will fail"
_SILENT = "traces have no answer text and no error"
_FOREIGN = "files are not traces, and are passed over"
_TASK_ID = re.compile(r'"task_id"\s*:\s*("(?:[^"\\]|\\.)*"|-?\d+(?=\s*[,}]))')


def recognises(file: DataFile, sample: dict[str, Any]) -> bool:
    spans = sample.get("spans")
    if not isinstance(spans, list) or suffix(file.path) != ".json" or not file.head_text.lstrip().startswith("{"):
        return False
    return any(isinstance(span, dict) and "start_ns" in span for span in spans) or {"trace_id", "task_id"} <= set(
        sample
    )


def read(files: Iterable[DataFile], reading: Reading) -> Iterator[Record]:
    reading.fields.update(id=reading.options.id_field or "task_id", input="spans", output="spans")
    doubts: dict[str, list[str]] = {_BROKEN: [], _SILENT: [], _FOREIGN: []}
    for file in files:
        if suffix(file.path) != ".json":
            reading.note("only the .json files of a trace folder are read.")
        elif record := reading.attempt(str(file), _record, file, reading, doubts):
            yield record
    for doubt, names in doubts.items():
        if names:
            reading.note(f"{len(names)} {doubt} ({listing(names, 3)}).")


def _record(file: DataFile, reading: Reading, doubts: dict[str, list[str]]) -> Record | None:
    with file.open_text() as stream:
        text = stream.read(limits.MAX_RECORD + 1)
    # AG2 reads only a UTF-8 file that stays where it is. Of any other, the text is kept.
    is_plain = file.path.suffix == ".json" and file.encoding.startswith("utf-8") and not file.is_unpacked
    path = str(file.path.absolute()) if is_plain else str(file)
    record = Record(trace_id=plain_name(file.path).stem, recorded=(path, None, None if is_plain else text))
    try:
        document = parse(text)
    except BadRecord as error:
        found = None if reading.options.id_field else _TASK_ID.search(text.partition('"metadata"')[0][:2000])
        if not found:
            raise
        doubts[_BROKEN].append(file.path.name)
        record.task_id, record.recorded = as_id(parse(found[1])), (path, str(error), None)
        return record
    if not isinstance(document, dict) or not document.keys() & {"spans", "task_id"}:
        doubts[_FOREIGN].append(file.path.name)
        return None
    try:
        spans = [flat_span(span).data for span in document.get("spans", [])]
        tree = SpanTree(spans)
        read_question(tree, record, reading)
        read_context(spans, record, reading, document)
        if spans and outermost_first(spans)[0].status == "ERROR":
            record.error = "the agent raised an exception"
        elif not any(AG2_TYPE in span.attributes for span in spans) and any(map(span_type, spans)):
            # AG2 would take the last reply of another framework's spans, which may be a guardrail's.
            said = read_answer(tree, last := final_text(spans), reading, crashed=False)
            record.steps = [(ANSWER, *said)] if said and said != (last,) else []
            doubts[_SILENT] += [] if said else [file.path.name]
        elif final_text(spans) is None:
            doubts[_SILENT].append(file.path.name)
    except (BadRecord, AttributeError, LookupError, OverflowError, TypeError, ValueError):
        spans = []
        doubts[_BROKEN].append(file.path.name)
    field = reading.options.id_field
    task_id = first_of(document, alternatives(field or "task_id"))
    record.task_id = as_id(attribute(spans, field) if field and task_id is None else task_id)
    return record


async def replay(record: Record) -> Trace:
    name, fault, text = record.recorded
    path = Path(name)
    if fault:
        raise InputError(f"{path}: {fault}. Save the trace again.")
    try:
        trace = await (_load(path) if text is None else _load_text(text))
    except Exception as error:
        raise InputError(f"{path}: AG2 cannot load this trace ({error!r:.200}). Save the trace again.") from error
    trace = answered(trace, record) if record.steps else trace
    if not trace.events and trace.exception is None:
        raise InputError(f"{path}: the trace has no readable answer. For spans that are not AG2's, use --format otel.")
    return trace


async def _load(path: Path) -> Trace:
    return await DirectoryTraceSource(path.parent).load(TraceRef(path.stem))


async def _load_text(text: str) -> Trace:
    with TemporaryDirectory(prefix="pairwise-") as folder:
        path = Path(folder, "trace.json")
        path.write_text(text, encoding="utf-8")
        return await _load(path)
