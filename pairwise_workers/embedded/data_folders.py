"""Where the private Redis servers of a store folder keep their data.

The first is in `.pairwise`. A run that finds it busy takes `.pairwise/2`, and so on, so that parallel jobs need
neither wait for nor depend on each other. `.pairwise/runs/<run_id>` says which one has the run, and who last ran it.
"""

import os
import socket
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path


def candidates(store_dir: Path) -> Iterator[Path]:
    yield (first := store_dir / ".pairwise")
    yield from (first / str(number) for number in count(2))


def existing(store_dir: Path) -> list[Path]:
    first = store_dir / ".pairwise"
    others = sorted(path for path in first.glob("[0-9]*") if path.is_dir())
    return [first, *others] if first.is_dir() else []


def home_of(store_dir: Path, run_id: str) -> Path | None:
    """The data folder that has the run, if one is known to."""
    with suppress(OSError, IndexError):
        return store_dir / ".pairwise" / Path(_note(store_dir, run_id).read_text().splitlines()[0]).name
    return None


def is_run_elsewhere(store_dir: Path, run_id: str) -> bool:
    """Whether the process that last ran it is another of this machine's, and still alive."""
    with suppress(OSError, ValueError):
        _, machine, pid = _note(store_dir, run_id).read_text().splitlines()
        os.kill(int(pid), 0)
        return machine == socket.gethostname() and int(pid) != os.getpid()
    return False


def settle(store_dir: Path, run_id: str, data: Path) -> Path:
    """Note the run's data folder, and return it. If another process was quicker, that is another."""
    if not run_id:  # Its Redis is wanted for the cache and the quota alone.
        return data
    note, name = _note(store_dir, run_id), data.name if data.name.isdecimal() else "."
    draft = note.with_name(f".{os.getpid()}-{id(data)}")
    with suppress(OSError):  # With the disk full, the run will say so.
        note.parent.mkdir(exist_ok=True)
        draft.write_text(f"{name}\n{socket.gethostname()}\n{os.getpid()}\n")
        try:
            os.link(draft, note)
        except OSError:
            if home_of(store_dir, run_id) in (None, data):
                draft.replace(note)
        draft.unlink(missing_ok=True)
    return home_of(store_dir, run_id) or data


def _note(store_dir: Path, run_id: str) -> Path:
    return store_dir / ".pairwise" / "runs" / run_id
