"""Where a run takes place: on a fleet, or embedded, on a Redis and workers that this process starts."""

import logging
import math
import sys
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from uuid import uuid4

from pydantic import SecretStr

from ..embedded import data_folders
from ..embedded.child_process import ChildProcess
from ..embedded.private_redis import FolderInUseError, PrivateRedis, live_url
from ..ledger.connection import Connection
from ..ledger.fleet import Fleet
from ..ledger.format_1 import Format1Run
from ..ledger.ledger import Ledger
from ..ledger.record import RunRecord
from ..model.errors import InputError, UnknownRunError
from ..model.settings import EMBEDDED_STORAGE, Settings
from ..model.status import Status
from ..worker.app import make_app
from ..worker.isolation import child_environment
from ..worker.open_files import make_room_for
from ..worker.waves import Waves

logger = logging.getLogger(__name__)

CONTROLLER_ENDED = "Its controller ended, and the run cannot go on without it."

# The Redis of a controller that was just killed takes a moment to go, and so does that of a `pairwise status`.
_WAIT_FOR_FIRST_SECONDS = 1
_WAIT_FOR_OWN_SECONDS = 3

# Runs of one process on one store folder share its Redis, as they may share the folder in AG2.
_servers: dict[object, tuple[PrivateRedis, set["Cluster"]]] = {}
_servers_lock = threading.Lock()


class Cluster:
    """Opening and closing one blocks."""

    def __init__(self, settings: Settings, store_dir: Path | None, run_id: str = "", *, visit: Path | None = None):
        """For a run of this id. With `visit`, an embedded one is that data folder's, and may be another process's."""
        self.embedded = settings.redis_url is None
        self.is_guest = False
        """The embedded Redis is another process's, and ends with it."""
        self.folder: Path | None = None
        """Where the files of embedded runs are, which are their storage."""
        self._store_dir = store_dir and store_dir.resolve()
        self._key: object = None
        self._is_new = False
        self._processes: list[ChildProcess] = []
        self._include: set[str] = set()
        with _servers_lock:
            self.settings = self._embed(settings, run_id, visit) if self.embedded else settings
            self.redis = Connection(self.settings)
            self.waves = Waves(self.redis, make_app(self.redis))
            if self._is_new:
                self._end_leftover_runs()
        if self.is_guest:
            self.redis.stop_waiting()  # Once that Redis has gone, it does not come back.
        if not self.embedded:
            self.redis.check()

    @classmethod
    def visit(cls, settings: Settings, store_dir: Path | None, *run_ids: str) -> Iterator["Cluster"]:
        """The fleet, or else the embedded cluster that has one of these runs, or each. The caller closes them."""
        if settings.redis_url is not None:
            yield cls(settings, store_dir)
            return
        if store_dir is None or not (folders := data_folders.existing(store_dir := store_dir.resolve())):
            where = "no store folder was named" if store_dir is None else f"{store_dir} holds no embedded runs"
            raise UnknownRunError(
                f"PAIRWISE_REDIS_URL is not set, and {where}. Set it, or name the run's store folder."
            )
        homes = filter(None, (data_folders.home_of(store_dir, run_id) for run_id in run_ids))
        for data in [next(homes, folders[0])] if run_ids else folders:
            yield cls(settings, store_dir, visit=data)

    def _embed(self, settings: Settings, run_id: str, visit: Path | None) -> Settings:
        store_dir = self._store_dir
        if store_dir is None:
            url, self.folder = (server := self._use(None, 0)).url, server.scratch
        else:
            url, self.folder = self._serve(store_dir, run_id) if visit is None else self._visit(visit), store_dir
        changes = {"redis_url": SecretStr(url), "storage_url": f"{EMBEDDED_STORAGE}{self.folder}"}
        return settings.model_copy(update=changes)

    def _visit(self, data: Path) -> str:
        while data in _servers or (url := live_url(data)) is None:
            with suppress(FolderInUseError):  # Its Redis is starting, or going.
                return self._use(data, 0.2).url
        self.is_guest = True
        return url

    def _serve(self, store_dir: Path, run_id: str) -> str:
        """In the data folder that has the run, or for a new one in the first that is free."""
        if data_folders.home_of(store_dir, run_id) is None:
            ours = [data for data in data_folders.existing(store_dir) if data in _servers]
            for number, data in enumerate(ours or data_folders.candidates(store_dir)):
                with suppress(FolderInUseError):
                    url = self._use(data, 0 if number else _WAIT_FOR_FIRST_SECONDS).url
                    if data_folders.settle(store_dir, run_id, data) == data:
                        return url
                    self._leave()
                    break
        for tries in count():
            home = data_folders.home_of(store_dir, run_id) or next(data_folders.candidates(store_dir))
            with suppress(FolderInUseError):
                url = self._use(home, _WAIT_FOR_OWN_SECONDS).url
                break
            if data_folders.is_run_elsewhere(store_dir, run_id):
                raise InputError(
                    f"Another embedded run is using the id {run_id!r} in {store_dir}. Follow it with "
                    f"`pairwise watch {run_id}`, or choose another run id."
                )
            if not tries:
                logger.warning("Run %s is kept by a Redis that another run is using. Waiting for it to end.", run_id)
        data_folders.settle(store_dir, run_id, home)
        return url

    def note_run(self, run_id: str) -> None:
        """Have `visit` find a run of this cluster that has another id than it was opened for."""
        if self._store_dir is not None and isinstance(self._key, Path):
            data_folders.settle(self._store_dir, run_id, self._key)

    def _use(self, data: Path | None, wait_seconds: float) -> PrivateRedis:
        key = data or uuid4()
        if is_new := key not in _servers:
            _servers[key] = PrivateRedis(data, wait_seconds), set()
        server, users = _servers[key]
        users.add(self)
        self._key, self._is_new = key, is_new
        return server

    def _leave(self) -> None:
        server, users = _servers.get(self._key, (None, set()))
        if server is not None and self in users:
            users.remove(self)
            if not users:
                del _servers[self._key]
                server.compact()
                server.close()

    def _end_leftover_runs(self) -> None:
        """Otherwise this process's workers would take up, and pay for, runs that nobody has asked to resume."""
        fleet = Fleet(self.redis)
        fleet.forget_workers()
        for run_id in fleet.live_runs():
            record = RunRecord(self.redis, run_id)
            if (state := record.state()) is None or state.status is Status.UPLOADING:
                record.delete()
            elif state.format == 1:
                Format1Run(self.redis, run_id).halt(Status.CANCELLED, CONTROLLER_ENDED, workers_dead=True)
            else:
                Ledger(self.redis, run_id).halt(None, Status.CANCELLED, CONTROLLER_ENDED, workers_dead=True)

    @property
    def controller_is_the_fleet(self) -> bool:
        """With worker processes the controller takes none of their work, so that no case can kill it."""
        return self.embedded and not self.settings.workers

    def start_workers(self, include: Collection[str], concurrency: int | None) -> None:
        """Have the embedded worker processes up and ready, if there are to be any."""
        wanted = self.settings.workers
        if not self.embedded or not wanted or (self._processes and self._include >= set(include)):
            return
        self._end_workers()
        self._include |= {*include, *self.settings.include}
        slots = max(self.settings.worker_concurrency, math.ceil((concurrency or 0) / wanted))
        make_room_for(slots, embedded_workers=wanted)
        theirs = self.settings.model_copy(update={"include": tuple(self._include), "worker_concurrency": slots})
        names = {f"embedded-{number + 1}-{uuid4().hex[:4]}" for number in range(wanted)}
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
            self._leave()
