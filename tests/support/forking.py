"""Starting the command as a real process, without paying again for the two seconds of its libraries' imports.

A server imports those libraries once, and none of this package. For each request it forks a process that runs the
command, and a parent that reports its id and its exit status. Run as a script, this file is that server.
"""

import gc
import importlib
import json
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
from contextlib import suppress

LIBRARIES = (
    *("ag2.eval", "ag2.testing", "ag2.middleware.builtin", "aiohttp", "genai_prices", "pydantic_settings", "redis"),
    *("celery.app.base", "celery.worker", "kombu.transport.redis", "opentelemetry.sdk.trace", "rich.console", "typer"),
)


class ForkServer:
    def __init__(self, env):
        self._requests, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
        with theirs:
            command = [sys.executable, "-P", __file__, str(theirs.fileno())]
            self._server = subprocess.Popen(command, env=env, pass_fds=[theirs.fileno()], stdin=subprocess.PIPE)

    def start(self, arguments, *, env, cwd, stdout, stderr):
        """`python -m pairwise_workers` with these arguments. Its output goes to files."""
        ours, theirs = socket.socketpair()
        with theirs:
            theirs_too = [theirs.fileno(), stdout.fileno(), stderr.fileno()]
            socket.send_fds(self._requests, [b"!"], theirs_too)
        ours.sendall(json.dumps([list(map(str, arguments)), dict(env), str(cwd)]).encode() + b"\n")
        return Forked(ours.makefile("rb", buffering=0), arguments)

    def close(self):
        self._server.stdin.close()
        self._server.wait()


class Forked:
    """As much of `subprocess.Popen` as the tests use."""

    def __init__(self, reports, arguments):
        self._reports, self.args = reports, arguments
        self.pid, self.returncode = int(reports.readline()), None

    def poll(self, timeout=0):
        if self.returncode is None and select.select([self._reports], [], [], timeout)[0]:
            self.returncode = int(self._reports.readline())
            self._reports.close()
        return self.returncode

    def wait(self, timeout=None):
        if self.poll(timeout) is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _serve(requests):
    """Returns only in a process that is to run the command."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while sys.stdin not in select.select([requests, sys.stdin], [], [])[0]:
        descriptors = socket.recv_fds(requests, 1, 3)[1]
        if not os.fork():
            requests.close()
            return _fork_and_report(*descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
    os._exit(0)


def _fork_and_report(channel, stdout, stderr):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    with socket.socket(fileno=channel) as reports:
        with reports.makefile("rb") as lines:
            request = json.loads(lines.readline())
        if pid := os.fork():
            with suppress(OSError):
                reports.sendall(b"%d\n" % pid)
                reports.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
            os._exit(0)
    for source, target in ((os.open(os.devnull, os.O_RDONLY), 0), (stdout, 1), (stderr, 2)):
        os.dup2(source, target)
        os.close(source)
    return request


if __name__ == "__main__":
    for library in LIBRARIES:
        importlib.import_module(library)
    gc.freeze()
    arguments, env, cwd = _serve(socket.socket(fileno=int(sys.argv[1])))
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    sys.path.insert(0, cwd)
    sys.argv[1:] = arguments
    runpy.run_module("pairwise_workers", run_name="__main__", alter_sys=True)
