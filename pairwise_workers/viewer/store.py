"""The store folder, as the viewer sees it."""

import os
from functools import partial
from pathlib import Path

from ..model.errors import InputError, MissingFileError
from ..model.settings import Settings
from ..runs.watching import Watched, watch_runs
from .background import Jobs
from .index_folders import OWN_FOLDER
from .indexes import Indexes
from .links import Links

RANKING = ".ranking"
"""Ends the name of a ranking's file, before `.json`."""

_LIVE_SECONDS = 1
"""For this long, all pages share one look at Redis."""


class Store:
    def __init__(self, folder: Path, settings: Settings) -> None:
        self.folder = folder
        self.settings = settings
        self.links = Links(folder / OWN_FOLDER / "links")
        self.indexes = Indexes(folder)
        self.jobs = Jobs()

    def names(self) -> list[str]:
        """Of the folder's JSON files, without that ending."""
        try:
            files = sorted(os.listdir(self.folder))
        except FileNotFoundError:
            return []
        except OSError as error:
            raise InputError(f"Cannot read {self.folder}: {error.strerror}.") from error
        return list(filter(self.has, (name.removesuffix(".json") for name in files if name.endswith(".json"))))

    def has(self, name: str) -> bool:
        """A run is known by the name of its file. No name leads out of the folder, or to a hidden file."""
        return bool(name) and name[0] != "." and "/" not in name and os.path.isfile(self.folder / f"{name}.json")

    def result_path(self, run_id: str) -> Path:
        if not self.has(run_id):
            raise MissingFileError(f"{self.folder} has no result {run_id!r}.")
        return self.folder / f"{run_id}.json"

    def watched(self, patience: float, only: str | None = None) -> Watched:
        """The runs that Redis has, or only one. Raises `Busy` if Redis is slow to answer."""
        work = partial(watch_runs, self.settings, self.folder, self._is_saved, only)
        found: Watched = self.jobs.job(("live", only), None, work, keep=_LIVE_SECONDS).outcome(patience)
        return found

    def _is_saved(self, run_id: str) -> bool:
        return self.has(run_id) or self.has(run_id + RANKING)
