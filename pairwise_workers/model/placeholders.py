"""Placeholders in users' templates. Filling one in is plain replacement, so it can run no code on a worker."""

import re
from collections.abc import Mapping

# Only a name in braces is a placeholder, so JSON needs no escaping. Many templates are written with two braces.
_PLACEHOLDER = re.compile(r"\{\{ *([A-Za-z_][\w.-]*) *\}\}|\{([A-Za-z_][\w.-]*)\}")


def placed(template: str) -> set[str]:
    return {found[1] or found[2] for found in _PLACEHOLDER.finditer(template)}


def only_placed(template: str) -> str | None:
    """The name, if the template is one placeholder and nothing else."""
    found = _PLACEHOLDER.fullmatch(template)
    return found and (found[1] or found[2])


def fill(template: str, values: Mapping[str, str]) -> str:
    """In one pass, so that a placeholder inside a value stays text. So does one that has no value."""
    return _PLACEHOLDER.sub(lambda found: values.get(found[1] or found[2], found[0]), template)
