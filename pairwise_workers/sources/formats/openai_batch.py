"""The output and error files of OpenAI's Batch API, and of providers that copy it."""

from collections.abc import Iterable, Iterator
from typing import Any

from ..chat import Chat, reply_error, reply_messages
from ..named_fields import with_named_fields
from ..reading import BadRecord, Reading
from ..record import Record
from ..text import DataFile
from ..usage import read_usage, usage_in
from ..values import as_error, as_id, as_text
from .objects import objects


def recognises(file: DataFile, sample: dict[str, Any]) -> bool:
    response = sample.get("response")
    if isinstance(response, dict):
        return "custom_id" in sample and ("body" in response or "status_code" in response)
    return "custom_id" in sample and response is None and "response" in sample and isinstance(sample.get("error"), dict)


def read(files: Iterable[DataFile], reading: Reading) -> Iterator[Record]:
    reading.fields.update(id="custom_id", output="response.body")
    for file in files:
        for where, line in objects(file, reading):
            if record := reading.attempt(where, _record, line, reading):
                yield record


def _record(line: dict[str, Any], reading: Reading) -> Record:
    record = Record(task_id=as_id(line["custom_id"]))
    response = line.get("response") or {}
    body = response.get("body") or {}
    status = int(response.get("status_code") or 200)
    record.error = as_error(line.get("error")) or as_error(body.get("error") if isinstance(body, dict) else body)
    if record.error is None and status >= 300:
        record.error = f"HTTP {status}"
    if record.error is None:
        record.error = reply_error(body)
        if record.error is None and not Chat().add(reply_messages(body) or []).fill(record).has_answer:
            raise BadRecord("the response has no readable answer and no error")
        record.variant = as_text(body["model"]) if body.get("model") else None
        read_usage(usage_in(body), record)
    return with_named_fields(record, line, reading)
