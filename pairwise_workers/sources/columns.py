"""Which column of a table holds the id, the question, the answer and the rest."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from itertools import chain, islice
from typing import Any

from ..model.errors import InputError
from .reading import Reading, listing
from .tables import table_rows
from .tables.header import Rows
from .text import DataFile
from .values import MISSING, alternatives, lookup, squeezed

CountedRows = Iterator[tuple[str, dict[str, Any], int]]
"""Each row with its place, and the number of broken rows just before it."""

Names = dict[str, tuple[str, ...]]
"""For each role, groups of usual names, the surest group first. Names in a group are separated by spaces."""

TASK_NAMES: Names = {
    "id": (
        "task_id",
        "question_id custom_id sample_id example_id test_id case_id test_case_id item_id instance_id problem_id "
        "query_id qid",
        "uid",
        "id",
        "prompt_id uuid",
    ),
    "input": (
        "input inputs",
        "question",
        "prompt",
        "query user_input user_prompt user_message input_text problem",
        "turns",
        "request body",
    ),
    "instruction": ("instruction",),
    "messages": ("messages", "conversation conversations"),
    "system": ("system_prompt system_message",),
    "reference": (
        "reference_outputs",
        "reference reference_answer reference_output",
        "expected expected_output expected_answer expected_response ground_truth gold gold_answer correct_answer",
        "target ideal",
    ),
    "category": ("category",),
    "tags": ("tags tag",),
}

_SURE_OUTPUT = (
    "output response completion prediction generation model_output model_response model_answer actual_output "
    "generated_text generated_answer final_answer output_text reply"
)
ANSWER_NAMES: Names = {
    **TASK_NAMES,
    "output": (_SURE_OUTPUT, "answer", "outputs choices"),
    "last_resort": ("result text content",),
    "variant": ("variant", "generator", "model", "model_id model_name", "agent"),
    "error": ("error", "exception error_message"),
    "duration": ("duration_ms latency_ms elapsed_ms",),
    "usage": ("usage token_usage",),
    "input_tokens": ("input_tokens prompt_tokens",),
    "output_tokens": ("output_tokens completion_tokens",),
    "tool_calls": ("tool_calls",),
}

_FLAGS = {"id": "--id-field", "output": "--output-field"}
"""The roles where a wrong guess gives a wrong result, so that two candidates are an error."""

_SAMPLED_ROWS = 20


class Columns:
    """The roles of one file's columns. Rows of JSON differ in their keys, so the columns are learnt as rows come."""

    def __init__(self, label: str, reading: Reading, usual: Names, named: dict[str, str | None]) -> None:
        self.label = label
        self.reading = reading
        self.named = {role: field for role, field in named.items() if field}
        self.seen: dict[str, None] = {}
        self.roles: dict[str, str] = {}
        self.usual = {role: [list(map(squeezed, group.split())) for group in usual[role]] for role in usual}
        self._known = {name for groups in self.usual.values() for group in groups for name in group}
        self._sample: list[tuple[str, dict[str, Any]]] = []

    def read(self, file: DataFile, also_known: Iterable[str] = ()) -> CountedRows:
        named = [path.split(".")[0] for field in self.named.values() for path in alternatives(field)]
        return self.watch(table_rows(file, self.reading, [*self._known, *named, *also_known]))

    def watch(self, table: Rows) -> CountedRows:
        """The same rows. The roles are settled before this returns."""
        rows = self._counting_gaps(table)
        top = list(islice(rows, _SAMPLED_ROWS))
        self._sample = [(where, row) for where, row, _ in top]
        self.seen = {key: None for _, row in self._sample for key in row}
        self.resolve()
        return self._watching(chain(top, rows))

    def get(self, row: dict[str, Any], role: str) -> Any:
        path = self.roles.get(role)
        if path is None:
            return None
        value = row[path] if path in row else MISSING if path in self.seen else lookup(row, path)
        return None if value is MISSING else value

    def sampled(self, role: str) -> list[Any]:
        """The values of the first rows."""
        return [self.get(row, role) for _, row in self._sample]

    def column(self, name: str) -> str | None:
        return next((key for key in self.seen if squeezed(key) == squeezed(name)), None)

    def require(self, role: str, flag: str) -> None:
        """A field that the user named must exist."""
        if role in self.named and role not in self.roles and self.seen:
            near = get_close_matches(self.named[role], self.seen, n=1)
            raise InputError(
                f"{self.label} has no field {self.named[role]!r} ({flag}). "
                + (f"Did you mean {near[0]!r}? " if near else "")
                + f"Its fields are {listing(self.seen)}."
            )

    def resolve(self) -> None:
        roles = {role: path for role, field in self.named.items() if (path := self._find(field))}
        for role, groups in self.usual.items():
            if role in self.named:
                continue
            for group in groups:
                found = [key for key in self.seen if squeezed(key) in group and key not in roles.values()]
                if len(found) > 1 and role in _FLAGS:
                    raise InputError(f"{self.label}: {listing(found)} could each be the {role}. Use {_FLAGS[role]}.")
                if found:
                    roles[role] = min(found, key=lambda key: group.index(squeezed(key)))
                    break
        self.roles = roles

    def _find(self, field: str) -> str | None:
        for path in alternatives(field):
            if key := path if path in self.seen else self.column(path):
                return key
            if any(lookup(row, path) is not MISSING for _, row in self._sample):
                return path
        return None

    def _counting_gaps(self, rows: Rows) -> CountedRows:
        before = len(self.reading.skipped)
        for where, row in rows:
            yield where, row, len(self.reading.skipped) - before
            before = len(self.reading.skipped)

    def _watching(self, rows: CountedRows) -> CountedRows:
        for where, row, gap in rows:
            if not row.keys() <= self.seen.keys():
                self._learn(where, row)
            yield where, row, gap

    def _learn(self, where: str, row: dict[str, Any]) -> None:
        new = [key for key in row if key not in self.seen and squeezed(key) in self._known]
        if not new:
            return
        before = self.roles
        self.seen.update(dict.fromkeys(new))
        self.resolve()
        for role, flag in _FLAGS.items():
            if before.get(role) != self.roles.get(role) and (role in before or (role == "id" and "output" in before)):
                raise InputError(
                    f"{where}: this record has its {role} in {self.roles.get(role)!r}, unlike those above. "
                    f"Give all records the same fields, or use {flag}."
                )
