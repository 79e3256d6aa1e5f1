"""The user's own template for the judge. Filling it in is plain replacement, so it can run no code on a worker."""

import os
import re
from collections.abc import Mapping

from ..model.errors import InputError
from ..sources.text import read_text

ANSWERS = ("first_answer", "second_answer")
PLACEHOLDERS = ("question", "context", "reference", *ANSWERS, "criterion")

# Only a name in braces is a placeholder, so JSON needs no escaping. Many templates are written with two braces.
_PLACEHOLDER = re.compile(r"\{\{ *([A-Za-z_][\w.-]*) *\}\}|\{([A-Za-z_][\w.-]*)\}")


def placed(template: str) -> set[str]:
    return {found[1] or found[2] for found in _PLACEHOLDER.finditer(template)}


def fill(template: str, values: Mapping[str, str]) -> str:
    """In one pass, so that a placeholder inside an answer stays text."""
    return _PLACEHOLDER.sub(lambda found: values[found[1] or found[2]], template)


def own_text(template: str, criterion: str) -> str:
    """All that the user wrote, and none of the material."""
    return fill(template, dict.fromkeys(PLACEHOLDERS, "") | {"criterion": criterion})


def checked_template(prompt: str | os.PathLike[str], *, has_criterion: bool) -> str:
    """The template's text, from the text itself or from a path."""
    if isinstance(prompt, os.PathLike):
        template, where = read_text(prompt), f"The judge's prompt {os.fspath(prompt)}"
    elif not isinstance(prompt, str):
        raise InputError(f"prompt= takes a template's text or a Path, not a {type(prompt).__name__}.")
    elif os.path.isfile(prompt):
        raise InputError(f"prompt={prompt!r} is the name of a file. To read it, pass prompt=Path({prompt!r}).")
    else:
        template, where = prompt, "The judge's prompt"
    names = placed(template)
    if unknown := sorted(names - set(PLACEHOLDERS)):
        known = ", ".join(f"{{{name}}}" for name in PLACEHOLDERS)
        raise InputError(
            f"{where} has the unknown placeholder {{{unknown[0]}}}. The placeholders are {known}. "
            f"If it is meant as text, write {{ {unknown[0]} }}."
        )
    if missing := [f"{{{name}}}" for name in ANSWERS if name not in names]:
        raise InputError(f"{where} lacks {' and '.join(missing)}. Write each answer's placeholder where it belongs.")
    if "criterion" in names and not has_criterion:
        raise InputError(
            f"{where} has {{criterion}}, but there is no criterion. Give one, or take the placeholder out."
        )
    return template.strip()
