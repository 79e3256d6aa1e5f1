"""A criterion that is kept in a file."""

import os
import re
from pathlib import Path

from ..model.errors import InputError
from ..sources.text import read_text

_TEXT_FILES = (".md", ".txt")


def criterion_file(text: str, folder: Path) -> Path | None:
    """The file that "@FILE" names, whether or not it exists. None for a sentence, such as "@mentions are kept"."""
    text = text.strip()
    if not text.startswith("@"):
        return None
    path = folder / os.path.expanduser(text[1:])
    is_path = not re.search(r"\s", text) or text.startswith(("@/", "@.", "@~")) or text.lower().endswith(_TEXT_FILES)
    return path if is_path or os.path.isfile(path) else None


def read_criterion(text: str) -> str:
    """The text of "@FILE", or else the text itself."""
    if (path := criterion_file(text, Path())) is None:
        return text
    if not (found := read_text(path).strip()):
        raise InputError(f"{path} is empty. Write the criterion in it.")
    return found


def refuse_file_name(criterion: str, folder: Path) -> None:
    name = criterion.strip().removeprefix("@")
    if name.lower().endswith(_TEXT_FILES) and os.path.isfile(folder / os.path.expanduser(name)):
        raise InputError(
            f"The criterion {criterion!r} is the name of a file, and the judge would see only that name. To judge by "
            f"the file's text, write @{name} after --criterion or in a run file, or in Python pass "
            f"criterion=Path({name!r}).read_text()."
        )
