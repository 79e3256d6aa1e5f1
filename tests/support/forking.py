"""Starting Python as a real process, without paying again for the two seconds of our libraries' imports.

A server imports those libraries once, and none of this package. For each request it forks a process that runs the
arguments, and a parent that reports its id and its exit status. Run as a script, this file is that server.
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
from contextlib import ExitStack, suppress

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
        """`python` with these arguments: -m, -c or a script. Its output goes to files, or as text to pipes."""
        ours, theirs = socket.socketpair()
        with theirs, ExitStack() as ends:
            outputs = [_opened(stream, number, ends) for number, stream in enumerate((stdout, stderr), 1)]
            socket.send_fds(self._requests, [b"!"], [theirs.fileno(), *(descriptor for descriptor, _ in outputs)])
        ours.sendall(json.dumps([list(map(str, arguments)), dict(env), str(cwd)]).encode() + b"\n")
        with ours:
            return Forked(ours.makefile("rb", buffering=0), arguments, *(pipe for _, pipe in outputs))

    def close(self):
        self._server.stdin.close()
        self._server.wait()


def _opened(stream, inherited, ends):
    """The descriptor that the process is to write to, and our end if it is a pipe."""
    if stream != subprocess.PIPE:
        return inherited if stream is None else stream.fileno(), None
    ours, theirs = os.pipe()
    ends.callback(os.close, theirs)
    return theirs, open(ours)


class Forked:
    """As much of `subprocess.Popen` as the tests use."""

    def __init__(self, reports, arguments, stdout, stderr):
        self._reports, self.args, self.stdout, self.stderr = reports, arguments, stdout, stderr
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

    def communicate(self, timeout=None):
        """For no more output than a pipe holds."""
        self.wait(timeout)
        return tuple(pipe and pipe.read() for pipe in (self.stdout, self.stderr))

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
    # The server's own remember what kind of file they were.
    sys.stdout = open(1, "w", closefd=False)  # noqa: SIM115
    sys.stderr = open(2, "w", buffering=1, errors="backslashreplace", closefd=False)  # noqa: SIM115
    return request


def _run(first, *rest):
    sys.path.insert(0, os.getcwd() if first in ("-m", "-c") else os.path.dirname(first))
    sys.argv[:] = [first, *rest[first in ("-m", "-c") :]]
    if first == "-m":
        runpy.run_module(rest[0], run_name="__main__", alter_sys=True)
    elif first == "-c":
        exec(rest[0], {"__name__": "__main__"})
    else:
        runpy.run_path(first, run_name="__main__")


if __name__ == "__main__":
    for library in LIBRARIES:
        importlib.import_module(library)
    gc.freeze()
    arguments, env, cwd = _serve(socket.socket(fileno=int(sys.argv[1])))
    inherited = os.environ["PYTHONPATH"].split(os.pathsep)
    sys.path[:] = [*env["PYTHONPATH"].split(os.pathsep), *(entry for entry in sys.path if entry not in inherited)]
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    _run(*arguments)
