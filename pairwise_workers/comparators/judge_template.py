"""The user's own template for the judge."""

import os

from ..model.errors import InputError
from ..model.placeholders import fill, placed
from ..sources.text import read_text

ANSWERS = ("first_answer", "second_answer")
PLACEHOLDERS = ("question", "context", "reference", *ANSWERS, "criterion")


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
