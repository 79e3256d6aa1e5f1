"""The Redis of an embedded run. Its data lies in `<store_dir>/.pairwise`, which one process at a time may lock."""

import fcntl
import os
import shutil
import socket
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from ..model.errors import InputError
from .child_process import ChildProcess, start_janitor

_LOCK_WAIT_SECONDS = 3  # The Redis of a controller that was just killed takes a moment to go.
_START_SECONDS = 600  # It reads all of its data first.


def data_folder(store_dir: Path) -> Path:
    return store_dir / ".pairwise"


def live_url(store_dir: Path) -> str | None:
    """The URL of the Redis that some controller is running on this folder, if one is."""
    with suppress(OSError):
        path = (data_folder(store_dir) / "lock").read_text()
        if path and _answers(path):
            return f"unix://{path}"
    return None


class PrivateRedis:
    def __init__(self, store_dir: Path | None) -> None:
        program = shutil.which("redis-server") or shutil.which("valkey-server")
        if program is None:
            raise InputError(
                "An embedded run needs redis-server, which is not on PATH. Install it (`sudo apt-get install "
                "redis-server`, `sudo dnf install redis` or `brew install redis`), or set PAIRWISE_REDIS_URL."
            )
        self._lock = None if store_dir is None else _lock(store_dir)
        # A socket's path has at most 104 bytes, so it cannot lie in the store folder, or in just any TMPDIR.
        self._scratch = Path(
            tempfile.mkdtemp(prefix="pairwise-", dir=None if len(tempfile.gettempdir()) < 60 else "/tmp")
        )
        self._janitor = start_janitor(self._scratch)
        path = str(self._scratch / "redis.sock")
        self.url = f"unix://{path}"
        data = self._scratch if store_dir is None else data_folder(store_dir)
        log = data / "redis.log"
        log.unlink(missing_ok=True)
        options = {
            "port": 0,
            "unixsocket": path,
            "unixsocketperm": 700,
            "dir": data,
            "logfile": log,
            "loglevel": "warning",
            "save": "",
            "appendonly": "yes",
            "hz": 50,
        }
        command = [program, *(str(part) for name, value in options.items() for part in (f"--{name}", value))]
        # It holds the lock too, so that no second server opens the data while this one is still going down.
        self._server = ChildProcess("Redis", command, signal="TERM", keep_fd=self._lock)
        deadline = time.monotonic() + _START_SECONDS
        while not _answers(path):
            if self._server.deaths or time.monotonic() > deadline:
                said = " ".join(log.read_text(errors="replace").splitlines()[-2:]) if log.exists() else "no log"
                self.close()
                raise InputError(f"{program} did not start on {data}: {said}")
            time.sleep(0.01)
        if self._lock is not None:
            os.ftruncate(self._lock, 0)
            os.pwrite(self._lock, path.encode(), 0)

    def close(self) -> None:
        self._server.end()
        shutil.rmtree(self._scratch, ignore_errors=True)
        self._janitor.kill()
        self._janitor.communicate()
        if self._lock is not None:
            os.close(self._lock)


def _lock(store_dir: Path) -> int:
    folder = data_folder(store_dir)
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
        descriptor = os.open(folder / "lock", os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise InputError(f"{folder} cannot be written ({error.strerror}). Choose another store_dir.") from error
    deadline = time.monotonic() + _LOCK_WAIT_SECONDS
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return descriptor
        except BlockingIOError:
            if time.monotonic() > deadline:
                os.close(descriptor)
                raise InputError(
                    f"Another embedded run is using {store_dir}. Wait for it, choose another store_dir, or share a "
                    "Redis through PAIRWISE_REDIS_URL."
                ) from None
            time.sleep(0.05)


def _answers(path: str) -> bool:
    with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(5)
        connection.connect(path)
        connection.sendall(b"PING\r\n")
        return connection.recv(5) == b"+PONG"
    return False
