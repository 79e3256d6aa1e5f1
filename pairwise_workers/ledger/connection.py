"""The connection to Redis. It waits out outages, so the code above it need not."""

import hashlib
import logging
import re
import socket
import struct
import threading
import time
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import hiredis
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry
from redis.sentinel import Sentinel

from ..model.errors import Disconnected, InputError, RedisUnreachableError, RunError
from ..model.secrets import describe
from ..model.settings import EMBEDDED_STORAGE, Settings
from .address import Address

logger = logging.getLogger(__name__)

Command = tuple[Any, ...]

SOCKET_TIMEOUT = 10
_RETRY_SECONDS = 0.25
_REMINDER_SECONDS = 30
_PASSING_STATES = ("OOM ", "used memory", "MISCONF", "READONLY", "BUSY ", "LOADING", "MASTERDOWN", "NOREPLICAS")

_sources: dict[str, bytes] = {}


def lua(name: str) -> bytes:
    return (files(__package__) / "lua" / f"{name}.lua").read_bytes()


class Script:
    """Files of the `lua` folder, joined into one script."""

    def __init__(self, *names: str, source: bytes = b"") -> None:
        source += b"\n".join(map(lua, names))
        self._digest = hashlib.sha1(source, usedforsecurity=False).hexdigest()
        _sources[self._digest] = source

    def __call__(self, *arguments: Any, keys: Sequence[Any] = ()) -> Command:
        return ("EVALSHA", self._digest, len(keys), *keys, *arguments)


class Connection:
    """Safe to share between threads. Every command sent through it must be safe to repeat."""

    def __init__(self, settings: Settings) -> None:
        if settings.redis_url is None:
            raise InputError("This needs a fleet's Redis. Set PAIRWISE_REDIS_URL, such as redis://127.0.0.1:6379/0.")
        self.settings = settings
        self.namespace = settings.namespace
        self.address = Address.parse(settings.redis_url.get_secret_value())
        self.trouble: str | None = None
        """Why commands are waiting, while they are."""
        self._pool = new_pool(self.address)
        self._idle: list[Any] = []
        self._impatient = threading.Event()
        self._closed = False
        self._warned_at = 0.0

    def check(self) -> None:
        """Fail at once, with the cure, if this Redis cannot be used."""
        try:
            info = self.info()
        except (redis.RedisError, OSError) as error:
            refused = isinstance(error, redis.AuthenticationError | redis.exceptions.NoPermissionError)
            cure = "Check the user and password in" if refused else "Start it, or correct"
            raise RedisUnreachableError(
                f"Cannot use Redis at {self.address} ({describe(error)}). {cure} PAIRWISE_REDIS_URL. "
                "Without that variable, a run starts a private Redis."
            ) from None
        if info.get("cluster_enabled") == "1":
            raise InputError(
                f"Redis at {self.address} is a Redis Cluster, which neither Celery nor the ledger's scripts support. "
                "Use a single server, with Sentinel for failover."
            )
        self._check_undeclared_keys()
        if info.get("maxmemory", "0") != "0" and info.get("maxmemory_policy", "noeviction") != "noeviction":
            logger.warning(
                "Redis at %s evicts keys when full (maxmemory-policy %s), which can destroy a run. Use noeviction.",
                self.address,
                info["maxmemory_policy"],
            )

    def _check_undeclared_keys(self) -> None:
        """The ledger's scripts work out the names of their keys, which some servers do not let a script do."""
        names = [f"{self.namespace}:{name}" for name in ("runs", "live")]  # In two hash slots.
        try:
            self._exchange([("EVAL", "redis.call('EXISTS', ARGV[1]) redis.call('EXISTS', ARGV[2])", 0, *names)])
        except (redis.RedisError, OSError) as error:
            # A login's rights are the doctor's to explain.
            if not _will_pass(error) and not re.search(
                r"NOPERM|permission|\bACL\b|user executing", describe(error), re.I
            ):
                raise InputError(
                    f"Redis at {self.address} refuses a script that does not declare its keys ({describe(error)}), and "
                    "the ledger's scripts declare none. Use a single Redis or Valkey server, not a clustered or "
                    "serverless one. Dragonfly needs --default_lua_flags=allow-undeclared-keys."
                ) from None

    def info(self) -> dict[str, str]:
        """The server's INFO, without waiting out an outage. Empty if the user may not ask for it."""
        self._exchange([("PING",)])
        try:
            lines = self._exchange([("INFO",)])[0].decode().splitlines()
        except redis.ResponseError:
            return {}
        return dict(line.split(":", 1) for line in lines if ":" in line)

    def call(self, *command: Any) -> Any:
        return self.run(command)[0]

    def run(self, *commands: Command) -> list[Any]:
        """Send commands in one round trip, and return their replies. Waits while Redis is away or full."""
        waited = False
        while True:
            if self._closed:  # Ends what a cancelled caller left running on a thread, such as an upload.
                raise Disconnected("The connection to Redis has been closed.")
            try:
                replies = self._exchange(commands)
            except redis.exceptions.NoScriptError:
                needed = {command[1] for command in commands if command[0] == "EVALSHA"}
                self.run(*(("SCRIPT", "LOAD", _sources[digest]) for digest in needed))
            except (redis.RedisError, OSError) as error:
                if not _will_pass(error):
                    raise RunError(f"Redis at {self.address} refused a command: {describe(error)}") from error
                # A connection that sat idle through a restart fails once. That is no outage.
                if waited:
                    self._wait(error)
                waited = True
            else:
                if waited and self.trouble is not None:
                    self.trouble, self._warned_at = None, 0.0
                    logger.warning("Redis at %s is back.", self.address)
                return replies

    def _wait(self, error: Exception) -> None:
        self.trouble = self._describe(error)
        is_due = time.monotonic() - self._warned_at > _REMINDER_SECONDS or not self._warned_at
        if is_due and not self._impatient.is_set():
            self._warned_at = time.monotonic()
            logger.warning("%s. Waiting for it.", self.trouble)
        if self._impatient.wait(_RETRY_SECONDS):
            raise Disconnected(f"{self.trouble}.") from None

    def _describe(self, error: Exception) -> str:
        folder = (self.settings.storage_url or "").partition(EMBEDDED_STORAGE)[2]
        if folder and "No space left" in str(error):
            return f"The disk is full: {folder} has no room for the run. Free some space there"
        if isinstance(error, redis.exceptions.OutOfMemoryError) or "OOM " in str(error):
            return f"Redis at {self.address} is out of memory"
        what = "cannot write to its disk" if "MISCONF" in str(error) else "is away"
        return f"Redis at {self.address} {what} ({describe(error)})"

    def _exchange(self, commands: Sequence[Command]) -> list[Any]:
        # Straight on a connection: the client's bookkeeping around a command costs more than the command.
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = self._pool.make_connection()
        try:
            if not connection.is_connected:
                connection.connect()  # Sending would connect too, but without asking the sentinels where to.
                if self.address.tls is None:
                    _leave_timeouts_to_the_kernel(connection._sock)
            connection.send_packed_command([b"".join(map(_packed, commands))], check_health=False)
            replies = [connection.read_response() for _ in commands]
        except BaseException as error:
            connection.disconnect()
            if not isinstance(error, redis.ResponseError) or isinstance(error, redis.ReadOnlyError):
                self._drop_idle()
            raise
        finally:
            self._idle.append(connection)
        return replies

    def _drop_idle(self) -> None:
        """What broke one connection has broken the others, and each would take a timeout to find out."""
        dropped = []
        try:
            while True:
                dropped.append(self._idle.pop())
                dropped[-1].disconnect()
        except IndexError:
            self._idle.extend(dropped)

    def stop_waiting(self) -> None:
        """From now on an outage raises `Disconnected`, so that the process can end."""
        self._impatient.set()

    def close(self) -> None:
        self._closed = True
        self.stop_waiting()
        self._drop_idle()


