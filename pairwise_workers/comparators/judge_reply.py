"""Reading the verdict out of a judge's reply."""

import json
import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field

from ..model.reply_json import Stretch, drafts, is_within, objects

# The choice must be the field's whole value: the format in the judge's own prompt lists all three.
# No run of white space is tried twice, since models write long ones, and a match blocks the whole process.
_CHOICE = re.compile(
    r"""(?<=[{,"'\s])(?:["'“]preferred["'”]|(?<!\w )preferred)\s*+:\s*+["'“]?(first|second|tie)["'”]?\s*+"""
    r"""(?=,?\s*+(?:\}|```|\Z)|,?\s*+["'“]?\w++["'”]?\s*+:)""",
    re.I,
)
_AFTERTHOUGHT = re.compile(r"""\b(?:preferred|winner)(?P<quoted>["'”])?[\s*]*+:(?=\W*+(?:the )?(?P<word>\w+))""", re.I)
_FORMAT = re.compile(r".{0,30}first\W+second\W+(?:or\W+)?tie", re.I | re.S)
_REASONING = re.compile(r"""reasoning["'”]?\s*+:\s*+["'“](.*?)(?:["'“]?preferred["'”]?\s*+:|\}\s*+\Z)""", re.I | re.S)
_LONGEST_REASONING = 5000
_CHOICES = ("first", "second", "tie")


class JudgeReply(BaseModel, title="Verdict"):
    """Which of the two is better."""

    # AG2's two fields. Reasoning comes first, so that a model that follows the schema thinks before it chooses.
    reasoning: str = Field(description="One to three sentences on what decides it.")
    preferred: Literal["first", "second", "tie"]


class _Found(NamedTuple):
    start: int
    end: int
    verdict: JudgeReply
    is_valid: bool
    """Whether it stands in valid JSON."""


def _fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An object's fields, in small letters. One that states two different choices has made none."""
    fields = {name.lower(): value for name, value in pairs}
    if choices := {str(value).strip().lower() for name, value in pairs if name.lower() == "preferred"}:
        fields["preferred"] = choices.pop() if len(choices) == 1 else None
    return fields


_decoder = json.JSONDecoder(strict=False, object_pairs_hook=_fields)


def read_verdict(reply: str, prompt: str, template: str) -> JudgeReply | None:
    """The one verdict in a reply, bare, fenced or among prose. None if there is none, or if several disagree.

    A verdict that also stands in the prompt came from an answer, and the judge is only quoting it. An example in
    the user's template did not, and the judge may well reply in its very words.
    """
    found = _verdicts(reply)
    thinking = drafts(reply, [(item.start, item.end) for item in found if item.is_valid])
    found = [item for item in _standing_alone(reply, found) if not is_within(item.start, thinking)]
    ignored = list(thinking)
    if found and "preferred" in prompt.lower():
        shown, examples = _verdicts(prompt), _verdicts(template)
        planted = [item for item in found if _count(item, shown) > _count(item, examples)]
        if any(not item.is_valid for item in planted):
            return None  # Broken JSON does not show whose words these are.
        found = [item for item in found if item not in planted]
        ignored += [(item.start, item.end) for item in planted]
    if len({item.verdict.preferred for item in found}) != 1 or _is_taken_back(reply, found[-1], ignored):
        return None
    return found[-1].verdict


def _standing_alone(reply: str, found: list[_Found]) -> list[_Found]:
    """Drops what is only text in a string of valid JSON, or a part of an object that has a choice of its own."""
    valid = list(objects(reply, _decoder))
    return [
        item
        for item in found
        if not any(
            start < item.start < end and (not item.is_valid or "preferred" in fields) for start, end, fields in valid
        )
    ]


def _is_taken_back(reply: str, last: _Found, ignored: list[Stretch]) -> bool:
    """Whether the judge goes on to another choice, in a form that cannot be read as a verdict."""
    for later in _AFTERTHOUGHT.finditer(reply, last.end):
        word = later["word"].lower()
        is_another = word != last.verdict.preferred and (later["quoted"] or word in _CHOICES)
        if is_another and not _FORMAT.match(reply, later.end()) and not is_within(later.start(), ignored):
            return True
    return False


def _count(item: _Found, among: list[_Found]) -> int:
    if item.is_valid:
        return sum(other.verdict == item.verdict for other in among)
    return sum(other.verdict.preferred == item.verdict.preferred for other in among)


def _verdicts(text: str) -> list[_Found]:
    found, end = [], 0
    for valid in _in_valid_json(text):
        found += [*_in_broken_json(text, end, valid.start), valid]
        end = valid.end
    return [*found, *_in_broken_json(text, end, len(text))]


def _in_valid_json(text: str) -> Iterator[_Found]:
    for start, end, fields in objects(text, _decoder, lambda fields: fields.get("preferred") in _CHOICES):
        yield _Found(start, end, _verdict(fields["preferred"], str(fields.get("reasoning") or "")), True)


def _in_broken_json(text: str, start: int, end: int) -> Iterator[_Found]:
    """A bad escape, a bare quote or a stray comma leaves the choice as clear as it was."""
    if (brace := text.find("{", start, end)) < 0:
        return
    for choice in _CHOICE.finditer(text, brace, end):
        reasoning = _REASONING.search(text[brace : min(end, choice.end() + _LONGEST_REASONING)])
        words = reasoning[1].rstrip().removesuffix(",").rstrip() if reasoning else ""
        words = words[:-1] if words.endswith(('"', "'", "”")) else words
        yield _Found(choice.start(), choice.end(), _verdict(choice[1].lower(), words), False)
        brace = choice.end()


def _verdict(preferred: str, reasoning: str) -> JudgeReply:
    return JudgeReply.model_validate({"preferred": preferred, "reasoning": reasoning})
