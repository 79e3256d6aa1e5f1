"""A run's two files in the store folder, which several processes may be saving at once."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from ..model.codec import DamagedDataError
from ..model.errors import InputError, SaveError
from ..model.question import Question
from ..model.spec import RunSpec
from ..results.loading import load_result
from ..results.result import PairwiseResult
from ..storage.run_file import RunFile, run_file_path, set_aside_path

WHAT_DIFFERS = "(An edited prompt or criterion is another input. So is a Task made in Python with no task_id.)"


def saved_result(store_dir: Path | None, run_id: str) -> PairwiseResult | None:
    path = store_dir and store_dir / f"{run_id}.json"
    if path is None or not path.exists():
        return None
    try:
        return load_result(path)
    except InputError:
        raise _taken(path) from None


def ask_again(result: PairwiseResult, question: Question | None) -> PairwiseResult:
    """A result that is replayed must answer the gate that was asked for now, and not the one that it was saved with."""
    if question is not None and result.ask(question) and result.store_dir is not None:
        with suppress(SaveError):  # A result in a read-only folder can still be gated.
            result.save()
    return result


def check_same_inputs(saved: PairwiseResult, fingerprint: str | None) -> None:
    """Another run's file under the same name is refused, and never overwritten."""
    if saved.facts.fingerprint != fingerprint:
        raise _taken(Path(saved.store_dir or "", f"{saved.run_id}.json"))


def _taken(path: Path) -> InputError:
    return InputError(
        f"{path} exists, and is not a result of these inputs. Choose another run_id, or move the file. {WHAT_DIFFERS}"
    )


def published_file(folder: Path | None, spec: RunSpec) -> RunFile | None:
    """The folder's `<run_id>.pairs`, if it is this run's and of today's format."""
    if folder is None or not run_file_path(folder, spec.run_id).exists():
        return None
    file = RunFile(run_file_path(folder, spec.run_id))
    with suppress(DamagedDataError):
        if file.get("fingerprint") == spec.fingerprint:
            return file
    file.close()
    return None


def publish(file: RunFile, folder: Path, spec: RunSpec) -> RunFile:
    """The run's file in the folder. If there is none, this draft becomes it."""
    if not file.is_draft:
        return file
    with locked(folder, spec.run_id):
        if (existing := published_file(folder, spec)) is None:
            _set_aside(folder, spec)
            file.publish(run_file_path(folder, spec.run_id))
            return file
    return existing


def ranking_in(path: Path) -> RunSpec | None:
    """None if the file is missing, or is not that of a ranking."""
    with suppress(DamagedDataError), closing(RunFile(path)) as file:
        return file.ranking() if path.is_file() else None
    return None


def set_aside(folder: Path, spec: RunSpec) -> None:
    """Free the name of this run's file, if another ranking's file has it."""
    if run_file_path(folder, spec.run_id).exists():
        with locked(folder, spec.run_id):
            _set_aside(folder, spec)


def _set_aside(folder: Path, spec: RunSpec) -> None:
    path = run_file_path(folder, spec.run_id)
    if (other := ranking_in(path)) is not None and other.ranking is not None and other.fingerprint != spec.fingerprint:
        path.replace(set_aside_path(folder, other.ranking.ranking_id, other.fingerprint))


@contextmanager
def locked(folder: Path, run_id: str) -> Iterator[None]:
    """No other process or thread replaces the run's files meanwhile."""
    path = folder / f".{run_id}.lock"
    while True:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        except OSError as error:
            raise SaveError(f"Cannot write in {folder}: {error.strerror}.") from error
        with suppress(OSError):  # Some network file systems have no locks.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        if os.fstat(descriptor).st_nlink:  # Otherwise its last holder removed it while this one waited.
            break
        os.close(descriptor)
    try:
        yield
    finally:
        path.unlink(missing_ok=True)
        os.close(descriptor)
