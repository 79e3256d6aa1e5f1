"""Task ids and run ids."""

import random
import re

from .errors import InputError

_RUN_ID = re.compile(r"\w[\w.+=@-]*")
_MAX_RUN_ID_BYTES = 150  # Leaves room for suffixes in a 255-byte file name.

_random = random.Random()  # Its own, so that a user's `random.seed` cannot make two workers draw alike.


def new_token() -> str:
    """Unique, not secret. Unlike `secrets`, it makes no system call, each of which hands the GIL to another thread."""
    return f"{_random.getrandbits(64):016x}"


def id_text(task_id: object) -> str:
    """Ids compare as text, so that 1, 1.0 and "1" are one task."""
    if isinstance(task_id, float) and task_id.is_integer():
        return str(int(task_id))
    return str(task_id)


def check_run_id(run_id: object) -> str:
    """A run id names a file and Redis keys, so it must be a safe file name."""
    if not isinstance(run_id, str) or not _RUN_ID.fullmatch(run_id) or len(run_id.encode()) > _MAX_RUN_ID_BYTES:
        raise InputError(
            f"run_id {run_id!r} is not a safe file name. Start with a letter or digit, go on with letters, "
            f"digits and _ . - + = @, and keep it within {_MAX_RUN_ID_BYTES} bytes."
        )
    return run_id
