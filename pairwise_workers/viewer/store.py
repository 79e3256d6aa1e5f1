"""The store folder, as the viewer sees it."""

from pathlib import Path

from ..model.errors import MissingFileError
from ..model.settings import Settings
from .links import Links

OWN_FOLDER = ".pairwise-view"


class Store:
    def __init__(self, folder: Path, settings: Settings) -> None:
        self.folder = folder
        self.settings = settings
        self.links = Links(folder / OWN_FOLDER / "links")

    def result_path(self, run_id: str) -> Path:
        """A run is known by the name of its file. No id leads out of the folder, or to a hidden file."""
        path = self.folder / f"{run_id}.json"
        if path.parent != self.folder or run_id.startswith(".") or "/" in run_id or not _is_file(path):
            raise MissingFileError(f"{self.folder} has no result {run_id!r}.")
        return path


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # A name that is too long.
        return False
