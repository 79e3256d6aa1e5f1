"""Reading the verdict out of a judge's reply."""

import json
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

_TAG = r"(?:\w+:)?(?:think|thinking|thought|reasoning)"
_THINKING = re.compile(
    rf"(?P<opens>^[ \t]*(?:<{_TAG}>|\[THINK\]|◁think▷|<\|channel\|?>(?:analysis|thought)))"
    rf"|(?<!`)(?:</{_TAG}>|\[/THINK\]|◁/think▷|<\|channel\|>final|assistantfinal|<channel\|>)",
    re.I | re.M,
)
_OBJECT_START = re.compile(r'\{\s*"')
# The choice must be the field's whole value: the format in the judge's own prompt lists all three.
_CHOICE = re.compile(
    r"""(?<=[{,"'\s])(?:["'“]preferred["'”]|preferred)\s*:\s*["'“]?(first|second|tie)["'”]?\s*"""
    r"""(?=,?\s*(?:\}|```|\Z)|,?\s*["'“]?\w+["'”]?\s*:)""",
    re.I,
)
_REASONING = re.compile(
    r"""reasoning["'”]?\s*:\s*["'“](.*?)["'”]?\s*,?\s*(?:["'“]?preferred["'”]?\s*:|\}\s*\Z)""", re.I | re.S
)
_LONGEST_REASONING = 5000
_decoder = json.JSONDecoder(strict=False)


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


def read_verdict(reply: str, prompt: str, template: str) -> JudgeReply | None:
    """The one verdict in a reply, bare, fenced or among prose. None if there is none, or if several disagree.

    A verdict that also stands in the prompt came from an answer, and the judge is only quoting it. An example in
    the user's template did not, and the judge may well reply in its very words.
    """
    found = _outside_thinking(reply, _verdicts(reply))
    if found and "preferred" in prompt.lower():
        shown, examples = _verdicts(prompt), _verdicts(template)
        planted = [item for item in found if _count(item, shown) > _count(item, examples)]
        if any(not item.is_valid for item in planted):
            return None  # Broken JSON does not show whose words these are.
        found = [item for item in found if item not in planted]
    return found[-1].verdict if len({item.verdict.preferred for item in found}) == 1 else None


def _count(item: _Found, among: list[_Found]) -> int:
    if item.is_valid:
        return sum(other.verdict == item.verdict for other in among)
    return sum(other.verdict.preferred == item.verdict.preferred for other in among)


def _outside_thinking(reply: str, found: list[_Found]) -> list[_Found]:
    """Drops the drafts. A chat template may write the opening tag itself, and a reply may never close one."""
    opened: int | None = None
    stretches = []
    for tag in _THINKING.finditer(reply):
        if any(item.is_valid and item.start < tag.start() < item.end for item in found):
            continue  # The judge speaks of an answer's tag.
        if not tag["opens"]:
            stretches.append((opened or 0, tag.end()))
            opened = None
        elif opened is None:
            opened = tag.start()
    if opened is not None:
        stretches.append((opened, len(reply)))
    return [item for item in found if not any(start <= item.start < end for start, end in stretches)]


def _verdicts(text: str) -> list[_Found]:
    found, end = [], 0
    for valid in _in_valid_json(text):
        found += [*_in_broken_json(text, end, valid.start), valid]
        end = valid.end
    return [*found, *_in_broken_json(text, end, len(text))]


def _in_valid_json(text: str) -> Iterator[_Found]:
    end = 0
    for start in _OBJECT_START.finditer(text):
        if start.start() < end:
            continue
        try:
            parsed, stop = _decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            continue
        fields = {name.lower(): value for name, value in parsed.items()}
        preferred = str(fields.get("preferred")).strip().lower()
        if preferred in ("first", "second", "tie"):
            end = stop
            yield _Found(start.start(), stop, _verdict(preferred, str(fields.get("reasoning") or "")), True)


def _in_broken_json(text: str, start: int, end: int) -> Iterator[_Found]:
    """A bad escape, a bare quote or a stray comma leaves the choice as clear as it was."""
    if (brace := text.find("{", start, end)) < 0:
        return
    for choice in _CHOICE.finditer(text, brace, end):
        reasoning = _REASONING.search(text[brace : min(end, choice.end() + _LONGEST_REASONING)])
        yield _Found(
            choice.start(), choice.end(), _verdict(choice[1].lower(), reasoning[1] if reasoning else ""), False
        )
        brace = choice.end()


def _verdict(preferred: str, reasoning: str) -> JudgeReply:
    return JudgeReply.model_validate({"preferred": preferred, "reasoning": reasoning})
