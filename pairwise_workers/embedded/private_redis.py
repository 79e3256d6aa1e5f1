"""The Redis of an embedded run. Its data lies in a folder that one process at a time may lock."""

import fcntl
import os
import shutil
import socket
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from redis import Redis, RedisError

from ..model.errors import InputError
from .child_process import ChildProcess, start_janitor

_LOG_WORTH_REWRITING = 2**19
_START_SECONDS = 600  # It reads all of its data first.


class FolderInUseError(InputError):
    """Another process's Redis has the data folder."""


def live_url(data: Path) -> str | None:
    """The URL of the Redis that some controller is running on this folder, if one is."""
    with suppress(OSError):
        path = (data / "lock").read_text()
        if path and _answers(path):
            return f"unix://{path}"
    return None


class PrivateRedis:
    def __init__(self, data: Path | None, wait_seconds: float = 0) -> None:
        """Without a folder for its data, it gets a temporary one."""
        program = shutil.which("redis-server") or shutil.which("valkey-server")
        if program is None:
            raise InputError(
                "An embedded run needs redis-server, which is not on PATH. Install it (`sudo apt-get install "
                "redis-server`, `sudo dnf install redis` or `brew install redis`), or set PAIRWISE_REDIS_URL."
            )
        self._lock = None if data is None else _lock(data, wait_seconds)
        # A socket's path has at most 104 bytes, so it cannot lie in the store folder, or in just any TMPDIR.
        self.scratch = Path(
            tempfile.mkdtemp(prefix="pairwise-", dir=None if len(tempfile.gettempdir()) < 60 else "/tmp")
        )
        self._janitor = start_janitor(self.scratch)
        path = str(self.scratch / "redis.sock")
        self.url = f"unix://{path}"
        self._socket = path
        data = data or self.scratch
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

    def compact(self) -> None:
        """Its append-only file has every message and produced trace that passed through, until it is rewritten."""
        with (
            suppress(RedisError, OSError),
            Redis(unix_socket_path=self._socket, socket_timeout=10, protocol=2) as client,
        ):
            info: Any = client.info("persistence")
            if (
                self._lock is not None
                and info["aof_current_size"] > 1.25 * info["aof_base_size"] + _LOG_WORTH_REWRITING
            ):
                client.bgrewriteaof()
                while cast(Any, client.info("persistence"))["aof_rewrite_in_progress"]:
                    time.sleep(0.01)

    def close(self) -> None:
        self._server.end()
        shutil.rmtree(self.scratch, ignore_errors=True)
        self._janitor.kill()
        self._janitor.communicate()
        if self._lock is not None:
            os.close(self._lock)


def _lock(folder: Path, wait_seconds: float) -> int:
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
        descriptor = os.open(folder / "lock", os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise InputError(f"{folder} cannot be written ({error.strerror}). Choose another store_dir.") from error
    deadline = time.monotonic() + wait_seconds
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return descriptor
        except BlockingIOError:
            if time.monotonic() > deadline:
                os.close(descriptor)
                raise FolderInUseError(f"Another process is using {folder}.") from None
            time.sleep(0.05)


def _answers(path: str) -> bool:
    with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(5)
        connection.connect(path)
        connection.sendall(b"PING\r\n")
        return connection.recv(5) == b"+PONG"
    return False
