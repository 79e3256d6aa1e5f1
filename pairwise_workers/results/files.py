"""Writing files so that a reader finds the old one or the new one, and never half of either."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO
from uuid import uuid4

from ..model.errors import SaveError

_encode = json.JSONEncoder(default=str).encode


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` once it is whole and on disk."""
    draft = path.with_name(f".{uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise SaveError(f"Cannot write {path}: {error.strerror or error}. Any earlier file is intact.") from error
    finally:
        with suppress(OSError):
            draft.unlink()


def json_pieces(document: Mapping[str, Any]) -> Iterator[str]:
    """A document as JSON. A value that is an iterator becomes a list, with an item on each line."""
    for number, (name, value) in enumerate(document.items()):
        yield f"{',' if number else '{'}\n  {_encode(name)}: "
        if isinstance(value, Iterator):
            separator = "["
            for item in value:
                yield f"{separator}\n    {_encode(item)}"
                separator = ","
            yield "[]" if separator == "[" else "\n  ]"
        else:
            yield json.dumps(value, indent=2, default=str).replace("\n", "\n  ")
    yield "\n}\n"


def write_json(path: Path, document: Mapping[str, Any]) -> None:
    with replacing(path) as file:
        file.writelines(piece.encode() for piece in json_pieces(document))