def _leave_timeouts_to_the_kernel(sock: socket.socket) -> None:
    """Python's own timeout polls before each send and receive, and every system call hands the GIL around."""
    sock.settimeout(None)
    for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
        sock.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", SOCKET_TIMEOUT, 0))


def _packed(command: Command) -> bytes:
    """redis-py first takes every argument through Python code of its own, which is ten times the work."""
    try:
        return bytes(hiredis.pack_command(command))
    except UnicodeEncodeError:  # A lone surrogate, in a task id or a message.
        return _packed(
            tuple(part.encode(errors="surrogatepass") if isinstance(part, str) else part for part in command)
        )


def _will_pass(error: Exception) -> bool:
    if isinstance(error, redis.ConnectionError | redis.TimeoutError | redis.ReadOnlyError | OSError):
        return True
    return any(state in f"{getattr(error, 'status_code', '')} {error}" for state in _PASSING_STATES)


def _client_options(address: Address) -> dict[str, Any]:
    tls = {} if address.tls is None else {"ssl": True, **address.tls}
    return {"socket_connect_timeout": 3, "protocol": 2, "retry": Retry(NoBackoff(), 0), **tls}


def sentinel_options(address: Address) -> dict[str, Any]:
    """For the connections to the sentinels themselves. One that hangs is soon passed over for the next."""
    login = {"username": address.sentinel_username, "password": address.sentinel_password}
    return _client_options(address) | login | {"socket_timeout": 2}


def new_pool(address: Address) -> Any:
    server: dict[str, Any] = _client_options(address) | {
        "socket_timeout": SOCKET_TIMEOUT,
        "db": address.db,
        "username": address.username,
        "password": address.password,
        "max_connections": 2**20,
    }
    if address.master is not None:
        sentinel: Any = Sentinel(address.hosts, sentinel_kwargs=sentinel_options(address))
        client = sentinel.master_for(address.master, **server)
    elif address.socket is not None:
        client = redis.Redis(unix_socket_path=address.socket, **server)
    else:
        client = redis.Redis(host=address.hosts[0][0], port=address.hosts[0][1], **server)
    client.auto_close_connection_pool = False
    return client.connection_pool


def as_dict(flat: list[bytes]) -> dict[str, bytes]:
    """The reply of HGETALL."""
    return {flat[i].decode(): flat[i + 1] for i in range(0, len(flat), 2)}
