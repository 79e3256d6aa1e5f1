"""What was judged, and by what, in words."""

from collections.abc import Iterator
from typing import NamedTuple

from ..model.provenance import ComparatorInfo, Provenance, VariantInfo
from ..model.text import shorten
from .data import ResultData
from .wording import side_name

_BRIEF = 200
_LABELS = {
    "criterion": "Criterion",
    "measures": "Measures",
    "file": "File",
    "model": "Model",
    "settings": "Settings",
    "url": "Endpoint",
    "ref": "Code",
    "digest": "Code digest",
    "prompt": "Prompt",
    "template": "Template",
}


class Subject(NamedTuple):
    """A variant, a comparator or the run, and all that is recorded of it, by label."""

    name: str
    facts: dict[str, str]


def subjects(result: ResultData) -> list[Subject]:
    """Empty for a result that records none of this, such as AG2's."""
    provenance = result.facts.inputs.provenance
    found = [
        *(Subject(side_name(result, side), _facts(provenance.variants.get(side))) for side in "ab"),
        *(Subject(key, _facts(provenance.comparators.get(key))) for key in result.keys),
        Subject("Run", dict(_run_facts(provenance))),
    ]
    return [subject for subject in found if subject.facts]


def questions_asked(result: ResultData) -> dict[str, str]:
    """By key, a line on what the comparator asked or measured, where that is known."""
    comparators = result.facts.inputs.provenance.comparators
    return {key: line for key in result.judged_keys if key in comparators and (line := _asked(comparators[key]))}


def origins(result: ResultData) -> str:
    """Where the answers and the tasks came from, in a line."""
    provenance = result.facts.inputs.provenance
    parts = [
        f"{side.upper()}: {', '.join(_brief(text) for text in facts.values())}"
        for side in "ab"
        if (facts := _origin(provenance.variants.get(side)))
    ]
    parts += (f"{label.lower()}: {text}" for label, text in _run_facts(provenance, digits=12))
    return "; ".join(parts)


def _facts(info: ComparatorInfo | VariantInfo | None) -> dict[str, str]:
    return {label: text for name, label in _LABELS.items() if (text := getattr(info, name, None))}


def _origin(info: VariantInfo | None) -> dict[str, str]:
    facts = _facts(info)
    if info and info.digest:
        facts[_LABELS["digest"]] = f"code {info.digest[:12]}"
    if info and info.prompt:
        facts[_LABELS["prompt"]] = f'prompt "{_brief(info.prompt, 60)}"'
    if info and info.template:
        facts[_LABELS["template"]] = f'template "{_brief(info.template, 60)}"'
    return facts


def _run_facts(provenance: Provenance, digits: int | None = None) -> Iterator[tuple[str, str]]:
    if provenance.suite:
        yield "Suite", provenance.suite
    if provenance.git_commit:
        yield "Git commit", provenance.git_commit[:digits] + (" with uncommitted changes" * provenance.git_dirty)


def _asked(info: ComparatorInfo) -> str:
    what = f'"{_brief(info.criterion)}"' if info.criterion else _brief(info.measures or info.ref or "")
    return f"{what} (judged by {_brief(info.model)})".lstrip() if info.model else what


def _brief(text: str, limit: int = _BRIEF) -> str:
    return shorten(" ".join(text.split()), limit)
