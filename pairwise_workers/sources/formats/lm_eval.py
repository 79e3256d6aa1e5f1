"""The samples that lm-evaluation-harness writes with `--log_samples`."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import takewhile
from typing import Any

from ...model.context import context_kind
from ...model.errors import InputError
from ..chat import Chat, is_messages
from ..context_columns import add_context, add_known_context
from ..json_values import first_object, is_json
from ..named_fields import with_named_fields
from ..reading import Reading, listing
from ..record import ANSWER, USER, Record
from ..text import DataFile
from ..values import as_id, as_text, first_of, unpacked
from .objects import objects

_FILE_NAME = re.compile(r"samples_(.+)_\d{4}-\d\d-\d\dT")
_QUESTION_KEYS = ("question", "query", "problem", "prompt", "input", "goal")
_NOTHING_FOUND = "[invalid]"
_WORKED_SOLUTION = re.compile(r"\n#### (.+)\Z")  # GSM8K's target, of which its metric ignores all but the end.


def recognises(file: DataFile, sample: dict[str, Any]) -> bool:
    return {"doc_id", "resps"} <= sample.keys() or {"doc_id", "filtered_resps"} <= sample.keys() or _is_summary(sample)


def _is_summary(sample: dict[str, Any]) -> bool:
    """The scores, which lie beside the samples."""
    tasks = sample.get("results")
    return isinstance(tasks, dict) and any(isinstance(scores, dict) and "alias" in scores for scores in tasks.values())


def read(files: Iterable[DataFile], reading: Reading) -> Iterator[Record]:
    reading.fields.update(id="doc_id", input="doc", output="filtered_resps", reference="target")
    reading.ids_are_positions = reading.ids_are_generated = not reading.options.id_field
    logs = [file for file in files if not (is_json(file) and _is_summary(first_object(file, ())))]
    if not logs:
        raise InputError(f"{reading.label} holds only scores. Run lm_eval with --log_samples, and give its samples.")
    tasks = [found[1] if (found := _FILE_NAME.match(file.path.name)) else file.path.stem for file in logs]
    for file, task in zip(logs, tasks, strict=True):
        filters: dict[Any, None] = {}
        for where, sample in objects(file, reading):
            for record in reading.attempt(where, _records, sample, filters, reading) or ():
                if len(set(tasks)) > 1:  # Every task numbers its documents from 0.
                    record.task_id, record.tags = f"{task}/{record.task_id}", [task]
                yield record
        if len(filters) > 1:
            reading.note(
                f"of the filters {listing(filters)}, only the first is read. "
                "For another, use --variant-field filter, with its name as --a-value and --b-value."
            )


def _records(sample: dict[str, Any], filters: dict[Any, None], reading: Reading) -> list[Record]:
    """Each filter repeats all documents, with another excerpt of the same replies."""
    if reading.options.variant_field != "filter":
        filters.setdefault(sample.get("filter"))
        if sample.get("filter") != next(iter(filters)):
            return []
    arguments = sample.get("arguments") or []
    requests = list(map(_listed, _listed(arguments)))
    replies = sample.get("filtered_resps") or sample["resps"]
    record = Record(task_id=as_id(sample["doc_id"]))
    if requests and (len(requests[0]) < 2 or isinstance(requests[0][1], str)):
        answers = [_chosen(sample, requests, replies, record, reading)]
    else:
        answers = replies[0] if isinstance(replies[0], list) else replies[:1]
        if _NOTHING_FOUND in answers:
            reading.note(
                f"where the filter found no answer in a reply, the answer is {_NOTHING_FOUND}. "
                "To compare the whole replies, use --output-field resps.0.0."
            )
        _ask(sample, requests[0][0] if requests else None, record, reading)
        target = unpacked(sample.get("target"))
        if isinstance(target, str) and (end := _WORKED_SOLUTION.search(target)):
            target = end[1]
        record.reference = None if target in (None, "") else {"answer": target}
    question = [(USER, text) for text in record.questions]
    records = (replace(record, steps=[*question, (ANSWER, as_text(answer))]) for answer in answers)
    return [with_named_fields(each, sample, reading) for each in records]


def _listed(value: Any) -> list[Any]:
    """Newer releases write a list as an object, with keys that end in its places."""
    if not isinstance(value, dict):
        return list(value)
    return [value[key] for key in sorted(value, key=lambda key: int(key.rpartition("_")[2]))]


def _ask(sample: dict[str, Any], prompt: Any, record: Record, reading: Reading) -> None:
    """The document is the task. The prompt has a template and examples around it, which may be the variant's."""
    prompt = prompt[0] if isinstance(prompt, list) and len(prompt) == 1 and isinstance(prompt[0], str) else prompt
    if is_messages(messages := unpacked(prompt)):
        asked = Chat().add(messages).ask(Record())
        prompt = asked.prompt or "".join(asked.questions)
    document = sample.get("doc") or {}
    question = first_of(document, _QUESTION_KEYS)
    if isinstance(question, str):
        record.questions, record.prompt = [question], as_text(prompt) if prompt else None
    elif prompt:
        record.questions = [as_text(prompt)]
    add_known_context(record, document, reading)


def _chosen(sample: dict[str, Any], requests: list[Any], replies: list[Any], record: Record, reading: Reading) -> str:
    """The likeliest option, as the metric `acc` takes it."""
    # Requests without a context only serve `acc_mutual_info`.
    scored = [(*request, reply) for request, reply in zip(requests, replies, strict=True) if request[0]]
    if len(scored) < 2:
        raise InputError(
            f"{reading.label} holds the likelihoods of given texts, and no answers. "
            "Only generative and multiple-choice tasks can be compared."
        )
    prompt, options = scored[0][0], [as_text(ending).strip() for _, ending, _ in scored]
    ends_alike = len(set(options)) == 1
    if ends_alike:  # As in WinoGrande: the options are beginnings, and the likelihood is that of one ending.
        start = _common_start([context for context, _, _ in scored])
        prompt, options = f"{start}___ {options[0]}", [context[len(start) :].strip() for context, _, _ in scored]
    likelihoods = [float(reply[0]) for _, _, reply in scored]
    answer = options[likelihoods.index(max(likelihoods))]
    _ask(sample, prompt, record, reading)
    if not any(context_kind(name) == "options" for name in record.context):
        add_context(record, "options", options, reading)
    right = options if ends_alike and len(options) == 2 and "acc" in sample else _targets(sample, options)
    if "acc" in sample:  # A target of "1" may be a place or a text. The grade says which, where that matters.
        right = (
            [answer]
            if float(sample["acc"] or 0) and answer in right
            else [option for option in right if option != answer]
        )
    if right:
        is_list = isinstance(unpacked(sample.get("target")), list)
        record.reference = {"answer": right if is_list else right[0]}
    return answer


def _common_start(texts: list[str]) -> str:
    """In whole words."""
    words = zip(*(re.findall(r"\S*\s*", text) for text in texts), strict=False)
    return "".join(alike[0] for alike in takewhile(lambda alike: len(set(alike)) == 1, words))


def _targets(sample: dict[str, Any], options: list[str]) -> list[str]:
    """The options that the target may mean: by their places, and then by their texts."""
    target = unpacked(sample.get("target"))
    texts = [as_text(each).strip() for each in (target if isinstance(target, list) else [target])]
    by_place = [options[int(text)] for text in texts if text.isdecimal() and int(text) < len(options)]
    return by_place + [text for text in texts if text in options and not (by_place and isinstance(target, list))]
