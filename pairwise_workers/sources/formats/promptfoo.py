"""The JSON and JSON Lines output of promptfoo. Each of its columns, a prompt with a provider, is a variant."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from ..chat import Chat, is_messages
from ..index import fingerprint
from ..json_values import json_values
from ..named_fields import with_named_fields
from ..reading import BadRecord, Reading
from ..record import ANSWER, USER, Record
from ..text import DataFile
from ..usage import read_usage
from ..values import as_count, as_error, as_id, as_tags, as_text, first_of, unpacked

ENVELOPE = ("results",)

_MARKS = ({"provider", "prompt", "testIdx"}, {"prompt", "vars", "success"})  # The oldest results name no provider.
_TEST_PARTS = ("description", "assert", "options", "metadata.category")


class _Columns:
    """The names of a file's columns, which must differ even where their providers and prompts begin alike."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[Any, str], int] = {}
        self._owners: dict[str, int] = {}

    def name(self, result: dict[str, Any], record: Record) -> None:
        provider = result.get("provider")
        provider = provider.get("label") or provider.get("id") if isinstance(provider, dict) else provider
        label = as_text(first_of(result, ("prompt.label", "prompt.display")) or "")
        name = f"{provider or ''}: {' '.join(label.split())[:60]}".rstrip(": ").removeprefix(": ") or "output"
        if (column := as_count(result.get("promptIdx"))) is None:  # Older results do not number their columns.
            column = self._numbers.setdefault((provider, label), len(self._numbers))
        record.variant_rank = column
        record.variant = name if self._owners.setdefault(name, column) == column else f"{name} (column {column + 1})"


def recognises(file: DataFile, sample: dict[str, Any]) -> bool:
    results = _results(sample)
    return (
        bool(results)
        and isinstance(results[0], dict)
        and any(keys <= results[0].keys() for keys in _MARKS)
        and ("provider" in results[0] or first_of(results[0], ["prompt.raw"]) is not None)
    )


def read(files: Iterable[DataFile], reading: Reading) -> Iterator[Record]:
    reading.fields.update(id="testIdx", input="vars", output="response.output", variant="provider and prompt")
    reading.ids_are_positions = not reading.options.id_field
    for file in files:
        columns = _Columns()
        for where, document in json_values(file, reading, ENVELOPE):
            for result in _results(document):
                if record := reading.attempt(where, _record, result, columns, reading):
                    yield record


def _results(document: Any) -> list[Any]:
    while isinstance(document, dict) and "results" in document:
        document = document["results"]
    return document if isinstance(document, list) else [document]


def _record(result: dict[str, Any], columns: _Columns, reading: Reading) -> Record:
    record = Record(task_id=as_id(result.get("testIdx")), duration_ms=as_count(result.get("latencyMs")))
    _read_question(result, record)
    record.steps = [(USER, question) for question in record.questions]
    response = result.get("response") or {}
    if response.get("output") is not None:
        record.steps.append((ANSWER, as_text(response["output"])))
    # The result's own "error" also reports a failed assertion, which is a grade and not a crash.
    record.error = as_error(response.get("error")) or (None if record.has_answer else as_error(result.get("error")))
    if not record.has_answer and record.error is None:
        raise BadRecord("the result has no output and no error")
    if response.get("cached"):
        record.duration_ms = None  # The time that the cache took.
    read_usage(response.get("tokenUsage"), record)
    record.tags = as_tags(first_of(result, ["testCase.metadata.category"]))
    record.test = None if record.task_id is None else _test_key(result)
    columns.name(result, record)
    return with_named_fields(record, result, reading)


def _test_key(result: dict[str, Any]) -> int:
    """`--repeat` gives each repeat its own `testIdx`, so a test is known by what it consists of."""
    variables = first_of(result, ("vars", "testCase.vars")) or {}
    parts = [first_of(result, (f"testCase.{part}", part)) or None for part in _TEST_PARTS]
    own = {name: value for name, value in variables.items() if not name.startswith("__")}  # The rest are promptfoo's.
    return fingerprint([json.dumps([own, parts], sort_keys=True)])


def _read_question(result: dict[str, Any], record: Record) -> None:
    """The test's variables are the question. The rendered prompt is shown where both sides have the same."""
    variables = first_of(result, ("vars", "testCase.vars")) or {}
    rendered = first_of(result, ["prompt.raw"])
    if is_messages(messages := unpacked(rendered)):
        Chat().add(messages).ask(record)
        rendered = record.prompt or "".join(record.questions)
    record.prompt = None if rendered is None else as_text(rendered)
    if len(variables) == 1:
        record.questions = [as_text(value) for value in variables.values()]
    elif variables:
        record.questions = ["\n".join(f"{name}: {as_text(variables[name])}" for name in sorted(variables))]
    else:
        record.questions, record.prompt = [record.prompt] if record.prompt else [], None
