"""Reading result files: ours, of any format version so far, and AG2's."""

import json
import os
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ag2.eval import PairwiseCase
from pydantic import ValidationError

from ..model.errors import InputError, MissingFileError
from ..model.ids import id_text
from ..model.options import explain
from ..model.outcome import Failure
from ..model.spec import Inputs
from .gate import GateResult
from .result import FORMAT_VERSION, PairwiseResult, RunFacts
from .rows import PairInfo, mark_of

_NONE = type(None)


def load_result(path: str | os.PathLike[str]) -> PairwiseResult:
    """Open a result file of this package or a pairwise file of AG2's. Verdicts are worked out afresh from its cases."""
    path = Path(path)
    try:
        document = json.loads(path.read_bytes())
        if not isinstance(document, dict):
            raise ValueError("it is not a JSON object")
        if _field(document, "format_version", int, default=0) > FORMAT_VERSION:
            raise InputError(f"{path} was written by a later release. Upgrade pairwise-workers.")
        return _result(document, path)
    except FileNotFoundError:
        raise MissingFileError(f"There is no result file {path}.") from None
    except InputError:
        raise
    except ValidationError as error:
        raise explain(error, f"{path} is not a pairwise result file", RunFacts.model_fields) from error
    except (OSError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is not a pairwise result file: {error}.") from error


def _result(document: dict[str, Any], path: Path) -> PairwiseResult:
    keys = tuple(dict.fromkeys(_texts(document, "keys")))
    facts = {name: document[name] for name in RunFacts.model_fields if name in document}
    inputs = Inputs(**{name: document[name] for name in Inputs.model_fields if name in document})
    cases = tuple(_case(case, keys) for case in _field(document, "cases", list))
    failures = tuple(_failure(failure, keys) for failure in _field(document, "failures", list, default=()))
    if pairs := tuple(map(_pair, _field(document, "pairs", list, default=()))):
        _check_pairs(keys, pairs, iter(cases), iter(failures))
    result = PairwiseResult(
        run_id=id_text(_field(document, "run_id", str, int)),
        label=_field(document, "label", str, _NONE, default=None),
        cases=cases,
        failures=failures,
        pairs=pairs,
        swapped_reasoning={int(at): str(text) for at, text in _field(document, "swapped_reasoning", list, default=())},
        variant_a=_field(document, "variant_a", str),
        variant_b=_field(document, "variant_b", str),
        keys=keys,
        created_at=_field(document, "created_at", str),
        duration_ms=_field(document, "duration_ms", int),
        n_pairs=_field(document, "n_pairs", int),
        store_dir=path.parent,
        facts=RunFacts(**facts, inputs=inputs),
    )
    if (gate := _field(document, "gate", dict, _NONE, default=None)) is not None:
        result.last_gate = _gate(gate)
    if "format_version" not in document:
        repeats = [task_id for task_id, count in Counter(pair.task_id for pair in result.pairs).items() if count > 1]
        inputs = Inputs.model_validate({"repeated": {"a": repeats, "b": []}})
        result.facts = result.facts.model_copy(update={"inputs": inputs})
    return result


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
    return tuple(map(sys.intern, items))


def _one_of(record: Any, name: str, allowed: tuple[str, ...]) -> Any:
    if (value := _field(record, name, str)) not in allowed:
        raise ValueError(f"{name!r} of {_place(record)} is {value!r:.60}, not one of {', '.join(allowed)}")
    return sys.intern(value)


def _case(record: Any, keys: tuple[str, ...]) -> PairwiseCase:
    return PairwiseCase(
        id_text(_field(record, "task_id", str, int, float)),
        _one_of(record, "key", keys),
        _one_of(record, "winner", ("a", "b", "tie")),
        _field(record, "reasoning", str, _NONE, default=None),
        _field(record, "detail", dict, default={}),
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
    )
    if gate.passed != _field(record, "passed", bool):
        raise ValueError("its gate's outcome and reasons differ, as if it had been edited")
    return gate


def _pair(record: Any) -> PairInfo:
    return PairInfo(
        _field(record, "task_id", str),
        sys.intern(_field(record, "marks", str)),
        _field(record, "position", int),
        _texts(record, "tags"),
        _field(record, "length_a", int, _NONE, default=None),
        _field(record, "length_b", int, _NONE, default=None),
    )


def _check_pairs(
    keys: tuple[str, ...], pairs: tuple[PairInfo, ...], cases: Iterator[PairwiseCase], failures: Iterator[Failure]
) -> None:
    """Verdicts count `pairs`, and AG2's methods count `cases`. A file where they differ would give two answers."""
    for pair in pairs:
        if len(pair.marks) != len(keys):
            raise ValueError(f"the marks of task {pair.task_id!r} do not match its keys")
        for key, mark in zip(keys, pair.marks, strict=True):
            if mark == "-":
                continue
            cell = next(failures, None) if mark == "f" else next(cases, None)
            if cell is None or (cell.task_id, cell.key, mark_of(cell)) != (pair.task_id, key, mark):
                raise ValueError(f"its pairs and its cases differ at task {pair.task_id!r}, as if it had been edited")
    if extra := next(cases, None) or next(failures, None):
        raise ValueError(f"task {extra.task_id!r} has a case and no pair, as if the file had been edited")
