"""Inspect AI's logs: `.eval` archives and `.json` documents."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from ...model.context import context_kind
from .. import limits
from ..archive import ZipFile, damage_reported, member_names, open_archive
from ..chat import Chat, reply_messages
from ..context_columns import add_known_context
from ..json_limits import parse
from ..json_values import json_values
from ..named_fields import with_named_fields
from ..reading import BadRecord, Reading
from ..record import ANSWER, CALL, FAULT, RESULT, USER, Record
from ..text import DataFile
from ..usage import read_usage
from ..values import as_count, as_error, as_id, as_tags, as_text, first_of

ENVELOPE = ("samples",)

_HEADERS = ("header.json", "_journal/start.json")  # A log that was cut short has only the second.
_ATTACHMENT = re.compile(r"(?:attachment|tc)://(\w+)")


def recognises(file: DataFile, sample: dict[str, Any]) -> bool:
    is_log = isinstance(sample.get("eval"), dict) and "task" in sample["eval"]
    is_log = is_log or all(first_of(sample, [f"samples.0.{key}"]) is not None for key in ("epoch", "messages"))
    return is_log or _is_sample(sample) or any(name in _HEADERS for name in member_names(file))


def read(files: Iterable[DataFile], reading: Reading) -> Iterator[Record]:
    reading.fields.update(id="id", input="input", output="output", reference="target")
    for where, log in _logs(files, reading):
        yield from reading.attempt(where, _records, log, reading) or ()


def _logs(files: Iterable[DataFile], reading: Reading) -> Iterator[tuple[str, Any]]:
    header: dict[str, Any] = {}
    for file in files:
        for where, log in _archived(file, reading) if member_names(file) else json_values(file, reading, ENVELOPE):
            if _is_sample(log):  # A log that was unzipped has a file for each.
                yield where, {**header, "samples": [log]}
            else:
                header = log if file.path.name == _HEADERS[0] and isinstance(log, dict) else {}
                yield where, log


def _is_sample(value: Any) -> bool:
    return isinstance(value, dict) and {"id", "epoch", "input", "output", "messages"} <= value.keys()


def _archived(file: DataFile, reading: Reading) -> Iterator[tuple[str, Any]]:
    """The archive's samples in the shape of the JSON log. Of a sample that is stored twice, the last counts."""
    with open_archive(file) as archive:
        names = dict.fromkeys(archive.namelist())
        start = next((name for name in _HEADERS if name in names), None)
        header = reading.attempt(f"{file}, {start}", _member, archive, start, file) if start else None
        for name in names:
            if name.startswith("samples/") and name.endswith(".json"):
                where = f"{file}, {name}"
                file.on_read(archive.getinfo(name).header_offset)
                if sample := reading.attempt(where, _member, archive, name, file):
                    yield where, {"status": "started", **(header or {}), "samples": [sample]}


def _member(archive: ZipFile, name: str, file: DataFile) -> dict[str, Any]:
    if archive.getinfo(name).file_size > limits.MAX_RECORD:
        raise BadRecord(limits.TOO_LARGE)
    with damage_reported(file, "Inspect log"), archive.open(name) as member:
        data = member.read(limits.MAX_RECORD)
    return {**parse(data.decode("utf-8-sig", "surrogateescape"))}


def _records(log: dict[str, Any], reading: Reading) -> list[Record]:
    if (status := log.get("status", "success")) != "success":
        reading.note(f"the evaluation's status is {str(status)[:20]!r}, so samples may be missing.")
    records = []
    for sample in log.get("samples") or ():
        epoch = int(sample.get("epoch", 1))
        if reading.options.epoch in (epoch, "all"):
            records.append(record := _record(sample))
            record.sample = epoch
            record.variant = as_id(first_of(log, ["eval.model"]) or first_of(sample, ["output.model"]))
            _read_context(sample, record, reading)
            with_named_fields(record, sample, reading)
        else:
            reading.note(f"the log has several epochs; only epoch {reading.options.epoch} is read (--epoch N or all).")
    return records


def _record(sample: dict[str, Any]) -> Record:
    attachments = first_of(sample, ("attachments", "transcript.content")) or {}
    asked, messages, output = (_resolved(sample.get(key), attachments) for key in ("input", "messages", "output"))
    record = Record(task_id=as_id(sample["id"]), error=as_error(sample.get("error")))
    # The sample's input is the question. The messages have it as the solver rewrote it, which is the variant's doing.
    Chat().add(asked if isinstance(asked, list) else [{"role": "user", "content": asked}]).ask(record)
    if record.questions and (choices := sample.get("choices")):
        listed = "".join(f"\n{chr(ord('A') + number)}) {as_text(choice)}" for number, choice in enumerate(choices))
        record.questions[0] += f"\n{listed}"
        record.prompt = record.prompt and f"{record.prompt}\n{listed}"
    record.steps = [(USER, question) for question in record.questions]
    record.steps += [step for step in Chat().add(messages or []).steps if step[0] in (CALL, RESULT, FAULT)]
    said = [step[1:] for step in Chat().add(reply_messages(output) or []).fill(Record()).steps if step[0] == ANSWER]
    if answer := (output or {}).get("completion"):
        said.append((as_text(answer), *(said[-1][1:] if said else ())))
    if said:
        record.steps.append((ANSWER, *said[-1]))
    record.error = record.error or as_error((output or {}).get("error"))
    if not said and record.error is None:
        if not sample.get("limit"):
            raise BadRecord("the sample has no output and no error")
        record.error = f"stopped by a limit: {as_text(sample['limit'])}"
    if target := sample.get("target"):
        record.reference = {"answer": target}
    record.tags = as_tags(first_of(sample, ["metadata.category"]))
    with suppress(TypeError, ValueError):
        record.duration_ms = as_count(float(first_of(sample, ["total_time"])) * 1000)
    by_model = list((sample.get("model_usage") or {}).values())
    # With several models, one may be the scorer's, and the log does not say which.
    read_usage(by_model[0] if len(by_model) == 1 else (output or {}).get("usage"), record)
    return record


def _read_context(sample: dict[str, Any], record: Record, reading: Reading) -> None:
    """A dataset's further columns are in the sample's metadata."""
    if isinstance(metadata := sample.get("metadata"), dict):
        in_question = "options" if sample.get("choices") else None
        add_known_context(record, {k: v for k, v in metadata.items() if context_kind(k) != in_question}, reading)


def _resolved(value: Any, attachments: dict[str, Any]) -> Any:
    """Inspect stores long texts once, and refers to them."""
    if isinstance(value, str):
        return attachments.get(found[1], value) if (found := _ATTACHMENT.fullmatch(value)) else value
    if isinstance(value, list):
        return [_resolved(item, attachments) for item in value]
    if isinstance(value, dict):
        return {key: _resolved(item, attachments) for key, item in value.items()}
    return value
