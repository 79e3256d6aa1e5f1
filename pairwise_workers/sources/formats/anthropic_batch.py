"""The results of Anthropic's Message Batches API, and its requests: as a suite, or beside the results."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ...model.disk_sort import Table
from ...model.errors import InputError
from ..chat import Chat, reply_error
from ..json_values import first_object, is_json, json_values
from ..named_fields import with_named_fields
from ..reading import BadRecord, Reading
from ..record import USER, Record
from ..text import DataFile
from ..usage import read_usage
from ..values import as_error, as_id, first_of
from .export_row import Row
from .exports import Export
from .objects import objects

ENVELOPE = ("requests",)

_ENDINGS = ("succeeded", "errored", "canceled", "expired")


def recognises(file: DataFile, sample: dict[str, Any]) -> bool:
    return "custom_id" in sample and first_of(sample, ["result.type"]) in _ENDINGS


def read(files: Iterable[DataFile], reading: Reading) -> Iterator[Record]:
    reading.fields.update(id="custom_id", output="result.message")
    results: list[DataFile] = []
    requests: list[DataFile] = []
    for file in files:
        (requests if is_json(file) and REQUESTS.is_in(first_object(file, ENVELOPE)) else results).append(file)
    if not results:
        raise InputError(
            f"{reading.label} holds a batch's requests, and no answers. Give it as --suite, or put it in one folder "
            "with the results."
        )
    if requests:
        reading.fields["input"] = "params.messages"
    asked = Table(request for file in requests for request in _requests(file, reading))
    for file in results:
        for where, line in objects(file, reading):
            if record := reading.attempt(where, _record, line, asked, reading):
                yield record


def _requests(file: DataFile, reading: Reading) -> Iterator[tuple[str, list[Any]]]:
    def one(request: dict[str, Any]) -> tuple[str, list[Any]]:
        return str(request["custom_id"]), _messages(request["params"])

    for where, value in json_values(file, reading, ENVELOPE):
        for request in value["requests"] if isinstance(value, dict) and "requests" in value else [value]:
            if found := reading.attempt(where, one, request):
                yield found


def _messages(params: dict[str, Any]) -> list[Any]:
    """A last message of the assistant's is how the reply must begin. It is no earlier turn, and no reference."""
    messages = params["messages"][:-1] if params["messages"][-1]["role"] == "assistant" else params["messages"]
    return [{"role": "system", "content": params["system"]}, *messages] if params.get("system") else list(messages)


def _record(line: dict[str, Any], asked: Mapping[str, list[Any]], reading: Reading) -> Record:
    record, result = Record(task_id=as_id(line["custom_id"])), line["result"]
    if result["type"] == "succeeded":
        message = result["message"]
        Chat().add([{"role": "assistant", **message}]).fill(record)
        record.variant = as_id(message.get("model"))
        read_usage(message.get("usage"), record)
        record.error = reply_error(message) or (None if record.has_answer else "the reply is empty")
    elif result["type"] in _ENDINGS:
        record.error = as_error(first_of(result, ("error.error", "error"))) or f"the request is {result['type']}"
    else:
        raise BadRecord(f"the result has the unknown type {str(result['type'])[:40]!r}")
    if messages := asked.get(str(line["custom_id"])):
        Chat().add(messages).ask(record)
        record.steps[:0] = [(USER, question) for question in record.questions]
    return with_named_fields(record, line, reading)


def _is_request(row: Row) -> bool:
    return row.has("custom_id") and isinstance(row.get("params.messages"), list)


def _as_task(row: Row) -> bool:
    if row.has("result"):
        return False
    row.take("task_id", "custom_id")
    row.put("messages", _messages(row.own["params"]), "params.messages")
    return True


REQUESTS = Export(
    "anthropic-batch",
    lambda row: _is_request(row) or (row.in_suite and row.get("result.type") in _ENDINGS),
    _as_task,
    ENVELOPE,
)
