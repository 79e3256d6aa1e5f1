"""Where a run takes place: on a fleet, or embedded, on a Redis and workers that this process starts."""

import math
import sys
import threading
import time
from collections.abc import Collection
from pathlib import Path
from uuid import uuid4

from pydantic import SecretStr

from ..embedded.child_process import ChildProcess
from ..embedded.private_redis import PrivateRedis, data_folder, live_url
from ..ledger.connection import Connection
from ..ledger.fleet import Fleet
from ..ledger.ledger import Ledger
from ..ledger.record import RunRecord
from ..model.errors import InputError, UnknownRunError
from ..model.settings import Settings
from ..model.status import Status
from ..worker.app import make_app
from ..worker.isolation import child_environment
from ..worker.waves import Waves

CONTROLLER_ENDED = "Its controller ended, and the run cannot go on without it."

# Runs of one process on one store folder share its Redis, as they may share the folder in AG2.
_servers: dict[object, tuple[PrivateRedis, set["Cluster"]]] = {}
_servers_lock = threading.Lock()


class Cluster:
    """Opening and closing one blocks."""

    def __init__(self, settings: Settings, store_dir: Path | None, *, visit: bool = False) -> None:
        """With `visit`, an embedded cluster must exist already, and may be another process's."""
        self.embedded = settings.redis_url is None
        self.is_guest = False
        """The embedded Redis is another process's, and ends with it."""
        self._key: object = uuid4() if store_dir is None else store_dir.resolve()
        self._processes: list[ChildProcess] = []
        self._include: set[str] = set()
        with _servers_lock:
            is_new = self.embedded and self._key not in _servers
            self.settings = self._embed(settings, store_dir, visit) if self.embedded else settings
            self.redis = Connection(self.settings)
            self.waves = Waves(self.redis, make_app(self.redis))
            if is_new and not self.is_guest:
                self._end_leftover_runs()
        if self.is_guest:
            self.redis.stop_waiting()  # Once that Redis has gone, it does not come back.
        if not self.embedded:
            self.redis.check()

    def _embed(self, settings: Settings, store_dir: Path | None, visit: bool) -> Settings:
        if visit and (store_dir is None or not data_folder(store_dir).is_dir()):
            where = "no store folder was named" if store_dir is None else f"{store_dir} holds no embedded runs"
            raise UnknownRunError(
                f"PAIRWISE_REDIS_URL is not set, and {where}. Set it, or name the run's store folder."
            )
        url = live_url(store_dir) if visit and store_dir is not None and self._key not in _servers else None
        self.is_guest = url is not None
        if url is None:
            if self._key not in _servers:
                _servers[self._key] = PrivateRedis(store_dir), set()
            server, users = _servers[self._key]
            users.add(self)
            url = server.url
        return settings.model_copy(update={"redis_url": SecretStr(url)})

    def _end_leftover_runs(self) -> None:
        """Otherwise this process's workers would take up, and pay for, runs that nobody has asked to resume."""
        fleet = Fleet(self.redis)
        fleet.forget_workers()
        for run_id in fleet.active_runs():
            record = RunRecord(self.redis, run_id)
            state, spec = record.state(), record.spec()
            if state is None or spec is None or state.status is Status.UPLOADING:
                record.delete()
            else:
                self.waves.carry_out(
                    spec, Ledger(self.redis, run_id).halt(Status.CANCELLED, CONTROLLER_ENDED, workers_dead=True)
                )

    @property
    def controller_is_the_fleet(self) -> bool:
        """With worker processes the controller takes none of their work, so that no case can kill it."""
        return self.embedded and not self.settings.workers

    def start_workers(self, include: Collection[str], concurrency: int | None) -> None:
        """Have the embedded worker processes up and ready, if there are to be any."""
        count = self.settings.workers
        if not self.embedded or not count or (self._processes and self._include >= set(include)):
            return
        self._end_workers()
        self._include |= {*include, *self.settings.include}
        slots = max(self.settings.worker_concurrency, math.ceil((concurrency or 0) / count))
        theirs = self.settings.model_copy(update={"include": tuple(self._include), "worker_concurrency": slots})
        names = {f"embedded-{number + 1}-{uuid4().hex[:4]}" for number in range(count)}
        command = [sys.executable, "-P", "-m", "pairwise_workers", "worker", "--quiet", "--name"]
        self._processes = [
            ChildProcess("worker", [*command, name], signal="KILL", env=child_environment(theirs)) for name in names
        ]
        while not names <= {card.name.partition("@")[0] for card in Fleet(self.redis).workers()}:
            if any(process.deaths > 1 for process in self._processes) or not self._processes:
                raise InputError("An embedded worker cannot start. Its own message is above.")
            time.sleep(0.05)

    def _end_workers(self) -> None:
        processes, self._processes = self._processes, []
        for process in processes:
            process.end()

    def close(self) -> None:
        self._end_workers()
        self.waves.close()
        self.redis.close()
        with _servers_lock:
            server, users = _servers.get(self._key, (None, set()))
            if server is not None and self in users:
                users.remove(self)
                if not users:
                    del _servers[self._key]
                    server.close()
