"""Reading a small JSON file of ours that carries a `format_version`."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from .errors import InputError, MissingFileError
from .options import explain

M = TypeVar("M", bound=BaseModel)


def read_document(path: Path, model: type[M], *, missing: str, wrong: str) -> M:
    """`missing` and `wrong` are the messages for no file, and for a file of another kind."""
    try:
        document = json.loads(path.read_bytes())
        is_later = document["format_version"] > model.model_fields["format_version"].default
    except FileNotFoundError:
        raise MissingFileError(missing) from None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{wrong}.") from error
    if is_later:
        raise InputError(f"{path} was written by a later release. Upgrade pairwise-workers.")
    try:
        return model.model_validate(document)
    except ValidationError as error:
        raise explain(error, wrong, model.model_fields) from error
