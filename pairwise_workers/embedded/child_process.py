"""Child processes that end with this one, even if it is killed, and that are restarted if they die first."""

import logging
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

logger = logging.getLogger(__name__)

# A subshell waits on a pipe that only the controller holds, and kills the program when it closes. `exec` gives
# the program the shell's pid. Unlike prctl, this works on macOS, and does not depend on the thread that started it.
_END_WITH_PARENT = 'exec 3<&0; (read -r _ <&3; kill -"$0" $$ 2>/dev/null) >/dev/null 2>&1 & exec "$@" 3<&- </dev/null'
_JANITOR = 'read -r _; sleep 2; rm -rf -- "$0"'


class ChildProcess:
    def __init__(
        self,
        name: str,
        command: Sequence[str],
        *,
        signal: str,
        env: Mapping[str, str] | None = None,
        keep_fd: int | None = None,
    ) -> None:
        self.name = name
        self.deaths = 0
        self._command = ["/bin/sh", "-c", _END_WITH_PARENT, signal, *command]
        self._env = env
        self._fds = [] if keep_fd is None else [keep_fd]
        self._lock = threading.Lock()
        self._ending = False
        self._process = self._spawn()
        threading.Thread(target=self._supervise, name=f"pairwise-{name}", daemon=True).start()

    def _spawn(self) -> "subprocess.Popen[bytes]":
        # Its own session keeps the terminal's Ctrl-C from it, and stdout is the controller's alone.
        return subprocess.Popen(
            self._command, stdin=subprocess.PIPE, stdout=2, env=self._env, pass_fds=self._fds, start_new_session=True
        )

    def _supervise(self) -> None:
        while True:
            code = self._process.wait()
            with self._lock:
                if self._ending:
                    return
                self._cut()
                self.deaths += 1
            time.sleep(min(0.1 * self.deaths, 2))
            with self._lock:
                if self._ending:
                    return
                logger.warning("The embedded %s ended (status %d). Starting it again.", self.name, code)
                self._process = self._spawn()

    def _cut(self) -> None:
        if self._process.stdin is not None:
            self._process.stdin.close()

    def end(self, seconds: float = 10) -> None:
        with self._lock:
            self._ending = True
            self._cut()
        try:
            self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            self._process.kill()


def start_janitor(folder: Path) -> "subprocess.Popen[bytes]":
    """A process that removes a temporary folder if this one dies. Kill it after removing the folder yourself."""
    return subprocess.Popen(
        ["/bin/sh", "-c", _JANITOR, str(folder)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
