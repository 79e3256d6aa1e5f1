"""Flower's search, in which `run=`, `task=`, `key=`, `variant=` and `wave=` match a whole value."""

import re
from collections.abc import Mapping
from typing import Any

from flower.utils.search import TaskSearchEngine, Term

from ...worker.messages import ARGUMENT_NAMES, argument, arguments_in

_UNQUOTED_TASK = re.compile(r'(?<![^\s(])task=(?!")')
_END_OF_WORD = re.compile(r"[\s)]|$")
_LONGEST_UNQUOTED = 300


class ExactSearch(TaskSearchEngine):  # type: ignore[misc]
    def __init__(self, tasks: Mapping[str, Any]) -> None:
        super().__init__()
        self._tasks = tasks
        self.rebuild(tasks.items())

    def matching_ids(self, query: str, candidates: set[str] | None = None) -> Any:
        return super().matching_ids(self._with_quotes(query or ""), candidates)

    def _with_quotes(self, query: str) -> str:
        """Flower would split `task=two words`. Quote the longest run of words that is the id of some task."""
        starts = [found.end() for found in _UNQUOTED_TASK.finditer(query)]
        known = {found for task in self._tasks.values() for found in arguments_in(task.args)} if starts else set()
        for start in reversed(starts):
            ends = [found.start() for found in _END_OF_WORD.finditer(query, start, start + _LONGEST_UNQUOTED)]
            for end in reversed(ends):
                if (quoted := argument("task", query[start:end])) in known:
                    query = query[: start - len("task=")] + quoted + query[end:]
                    break
        return query

    def _term_ids(self, term: Term, candidates: set[str]) -> Any:
        name, is_argument, value = term.value.partition("=")
        if term.field not in (None, "args") or not is_argument or name not in ARGUMENT_NAMES:
            return super()._term_ids(term, candidates)
        wanted = argument(name, value)
        texts = ((uuid, self._tasks[uuid].args or "") for uuid in candidates)
        return {uuid for uuid, text in texts if wanted in text and wanted in arguments_in(text)}
