"""Telling which form of variant the user has named."""

import glob
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ag2.eval import TraceSource

from ..llm.endpoint import is_model_config
from ..llm.models import PROVIDERS, config_named, split_model
from ..model.errors import InputError, MissingFileError
from ..model.refs import Ref, is_target, ref
from ..model.secrets import redact
from ..sources import FileSource, ReadOptions, open_source
from ..sources.paths import DATA_SUFFIXES, suffix
from ..sources.stored_run import find_stored
from ..variants import registry
from ..variants.function import function_name, takes_a_question
from ..variants.http import http_variant
from ..variants.prompt import PROMPT_SUFFIXES, prompt_variant
from ..variants.variant import Variant

Side = Variant | TraceSource
"""Answers to make, or answers that exist."""

FORMS = (
    "A variant is a prompt file (new.txt or new.md), a model (openai/gpt-4o-mini), an agent or a function "
    "(module:name), an endpoint (https://host/ask), answers that exist (answers.csv or runs/week1.json#b), or the "
    "name of a [variants.NAME] table in a run file."
)


class Shared(NamedTuple):
    """What the variants that are named by a text have in common."""

    model: str | None = None
    """For prompt files, as provider/model. Without it they take the run's `model_config`."""
    model_url: str | None = None
    prompt: Path | None = None
    """For models."""
    reading: ReadOptions = ReadOptions()


def side_of(candidate: Any, name: str, shared: Shared | None = None) -> Side:
    """`name` is what messages call an object that has none of its own."""
    if isinstance(candidate, str | os.PathLike):
        return _named(os.fspath(candidate), shared or Shared())
    if isinstance(candidate, Ref):
        return registry.from_ref(candidate)
    if isinstance(candidate, Variant | TraceSource):
        return candidate
    if is_model_config(candidate) and not callable(candidate):
        return prompt_variant(candidate)
    return registry.from_object(candidate, (takes_a_question(candidate, ()) and function_name(candidate)) or name)


def name_of(side: Side) -> str | None:
    name = side.short_name if isinstance(side, Variant) else getattr(side, "name", None)
    return name if isinstance(name, str) else None


def full_name_of(side: Side) -> str | None:
    """As the user wrote it, for two that `name_of` cannot tell apart."""
    return side.name if isinstance(side, Variant) else side.path if isinstance(side, FileSource) else None


def _named(text: str, shared: Shared) -> Side:
    path = Path(os.path.expanduser(text))
    if re.match(r"https?://", text, re.I):
        return http_variant(text)
    if not text.strip():
        raise InputError(f"A variant is an empty text. Is a variable not set? {FORMS}")
    is_other_form = split_model(text) is not None or is_target(text)
    is_glob = re.search(r"[*?\[]", text) and ("/" in text or len(text.split()) == 1 or glob.glob(str(path)))
    if find_stored(text) or (not is_other_form and (_is_data(path) or is_glob)):
        return _answers(text, shared)
    if os.path.exists(path):
        with suppress(InputError):
            if any((source := _answers(text, shared)).ids) or shared.reading.pair_by == "position":
                return source
        if path.suffix.lower() in PROMPT_SUFFIXES:
            return prompt_variant(shared.model and config_named(shared.model, shared.model_url), system=path)
    if is_target(text):
        return registry.from_ref(ref(text))
    if path.suffix.lower() in (*PROMPT_SUFFIXES, *DATA_SUFFIXES) or re.search(r"\.json#", text):
        raise MissingFileError(
            f"{text.partition('#')[0]} does not exist. Check the path; it is taken from {Path.cwd()}. {FORMS}"
        )
    if split_model(text) is not None:
        variant = prompt_variant(config_named(text, shared.model_url), system=shared.prompt)
        variant.name = text  # The prompt is shared, so it does not tell the variants apart.
        return variant
    raise InputError(redact(f"{text!r} is not a variant. {_guess(text, path)}{FORMS}"))


def _is_data(path: Path) -> bool:
    return os.path.isdir(path) or (suffix(path) in DATA_SUFFIXES and os.path.exists(path))


def _answers(text: str, shared: Shared) -> FileSource:
    return open_source(text, **shared.reading.model_dump())


def _guess(text: str, path: Path) -> str:
    if path.suffix == ".py" or ".py:" in text:
        return f"Name what is in it, as {text.partition('.py')[0].replace('/', '.')}:name. "
    if os.path.exists(path):
        return "It does not read as answers, and a prompt's name ends in .txt or .md. "
    if len(text.split()) > 1:
        return "If it is a prompt, put it in a file. "
    if run := re.fullmatch(r"([^#.]+)(#.+)", text):
        return f"Name the run's result file, as in {'' if '/' in run[1] else 'runs/'}{run[1]}.json{run[2]}. "
    if split_model(with_slash := text.replace(":", "/", 1)):
        return f"For a model, write {with_slash}. "
    if re.fullmatch(r"[\w.-]+(:\d+|\.[a-z]+)/\S*|[\w.-]+:\d+", text):
        return f"For an endpoint, write http://{text}. "
    if re.fullmatch(r"[\w-]+/\S+", text):
        return f"The providers are {', '.join(PROVIDERS)}. "
    return (
        f"For a model, write its provider too, as in openai/{text}. " if re.fullmatch(r"[a-z][\w.]*-\S+", text) else ""
    )
