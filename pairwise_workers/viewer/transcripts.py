"""The questions and answers of a run. A page that cannot have them still shows the verdicts, and says why."""

import threading
from pathlib import Path
from typing import Any

from ..model.codec import DamagedDataError, Pair
from ..model.errors import MissingFileError
from ..report.listing import ListedTask, Outline
from ..report.task_view import MAX_SAMPLES, searchable
from ..sources.stored_run import StoredSide
from ..storage.pairs import StoredPairs
from .case_index import without_labels
from .index_folders import stamp_of

MAX_TEXT = 200_000
"""Characters of one text that a page shows and a search reads."""

_KEPT_OPEN = 4
_opened: dict[tuple[Path, str], tuple[StoredPairs, str]] = {}
"""A file of the first release is read whole when it is opened. One that is dropped from here closes itself."""
_lock = threading.Lock()


class Transcripts:
    def __init__(self, result_path: Path, head: dict[str, Any]) -> None:
        self.problem: str | None = None
        self.version = ""
        """Differs whenever the file does."""
        self._pairs: StoredPairs | None = None
        try:
            self._pairs, self.version = kept_open(StoredSide(result_path, head, None))
        except (MissingFileError, DamagedDataError) as error:
            self.problem = str(error)

    def pairs_of(self, task: ListedTask, most: int = MAX_SAMPLES) -> dict[int, Pair]:
        """By position."""
        try:
            if self._pairs is not None:
                return {row.position: self._pairs.at(row.position) for row in task.rows[:most]}
        except DamagedDataError as error:
            self.problem = str(error)
        return {}

    def searchable(self, task: ListedTask, outline: Outline) -> str:
        return searchable(without_labels(task, outline), self.pairs_of(task), MAX_TEXT)


def kept_open(stored: StoredSide) -> tuple[StoredPairs, str]:
    key = stored.path, repr(stored.head)
    found = _opened.get(key)
    if found is None or stamp_of(found[0].path) != found[1]:
        pairs = stored.open_pairs()
        found = pairs, stamp_of(pairs.path)
    with _lock:
        _opened.pop(key, None)
        _opened[key] = found
        if len(_opened) > _KEPT_OPEN:
            del _opened[next(iter(_opened))]
    return found
