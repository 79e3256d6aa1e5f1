"""From what the user typed to the files that it means."""

import glob
import os
from pathlib import Path

from ..model.errors import InputError, MissingFileError

DATA_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".xlsx", ".xlsm", ".parquet", ".eval")

PathLike = str | os.PathLike[str]


def plain_name(path: Path) -> Path:
    """The file's name without `.gz`."""
    return Path(path.stem if path.suffix.lower() == ".gz" else path.name)


def suffix(path: Path) -> str:
    return plain_name(path).suffix.lower()


def find_files(given: PathLike) -> list[Path]:
    """One file, the data files directly in a folder, or the matches of a glob, in the order of their names."""
    name = os.path.expanduser(os.fspath(given))
    if os.path.isfile(name):
        return [Path(name)]
    if os.path.isdir(name):
        return _in_folder(Path(name))
    if os.path.exists(name):
        raise InputError(f"{name} is a pipe or a device, and can be read only once. Save its content to a file.")
    if "\0" not in name and any(mark in name for mark in "*?["):
        if files := [Path(match) for match in sorted(glob.glob(name, recursive=True)) if os.path.isfile(match)]:
            return files
        raise MissingFileError(f"No file matches {name}. Check the pattern; it is taken from {Path.cwd()}.")
    raise MissingFileError(f"{name or repr(name)} does not exist. Check the path; it is taken from {Path.cwd()}.")


def is_clutter(name: str) -> bool:
    """Hidden files, Excel's lock files and what macOS adds to an archive are nobody's data."""
    return name.startswith((".", "~$")) or name == "__MACOSX"


def data_files(folder: Path) -> list[Path]:
    entries = [path for path in sorted(folder.iterdir()) if not is_clutter(path.name)]
    if folder / "header.json" in entries and (folder / "samples").is_dir():  # An Inspect log that was unzipped.
        return [folder / "header.json", *data_files(folder / "samples")]
    return [path for path in entries if suffix(path) in DATA_SUFFIXES and path.is_file()]


def _in_folder(folder: Path) -> list[Path]:
    try:
        files = data_files(folder)
    except OSError as error:
        raise InputError(f"{folder} cannot be listed: {error.strerror}. Check its permissions.") from None
    if not files:
        raise InputError(
            f"{folder} holds no data files ({', '.join(DATA_SUFFIXES)}). "
            f"For other names or for subfolders, give a glob such as '{folder}/**/*.jsonl'."
        )
    return files
