"""Reading result files: ours, of any format version so far, and AG2's."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from io import TextIOWrapper
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from ..model.disk_list import DiskList
from ..model.disk_sort import numbered_groups, sorted_on_disk
from ..model.errors import InputError, MissingFileError, SaveError
from ..model.ids import id_text
from ..model.json_cursor import BadJson, JsonCursor
from ..model.options import explain
from ..model.outcome import Decider, Failure, Judging, Mark, Pick
from ..model.question import Rule
from ..model.scratch import TemporaryFolderError
from ..model.spec import Inputs
from ..model.text import sample
from ..storage.label_file import label_file_path
from .facts import RunFacts
from .gate import Check, GateResult
from .labelling import with_stored_labels
from .objections import Finding
from .ranking import load_ranking
from .result import FORMAT_VERSION, PairwiseResult
from .rows import Decided, PairInfo, arranged, joined
from .table import Table

Shape = Mapping[str, "Shape | type[list[Any]]"]
"""The members of an object that may be long: `list` for a list, or the shape of an object within."""

_NONE = type(None)
_TASK_LISTS = ("variant_errors", "thinking")
_LONG_LISTS: Shape = {
    **dict.fromkeys(("cases", "failures", "pairs", "swapped_reasoning"), list),
    **{name: {"a": list, "b": list} for name in _TASK_LISTS},
}


def load_result(path: str | os.PathLike[str]) -> PairwiseResult:
    """Open a result file of this package or a pairwise file of AG2's. Verdicts are worked out afresh from its cases."""
    path = Path(path)
    try:
        document = _document(path)
        if not isinstance(document, dict):
            raise ValueError("it is not a JSON object")
        if "leaderboards" in document:
            files = sample([f"{run.run_id}.json" for run in load_ranking(path).runs], 3)
            raise InputError(f"{path} is a ranking. Name the result of one of its meetings, beside it: {files}.")
        if _field(document, "format_version", int, default=0) > FORMAT_VERSION:
            raise InputError(f"{path} was written by a later release. Upgrade pairwise-workers.")
        return with_stored_labels(_result(document, path), label_file_path(path))
    except FileNotFoundError:
        raise MissingFileError(f"There is no result file {path}.") from None
    except TemporaryFolderError as error:  # An InputError from here would say that the file is no result.
        raise SaveError(str(error)) from error
    except InputError:
        raise
    except ValidationError as error:
        raise explain(error, f"{path} is not a pairwise result file", RunFacts.model_fields) from error
    except (OSError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is not a pairwise result file: {error}.") from error


def _document(path: Path) -> Any:
    """What `json.loads` gives, with a `DiskList` for each long list."""
    with path.open("rb") as file:
        cursor = JsonCursor(TextIOWrapper(file, json.detect_encoding(file.peek(4)), "surrogatepass", newline=""))
        try:
            document = _read(cursor, _LONG_LISTS)
            if cursor.peek():
                raise BadJson("more follows the end of the document")
        except BadJson as error:
            raise ValueError(f"line {cursor.line}: {error}") from None
        return document


def _read(cursor: JsonCursor, shape: Shape | type[list[Any]] | None) -> Any:
    opening = cursor.peek()
    if opening == "[" and shape is list:
        return DiskList(cursor.value() for _ in cursor.items())
    if opening != "{" or not isinstance(shape, Mapping):
        return cursor.value()
    names = (cursor.key() for _ in cursor.items())
    return {name: _read(cursor, shape.get(name)) for name in names}


def _result(document: dict[str, Any], path: Path) -> PairwiseResult:
    keys = tuple(dict.fromkeys(_texts(document, "keys")))
    table = _table(document, keys)
    result = PairwiseResult(
        run_id=id_text(_field(document, "run_id", str, int)),
        label=_field(document, "label", str, _NONE, default=None),
        table=table,
        variant_a=_field(document, "variant_a", str),
        variant_b=_field(document, "variant_b", str),
        keys=keys,
        created_at=_field(document, "created_at", str),
        duration_ms=_field(document, "duration_ms", int),
        n_pairs=_field(document, "n_pairs", int),
        store_dir=path.parent,
        facts=_facts(document, table),
    )
    if (gate := _field(document, "gate", dict, _NONE, default=None)) is not None:
        result.last_gate = _gate(gate)
    return result


def _table(document: dict[str, Any], keys: tuple[str, ...]) -> Table:
    cases = _cases(_field(document, "cases", DiskList), _swapped(document), keys)
    failures = (_failure(record, keys) for record in _field(document, "failures", DiskList, default=()))
    if not (records := _field(document, "pairs", DiskList, default=())):
        return Table(keys, arranged(keys, chain(cases, failures)))
    known = list(map(_judging, _field(document, "judgings", list))) if document.get("format_version", 0) > 1 else None
    pairs = ((_pair(record), None if known is None else _judgings_of(record, known)) for record in records)
    return Table(keys, joined(keys, pairs, cases, failures))


def _facts(document: dict[str, Any], table: Table) -> RunFacts:
    inputs = Inputs(**{name: document[name] for name in Inputs.model_fields if name in document})
    if "format_version" not in document:
        groups = numbered_groups((task_id, None) for task_id in table.task_ids()) if table.repeats else ()
        repeats = sorted((group[0][1], group[0][0]) for group in groups if len(group) > 1)
        inputs = Inputs.model_validate({"repeated": {"a": [task_id for _, task_id in repeats], "b": []}})
    lists = {name: _field(document, name, dict) for name in _TASK_LISTS if name in document}
    for name, sides in lists.items():
        if not all(isinstance(ids, list | DiskList) and set(map(type, ids)) <= {str} for ids in sides.values()):
            raise ValueError(f"{name!r} of the file must have a list of texts for each side")
    rest = {name: document[name] for name in RunFacts.model_fields if name in document and name not in lists}
    return RunFacts(**rest, inputs=inputs).with_task_ids(**lists)


def _field(record: Any, name: str, *kinds: type, default: Any = ...) -> Any:
    if type(record) is not dict:
        raise ValueError(f"{record!r:.60} stands where an object with {name!r} belongs")
    value = record.get(name, default)
    if value is ...:
        raise ValueError(f"{_place(record)} has no {name!r}")
    if type(value) not in kinds and name in record:
        raise ValueError(f"{name!r} of {_place(record)} cannot be {value!r:.60}")
    return value


def _place(record: dict[str, Any]) -> str:
    return f"task {record['task_id']!r:.60}" if "task_id" in record else "the file"


def _texts(record: Any, name: str) -> tuple[str, ...]:
    items = _field(record, name, list)
    if not all(type(item) is str for item in items):
        raise ValueError(f"{name!r} of {_place(record)} must be a list of texts")
    return tuple(items)


def _one_of(record: Any, name: str, allowed: tuple[str, ...]) -> Any:
    if (value := _field(record, name, str)) not in allowed:
        raise ValueError(f"{name!r} of {_place(record)} is {value!r:.60}, not one of {', '.join(allowed)}")
    return value


def _swapped(document: dict[str, Any]) -> Iterator[tuple[int, str]]:
    """By rising index into the cases."""
    records = _field(document, "swapped_reasoning", DiskList, default=())
    entries = ((int(index), str(text)) for index, text in records)
    is_sorted = all(one <= other for one, other in pairwise(int(index) for index, _ in records))
    return entries if is_sorted else sorted_on_disk(entries)


def _cases(records: Sequence[Any], swapped: Iterator[tuple[int, str]], keys: tuple[str, ...]) -> Iterator[Decided]:
    awaited = next(swapped, None)
    for index, record in enumerate(records):
        swapped_reasoning = None
        while awaited is not None and awaited[0] <= index:
            swapped_reasoning, awaited = awaited[1] if awaited[0] == index else None, next(swapped, None)
        yield Decided(
            id_text(_field(record, "task_id", str, int, float)),
            _one_of(record, "key", keys),
            _one_of(record, "winner", ("a", "b", "tie")),
            _field(record, "reasoning", str, _NONE, default=None),
            _field(record, "detail", dict, default={}),
            swapped_reasoning,
        )


def _failure(record: Any, keys: tuple[str, ...]) -> Failure:
    task_id, kind, message = (_field(record, name, str) for name in ("task_id", "kind", "message"))
    attempts, traceback = _field(record, "attempts", int), _field(record, "traceback", str, _NONE, default=None)
    return Failure(task_id, _one_of(record, "key", keys), kind, message, attempts, traceback)


def _gate(record: Any) -> GateResult:
    gate = GateResult(
        _field(record, "rule", str),
        _texts(record, "keys"),
        _texts(record, "reasons"),
        _field(record, "margin", float, int),
        _field(record, "allow_missing", bool),
        _field(record, "slices", bool, default=False),
        tuple(map(_check, _field(record, "checks", list, default=()))),
        _field(record, "one_comparator", bool, default=False),
    )
    if gate.passed != _field(record, "passed", bool) or (gate.passed and any(c.reason for c in gate.checks)):
        raise ValueError("its gate's outcome and reasons differ, as if it had been edited")
    return gate


def _check(record: Any) -> Check:
    rule, finding = _one_of(record, "rule", get_args(Rule)), _one_of(record, "finding", get_args(Finding))
    return Check(_field(record, "key", str), rule, finding, _field(record, "reason", str, _NONE))


def _pair(record: Any) -> PairInfo:
    return PairInfo(
        _field(record, "task_id", str),
        _field(record, "marks", str),
        _field(record, "position", int),
        _texts(record, "tags"),
        _field(record, "length_a", int, _NONE, default=None),
        _field(record, "length_b", int, _NONE, default=None),
    )


def _judging(record: Any) -> Judging:
    by, first = Decider(_one_of(record, "by", tuple(Decider))), _field(record, "first", str, _NONE)
    picks: tuple[Any, ...] = _texts(record, "picks")
    if first not in ("a", "b", None) or len(picks) > 2 or not set(picks) <= set(get_args(Pick)):
        raise ValueError(f"{record!r:.100} cannot be among its 'judgings'")
    return Judging(by, first, picks, _field(record, "drawn", bool))


def _judgings_of(record: Any, known: list[Judging]) -> list[Judging | None]:
    numbers, marks = _field(record, "judging", list), record["marks"]
    if len(numbers) != len(marks):
        raise ValueError(f"the marks of {_place(record)} do not match its 'judging'")
    judgings: list[Judging | None] = []
    for number, mark in zip(numbers, marks, strict=True):
        is_known = type(number) is int and 0 <= number < len(known)
        if not is_known and mark not in (Mark.FAILED, Mark.TO_DO):
            raise ValueError(f"'judging' of {_place(record)} cannot be {numbers!r:.60}")
        judgings.append(known[number] if is_known else None)
    return judgings
