"""Which column of a table holds the id, the question, the answer and the rest."""

from collections.abc import Callable, Iterable, Iterator
from difflib import get_close_matches
from itertools import chain, islice, product
from typing import Any

from ..model.errors import InputError
from .reading import Reading, listing
from .tables import table_rows
from .tables.header import Rows
from .text import DataFile
from .values import (
    MISSING,
    PRINTED_NULLS,
    SPREADSHEET_ERROR,
    alternatives,
    lookup,
    spreadsheet_error,
    squeezed,
    unpacked,
)

CountedRows = Iterator[tuple[str, dict[str, Any], int]]
"""Each row with its place, and the number of broken rows just before it."""

Names = dict[str, tuple[str, ...]]
"""For each role, groups of usual names, the surest group first. Names in a group are separated by spaces."""


def _joined(firsts: str, seconds: str) -> str:
    return " ".join(map("_".join, product(firsts.split(), seconds.split())))


_RIGHT = "reference ref expected ground_truth gt gold golden gold_standard correct true target ideal desired accepted"
_THING = "answer answers output outputs response responses completion result text value"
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
        "user_question user_query question_text prompt_text model_input",
        _joined("inputs input", "question query prompt input"),  # As pandas flattens objects: `inputs.question`.
    ),
    "instruction": ("instruction",),
    "messages": ("messages", "conversation conversations"),
    "system": ("system_prompt system_message",),
    "reference": (
        "reference_outputs",
        "reference reference_answer reference_output",
        "expected expected_output expected_answer expected_response ground_truth gold gold_answer correct_answer",
        "target ideal",
        _joined(_RIGHT, _THING + " label labels solution"),
        _joined("answer output response", "reference expected ground_truth gt gold golden"),
        _joined("inputs", "reference expected ground_truth"),
        _joined("reference_outputs", "answer output response"),
        "references ground_truths targets gold_label gold_standard golden truth gt answer_key acceptable_answers "
        "possible_answers canonical_solution right_answer",
    ),
    "category": ("category",),
    "tags": ("tags tag",),
}

_SURE_OUTPUT = (
    "output response completion prediction generation model_output model_response model_answer actual_output "
    "generated_text generated_answer final_answer output_text reply"
)
_ALSO_OUTPUT = (
    "actual_answer actual_response predicted_answer predicted_output generated_response generated_output llm_answer "
    "llm_output llm_response agent_answer agent_output agent_response assistant_response response_text answer_text"
)
_FLATTENED_OUTPUT = _joined("outputs output", "answer response output")
ANSWER_NAMES: Names = {
    **TASK_NAMES,
    "output": (_SURE_OUTPUT, "answer", "outputs choices", _ALSO_OUTPUT, _FLATTENED_OUTPUT),
    "last_resort": ("result text content",),
    "variant": ("variant", "generator", "model", "model_id model_name", "agent"),
    "error": ("error", "exception error_message"),
    "duration": ("duration_ms latency_ms elapsed_ms",),
    "usage": ("usage token_usage",),
    "input_tokens": ("input_tokens prompt_tokens",),
    "output_tokens": ("output_tokens completion_tokens",),
    "tool_calls": ("tool_calls",),
    "sample": ("repetition_number repetition",),
}

_FLAGS = {"id": "--id-field", "output": "--output-field"}
"""The roles where a wrong guess gives a wrong result, so that two candidates are an error."""

_SAMPLED_ROWS = 20
_COMPARED = ("input", "output", "reference")


def every_name(names: Names, *roles: str) -> frozenset[str]:
    """Squeezed."""
    return frozenset(squeezed(name) for role in roles for group in names[role] for name in group.split())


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
        self.packed: set[str] = set()
        """The roles whose text is read as the lists and objects that it spells."""
        self.has_turns = False
        """A list in the question's column has a text for each turn."""
        self.other_answer: str | None = None
        """In a row that holds both variants: the other side's column."""
        self.rescan: Callable[[], Iterable[dict[str, Any]]] | None = None
        """Gives all rows once more, if there are more than the sample."""
        self.sample: list[tuple[str, dict[str, Any]]] = []
        self._is_delimited = False
        """A workbook tells an error from the same text. As CSV it no longer does, and the error is far likelier."""
        self._latest: dict[str, tuple[str, Any]] = {}

    def read(self, file: DataFile, also_known: frozenset[str] = frozenset()) -> CountedRows:
        named = [path.split(".")[0] for field in self.named.values() for path in alternatives(field)]
        known = [*self._known, *named]
        rows = self.watch(table_rows(file, self.reading, known, also_known))
        self._is_delimited = self.reading.formats[-1:] in (["csv"], ["tsv"])
        if len(self.sample) == _SAMPLED_ROWS:
            quiet = self.reading.lenient()
            self.rescan = lambda: (row for _, row in table_rows(file.unwatched(), quiet, known, also_known))
        return rows

    def watch(self, table: Rows) -> CountedRows:
        """The same rows. The roles are settled before this returns."""
        rows = self._counting_gaps(table)
        top = list(islice(rows, _SAMPLED_ROWS))
        self.sample = [(where, row) for where, row, _ in top]
        self.seen = {key: None for _, row in self.sample for key in row}
        self.resolve()
        return self._watching(chain(top, rows))

    def get(self, row: dict[str, Any], role: str) -> Any:
        path = self.roles.get(role)
        if path is None:
            return None
        value = row[path] if path in row else MISSING if path in self.seen else lookup(row, path)
        if role in self.packed and isinstance(value, str):
            if role not in self._latest or self._latest[role][0] is not value:
                self._latest[role] = value, None if value in PRINTED_NULLS else unpacked(value)
            return self._latest[role][1]
        if self._is_delimited and role in _COMPARED and isinstance(value, str) and SPREADSHEET_ERROR.fullmatch(value):
            return spreadsheet_error(value, self.shown(role))
        return None if value is MISSING else value

    def sampled(self, role: str) -> list[Any]:
        """The values of the first rows."""
        return [self.get(row, role) for _, row in self.sample]

    def every_row(self) -> Iterable[dict[str, Any]]:
        return self.rescan() if self.rescan else (row for _, row in self.sample)

    def shown(self, role: str) -> str:
        """The role's column for a message: quoted, and as the file itself calls it."""
        return repr(self.reading.own_names.get(self.roles[role], self.roles[role]))

    def column(self, name: str) -> str | None:
        return next((key for key in self.seen if squeezed(key) == squeezed(name)), None)

    def expect(self, role: str, groups: list[list[str]]) -> None:
        """Look for a role under these squeezed names from now on."""
        self.usual[role] = groups
        self._known.update(name for group in groups for name in group)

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
        names = {key: squeezed(key) for key in self.seen if key != self.other_answer}
        for role, groups in self.usual.items():
            if role in self.named:
                continue
            for group in groups:
                found = [key for key, name in names.items() if name in group and key not in roles.values()]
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
            if any(lookup(row, path) is not MISSING for _, row in self.sample):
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
