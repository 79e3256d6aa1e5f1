"""Making what the viewer works out from a result when a page first needs it, and again when the result has changed.

A *summary* is a row of the list of runs. The *case index* serves a run's pages, and the *text index* its searches.
"""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from ..model.progress import progress
from ..report.filters import Links
from ..results.loading import load_result
from ..results.result import PairwiseResult
from ..sources.stored_run import find_stored
from ..storage.label_file import label_file_path
from .background import Busy, Job, Jobs, Lane, Step
from .case_index import CaseIndex, write_case_index
from .index_folders import CASES, SUMMARY, TEXT, IndexFolders, program_stamp, stamp_of, writing
from .summaries import Summary, Version, read_summary, write_summary
from .text_index import TextIndex, write_text_index
from .transcripts import Transcripts

T = TypeVar("T", CaseIndex, TextIndex)

_LARGE_BYTES = 10_000_000
"""A result of this size takes seconds to read."""


class Indexes:
    def __init__(self, store: Path) -> None:
        self.folders = IndexFolders(store)
        self._jobs = Jobs()
        self._small, self._large = Lane(), Lane()
        self._summaries: dict[Path, Summary] = {}

    def summary(self, path: Path) -> Summary | Job:
        """Or the job that makes it. Large results are read apart, so that they do not hold up the others."""
        version, place, is_large = version_of(path), self._place(path, SUMMARY), _is_large(path)
        found = self._summaries.get(path)
        if found is None or found.version != version:
            found = read_summary(place)
        if found is not None and found.version == version:
            self._summaries[path] = found
            return found

        def work() -> Summary:
            result = _load(path)
            with writing(place):
                return write_summary(place, result, version)

        job = self._jobs.job(place, version, work, lane=self._large if is_large else self._small)
        return found if found and is_large and found.version.result == version.result and not job.error else job

    @contextmanager
    def cases(self, path: Path, links: Links, patience: float) -> Iterator[tuple[CaseIndex, bool]]:
        """Raises `Busy` until there is one. Also tells if it lacks the latest labels, as a large run's may."""
        version, place = version_of(path), self._place(path, CASES)

        def read() -> CaseIndex | None:
            return _kept(CaseIndex.open(place), lambda index: index.about.version == version)

        def work() -> None:
            write_case_index(place, result := _load(path), version, links)
            write_summary(place.with_name(SUMMARY), result, version)

        index = read()
        if index is None and _is_large(path):
            with suppress(Busy):
                index = self._made(place, version, read, work, 0)
            index = index or _kept(CaseIndex.open(place), lambda index: index.about.version.result == version.result)
        with _mending(place), closing(index or self._made(place, version, read, work, patience)) as index:
            yield index, index.about.version != version

    def text(self, path: Path, index: CaseIndex, transcripts: Transcripts, patience: float) -> TextIndex:
        """Raises `Busy` until there is one. The caller closes it."""
        place, cases, digest = self._place(path, TEXT), self._place(path, CASES), index.about.text_digest
        version = f"{program_stamp()} {digest} {transcripts.version}"

        def read() -> TextIndex | None:
            return _kept(TextIndex.open(place), lambda text: text.version == version)

        def work() -> None:
            if own := _kept(CaseIndex.open(cases), lambda own: own.about.text_digest == digest):
                with suppress(Busy), _mending(cases), closing(own):
                    texts = (transcripts.searchable(task, own.about.outline) for task in own.tasks())
                    write_text_index(place, texts, own.about.size, version)

        return read() or self._made(place, version, read, work, patience)

    def _place(self, path: Path, name: str) -> Path:
        return self.folders.root / path.stem / name

    def _made(
        self, place: Path, version: object, read: Callable[[], T | None], work: Callable[[], None], patience: float
    ) -> T:
        def work_once() -> None:
            with writing(place):
                if (by_another_viewer := read()) is None:
                    work()
                else:
                    by_another_viewer.close()

        for _ in range(2):  # The job under way may be for an older version.
            self._jobs.job(place, version, work_once).outcome(patience)
            if (found := read()) is not None:
                return found
        raise Busy(Step("Waiting for the result to stop changing"))


def _kept(index: T | None, is_good: Callable[[T], bool]) -> T | None:
    if index is None or is_good(index):
        return index
    index.close()
    return None


@contextmanager
def _mending(cases: Path) -> Iterator[None]:
    """A damaged index is thrown away."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        if not getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            raise
        for file in (cases, cases.with_name(TEXT)):
            file.unlink(missing_ok=True)
        raise Busy(Step("Replacing a damaged index")) from error


def version_of(path: Path) -> Version:
    """Labels count only beside their answers, which may be copied into the folder after them."""
    labels = stamp_of(label_file_path(path))
    if labels and (stored := find_stored(str(path))) and Transcripts(path, stored.head).problem:
        labels += " without answers"
    return Version(f"{program_stamp()} {stamp_of(path)}", labels)


def _is_large(path: Path) -> bool:
    with suppress(OSError):
        return path.stat().st_size > _LARGE_BYTES
    return False


def _load(path: Path) -> PairwiseResult:
    with progress("Reading the result", None):
        return load_result(path)
